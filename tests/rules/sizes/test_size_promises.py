"""Ordinary code that an obvious rewrite of a size breaks, and what the fixes make of it."""

import math
import textwrap

import pytest
import torch

import support
from exportable.facts.sizes.precision import as_ratio
from support.promises import broken_promises

FAMILIES = ("sizes", "operands", "shapes")
INPUTS = [(torch.randn(2, 4, 12, 16),), (torch.randn(3, 4, 20, 8),)]
AXES = [{0: "batch", 2: "height", 3: "width"}]
INIT = "self.eps, self.limit, self.steps = [1e-6, math.inf, 3]\nself.any = dict(n=3)['n']"


def source(body, init=INIT, above=""):
    body = "b, c, h, w = x.shape\n" + textwrap.dedent(body).strip("\n")
    return support.model(body, init, above=f"import math\n\n\n{textwrap.dedent(above)}")


@pytest.mark.parametrize(
    "body",
    [
        "return x.sum(0) / max(b, self.eps)",
        "return x[:, :, : min(h, self.limit)]",
        "return x[:, :, : min(h, 1e9)] * min(h / 16, 1.0 * w)",
        "return x.new_zeros(int(max(h, self.steps) / 2), int(min([h / 2, w / 3, 5.0])))",
        "size = (w, h)\nreturn x.mean() * torch.tensor(size), torch.tensor([[h, 1], [2, w]], dtype=x.dtype)",
        "return torch.tensor(x.shape[2:]), torch.tensor([h / 2, w / 2]), torch.tensor([(h, w) for _ in range(2)])",
        "return x[:, :, : int(h * self.steps / 4), : int(w * 0.7)]",
        "sides = [h / 2, w / 2]\nreturn x * max(sides)",
        "return x * (-h // 2.5)",
        "return F.max_pool2d(x, (h, w)), F.avg_pool2d(x, (1, w))",
    ],
)
def test_a_safe_fix_keeps_every_promise(body):
    before = source(body)
    after = support.fixed(before, select=FAMILIES)
    assert after != before
    assert broken_promises(before, after, INPUTS, AXES) == []


@pytest.mark.parametrize(
    "body",
    ["return x * max(h, self.any)", "return x * max(h, self.eps)"],
)
def test_an_assumed_extreme_still_scripts(body):
    before = source(body)
    after = support.fixed(before, "size-min-max", unsafe_fixes=True)
    assert support.fixed(before) == before != after
    assert broken_promises(before, after, INPUTS, AXES, exporters=()) == []


def test_sizes_that_dynamo_holds_fixed_stay_plain_numbers():
    before = source("y = x[:, :, : int(h * 0.7), : round(w * 0.3)]\nreturn y if y.shape[2] > y.shape[3] else -y")
    after = support.fixed(before, "sizes")
    assert "round(w" not in after
    assert support.export_fault(support.build(after), INPUTS[:1], [{}], "dynamo") is None


CROP = """
    class Crop(nn.Module):
        def forward(self, x):
            b, c, h, w = x.shape
            return x.reshape(b, c, int(h / 2), -1)
"""


@pytest.mark.parametrize(
    ("after_it", "layer", "is_safe"),
    [
        ("self.layer(y)", "nn.AdaptiveAvgPool2d(2)", False),
        ("self.layer(y)", "nn.Sequential(nn.ReLU(), nn.InstanceNorm2d(4))", False),
        ("y.unfold(3, 2, 2)", "nn.ReLU()", False),
        ("F.layer_norm(y, y.shape[2:])", "nn.ReLU()", False),
        ("self.layer(y)", "nn.Sequential(nn.Conv2d(4, 4, 1), nn.InstanceNorm2d(4))", True),
        ("self.layer(y)", "nn.AdaptiveAvgPool2d(1)", True),
    ],
)
def test_a_size_is_not_hidden_from_another_layer_that_needs_it(after_it, layer, is_safe):
    user = support.model(f"y = self.crop(x)\nreturn {after_it}", f"self.crop, self.layer = Crop(), {layer}")
    files = {"model.py": f"from crop import Crop\n{user}", "crop.py": support.HEADER + textwrap.dedent(CROP)}
    (finding,) = support.findings(files, "size-cast")
    assert finding.fix.safe == is_safe


@pytest.mark.parametrize(
    ("script", "is_old"),
    [
        ("export(net, opset_version=9)", True),
        ("OPSET = 10", True),
        ("add_argument('--opset', type=int, default=10)", True),
        ("export(net, opset_version=17, batch=8)", False),
        ("from torch.onnx import symbolic_opset9", False),
    ],
)
def test_an_old_opset_takes_no_dynamic_pad(script, is_old):
    files = {"model.py": source("return F.pad(x, (0, int(w / 2)))"), "run.py": script}
    assert support.findings(files, "size-cast")[0].fix.safe != is_old


@pytest.mark.parametrize(
    ("body", "is_rewritten"),
    [
        ("N = x.shape[2]\nreturn x.view(2, -1, int(N / 2))", True),
        ("_, N = x.shape[-2:]\nreturn x.view(2, -1, int(N / 2))", True),
        ("N = x.shape[1]\nreturn x[:, : int(N / 2)]", True),
        ("N = x.shape[1]\nreturn x.view(2, -1, int(N / 2))", False),
        ("b, heads, t, N = x.shape\nreturn x / math.sqrt(N)", False),
        ("b, t, N = x.shape\nreturn x.view(b, -1, int(N / 2))", False),
        ("N = x.shape[-1]\nreturn x / math.sqrt(N)", False),
    ],
)
@pytest.mark.parametrize("name", ["height", "n"])
def test_a_name_does_not_decide_what_is_rewritten(body, is_rewritten, name):
    before = support.model(body.replace("N", name), above="import math")
    assert (support.fixed(before, "sizes") != before) == is_rewritten


def test_what_goes_on_to_a_view_is_an_int():
    above = "def join(x, side, w):\n    n = int(x.shape[0] / (w // side))\n    {}return x.view(n, w // side, -1)"
    joined, maybe = (source("return join(x, 2, w)", above=above.format(s)) for s in ("", "if side: "))
    assert "n = x.shape[0] // (w // side)" in support.fixed(joined)
    assert "n = _sym_trunc(x.shape[0] / (w // side))" in support.fixed(maybe)


def test_a_convolution_knows_its_stride():
    before = source("return F.pad(x, (0, math.ceil(w / self.stride[1])))", init="")
    assert "_ceil_div(w, self.stride[1])" in support.fixed(before)
    assert "(w + self.stride[1] - 1) // self.stride[1]" in support.fixed(before.replace("nn.Module", "nn.Conv2d"))


@pytest.mark.parametrize("divides", [False, True])
@pytest.mark.parametrize("rounds_up", [False, True])
def test_a_ratio_rounds_as_its_literal_does(divides, rounds_up):
    literals = [hundredths / 100 for hundredths in range(1, 300)]
    ratios = {number: ratio for number in literals if (ratio := as_ratio(number, divides, rounds_up))}
    assert 50 < len(ratios) < len(literals)
    rounded = math.ceil if rounds_up else math.floor
    for number, ratio in ratios.items():
        for size in range(0, 200 * ratio.denominator, ratio.denominator):
            assert rounded(size / number if divides else size * number) == size * ratio.numerator // ratio.denominator
