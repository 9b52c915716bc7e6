"""The rules of the `operands` family without a run."""

import textwrap

import pytest
import torch

import support

AXES = [{0: "batch", 2: "height", 3: "width"}]


def source(body, init=""):
    return support.model("b, c, h, w = x.shape\n" + textwrap.dedent(body).strip("\n"), init)


@pytest.mark.parametrize(
    "body",
    [
        "return F.max_pool2d(x, (h, w))",
        "return F.avg_pool2d(x, kernel_size=x.shape[-2:], stride=1)",
        "return F.avg_pool2d(x, (x.size(2), x.size(3)), stride=(x.size(2), x.size(3)))",
        "return nn.AvgPool2d((h, w))(x)",
    ],
)
def test_a_pool_over_the_whole_input_becomes_global(body):
    assert "((-2, -1), keepdim=True)" in support.fixed(source(body), "pool-kernel")


@pytest.mark.parametrize(
    "body",
    [
        "return F.avg_pool2d(x, h)",
        "return F.avg_pool2d(x, (w, h))",
        "return F.avg_pool2d(x, (h, w), padding=1)",
        "x = x.repeat(1, 1, 2, 2)\nreturn F.avg_pool2d(x, (h, w))",
        "return F.max_pool2d(x, (h, w), return_indices=True)",
    ],
)
def test_any_other_pool_is_reported_but_not_made_global(body):
    assert support.findings(source(body), "pool-kernel")
    assert support.fixed(source(body), "pool-kernel") == source(body)


def test_other_spellings_are_right_in_the_graph():
    before = source(
        """
        pool = nn.MaxPool2d((h // 2, 1), stride=1)
        return [
            pool(x),
            F.avg_pool2d(x, (1, w)),
            F.adaptive_max_pool2d(x, output_size=(h // 2, None)),
            F.interpolate(x, size=(5, 3), mode="area"),
            self.pool(x.flatten(2)),
            x.roll(-h // 2 * 0 + w, dims=-2),
            F.unfold(x, 3, stride=h // 3),
            torch.split(torch.cat([x, -x], 2), h, dim=2)[1],
            F.interpolate(x, scale_factor=w / 4, mode="bilinear", align_corners=True),
        ]
        """,
        "self.pool = nn.Sequential(nn.AdaptiveMaxPool1d(4))",
    )
    after = support.fixed(before, "operands", unsafe_fixes=True)
    inputs = [(torch.randn(shape),) for shape in [(2, 4, 12, 18), (1, 4, 7, 5), (3, 4, 21, 10)]]
    original, new = support.build(before), support.build(after)
    assert support.export_fault(new, inputs, AXES, reference=original) is None
    torch.testing.assert_close(new(*inputs[1]), original(*inputs[1]), rtol=0, atol=0)


@pytest.mark.parametrize(
    "body",
    [
        "return F.adaptive_avg_pool2d(x, 1), F.adaptive_max_pool2d(x, (1, 1)), nn.AdaptiveAvgPool2d([1, 1])(x)",
        "return F.avg_pool2d(x, 2), torch.roll(x, -2, 1), F.unfold(x, 3), x.split(2, 1), x.chunk(2, 1)",
        "return x.split([h - 2, 2], 2), F.interpolate(x, (h * 2, w * 2)), F.interpolate(x, scale_factor=2)",
        "return F.conv2d(x, self.weight, groups=c), 'a b'.split(' '), torch.linspace(0, w, 5)",
    ],
)
def test_left_alone(body):
    assert support.findings(source(body), "operands") == []


def test_what_only_a_run_shows(repo):
    body = """
        ramp = torch.linspace(0.5, 2, (h + 7) // 8)
        return F.interpolate(x, size=None, scale_factor=1.7, mode="area") * ramp.sum()
    """
    repo.write("model.py", source(body))
    repo.script("(torch.randn(2, 2, 12, 10),)", {"x": AXES[0]}, ["x"], "dynamo=False")
    after = repo.fix().project.content(repo.root / "model.py").decode()
    inputs = [(torch.randn(shape),) for shape in [(2, 2, 12, 10), (1, 2, 7, 5), (3, 2, 30, 90)]]
    assert support.export_fault(support.build(after), inputs, AXES, reference=support.build(source(body))) is None


def test_a_pool_in_scripted_code_is_left_as_it_is():
    above = "@torch.jit.script\ndef pooled(x):\n    return F.max_pool2d(x, x.shape[2:])"
    [finding] = support.findings(support.model("return pooled(x)", above=above), "pool-kernel")
    assert finding.fix is None
    assert finding.advice


def test_pieces_that_are_unpacked_are_listed_in_place():
    before = source(
        "both = torch.cat([x, -x, x[:1]])\nfirst, second, rest = both.split(b)\nreturn first * second + rest"
    )
    after = support.fixed(before, "dynamic-split", unsafe_fixes=True)
    assert "both.split([b, b, both.shape[0] - 2 * b], 0)" in after
    inputs = [(torch.randn(batch, 2, 3, 3),) for batch in (2, 1, 5)]
    assert support.export_fault(support.build(after), inputs, AXES, reference=support.build(before)) is None
