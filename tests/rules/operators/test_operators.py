"""The rules for operators that an exporter or a target lacks."""

import pytest
import torch

import support
from exportable import engine
from exportable.facts.observed import FileRun, Observations

GRID = "return F.affine_grid(x, [2, 1, 4, 4], False)"
UNPOOL = "return F.max_unpool2d(x, x.long(), 2)"
FOLD = "return F.fold(x, (4, 4), 2)"


@pytest.mark.parametrize(
    ("forward", "exporter", "opset", "needed"),
    [
        (GRID, "torchscript", 18, True),
        (GRID, "torchscript", 20, False),
        (GRID, "dynamo", 18, False),
        (UNPOOL, "torchscript", 20, True),
        (UNPOOL, "dynamo", 18, False),
        (FOLD, "torchscript", 17, True),
        (FOLD, "torchscript", 18, False),
        ("return F.fold(x, x.shape[-2:], 2)", "torchscript", 18, True),
        ("return torch.fft.fft(x).real", "dynamo", 18, False),
        ("from torchvision.ops import deform_conv2d\nreturn deform_conv2d(x, x, x)", "dynamo", 19, False),
        ("from torchvision.ops import deform_conv2d\nreturn deform_conv2d(x, x, x)", "dynamo", 18, True),
    ],
)
def test_only_what_the_exporter_and_opset_need(forward, exporter, opset, needed):
    project = support.project(support.model(forward), select=("operators", "compiled"))
    lines = frozenset(range(20))
    observations = Observations(exporter, opset, {project.files[0]: FileRun(functions=lines, lines=lines)})
    assert bool(engine.check(project, observations).findings) == needed


@pytest.mark.parametrize("forward", [GRID, UNPOOL, FOLD, "return torch.fft.fft(x).real", "return torch.inverse(x)"])
def test_plain_fix_does_not_guess_the_exporter(forward):
    source = support.model(forward)
    assert support.fixed(source, "operators") == source


@pytest.mark.parametrize(
    ("init", "forward"),
    [
        ("self.up = nn.MaxUnpool2d(2)", "return self.up(*F.max_pool2d(x, 2, return_indices=True))"),
        ("self.fold = nn.Fold((4, 4), 2)", "return self.fold(F.unfold(x, 2))"),
        ("", "return (x + 9 * torch.eye(4)).inverse()"),
        ("", "return torch.linalg.inv(A=x + 9 * torch.eye(4))"),
        ("", "return torch.fft.ifft(torch.fft.fft(input=x, dim=1) * 1j).imag"),
        ("", "return torch.linalg.solve(x + 9 * torch.eye(4), x)"),
        ("", "return torch.linalg.solve(x + 9 * torch.eye(4), B=x[..., 0])"),
        ("", "z = x.relu() * torch.exp(-0.5j * 2 * x)\nreturn z.imag + torch.angle(z - 1 + 1j * x.cos())"),
        ("", "return torch.fft.ifftshift(torch.fft.fft2(torch.fft.fftshift(x)), dim=1).real"),
        ("", "return torch.fft.rfft(x).angle()"),
        ("", "return torch.complex(real=x, imag=-x).abs()"),
    ],
)
def test_other_spellings(init, forward):
    source = support.model(forward, init)
    after = support.fixed(source, "operators", unsafe_fixes=True)
    inputs, axes = [(torch.randn(batch, 3, 4, 4),) for batch in (2, 1)], [{0: "batch"}]
    assert support.export_fault(support.build(source), inputs, axes, opset_version=16)
    assert not support.export_fault(
        support.build(after), inputs, axes, reference=support.build(source), opset_version=16
    )


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this torch has no TorchScript")
def test_fixed_code_still_scripts():
    forward = """
        y = F.fold(F.unfold(F.local_response_norm(x, 2), 2), (4, 4), 2) + self.fold(F.unfold(x, 2))
        grid = F.affine_grid(torch.inverse(y)[:, 0, :2, :3], x.size(), False)
        return torch.fft.fft(grid).real[:, -1:]
    """
    source = support.model(forward, "self.fold = nn.Fold(4, 2)")
    after = support.fixed(source, select=("operators", "tensorrt"), unsafe_fixes=True, target="tensorrt-7")
    x = torch.randn(2, 3, 4, 4)
    torch.testing.assert_close(torch.jit.script(support.build(after))(x), support.build(source)(x))


@pytest.mark.parametrize("forward", ["return self.flow.inverse(x)", "return np.linalg.inv(x)", "return self.inverse()"])
def test_other_inverses_are_left(forward):
    assert support.findings(support.model(forward, above="import numpy as np"), "matrix-inverse") == []


NORM = support.model("return self.norm(x)", "self.norm = nn.LocalResponseNorm(2)")


@pytest.mark.parametrize(
    "result",
    [
        "m.min(1).indices",
        "torch.amax(m, 1)",
        "m.cumsum(1)",
        "torch.where(x > 1, m, n)",
        "m.masked_fill(n, True)",
        "torch.maximum(m, n)",
        "m.sort(1)[0]",
        "m + n",
    ],
)
def test_masks_go_through_integers(result):
    before = support.model(f"m, n = x > 0, x < -1\nreturn {result}")
    after = support.fixed(before, "bool-operand", unsafe_fixes=True)
    inputs, axes = [(torch.randn(3, 4),), (torch.randn(2, 7),)], [{0: "rows", 1: "columns"}]
    assert support.export_fault(support.build(before), inputs, axes)
    assert support.export_fault(support.build(after), inputs, axes, reference=support.build(before)) is None


@pytest.mark.parametrize("result", ["x.max(1)", "m.any(1)", "torch.where(m, x, -x)", "x.masked_fill(m, 0)", "x + m"])
def test_masks_that_export_are_left(result):
    assert support.findings(support.model(f"m = x > 0\nreturn {result}"), "bool-operand") == []


def test_local_response_norm_is_only_for_tensorrt_7():
    assert support.findings(NORM, "tensorrt", target="tensorrt-8") == []
    assert isinstance(
        support.build(support.fixed(NORM, "tensorrt", target="tensorrt-7")).norm, torch.nn.LocalResponseNorm
    )


@pytest.mark.parametrize(
    ("test", "fixable"),
    [
        ("isinstance(m, nn.LocalResponseNorm)", True),
        ("type(m) is nn.LocalResponseNorm", False),
        ("type(m) in (nn.Conv2d, nn.LocalResponseNorm)", False),
        ("{nn.LocalResponseNorm: 1}[type(m)]", False),
        ("type(m).__name__ == 'LocalResponseNorm'", False),
        ("type(m).__name__.startswith('LocalResponse')", False),
    ],
)
def test_a_subclass_is_held_back_where_it_would_be_missed(test, fixable):
    files = {"model.py": NORM, "tune.py": f"from torch import nn\n\n\ndef is_norm(m):\n    return {test}\n"}
    [finding] = support.findings(files, "tensorrt", target="tensorrt-7")
    assert bool(finding.fix) == fixable


@pytest.mark.parametrize("index", [":, :1", "..., 2:3", "-2:-1, 1, None, -1:", "1:2, :, 0:1"])
def test_unit_slices(index):
    source = support.model(f"return x[{index}]")
    after = support.build(support.fixed(source, "unit-slice", target="tensorrt-8", unsafe_fixes=True))
    inputs, axes = [(torch.randn(3, 4, width),) for width in (5, 6)], [{2: "width"}]
    options = {"reference": support.build(source), "do_constant_folding": False}
    assert support.export_fault(after, inputs, axes, forbid=["Slice"], **options) is None


@pytest.mark.parametrize(
    "value", ["x[:, -1:0]", "x[:, 1:]", "x[:, 0:1:2]", "x[:1, :, y]", "x[:, y:y + 1]", "x.shape[-1:]", "[x, y][:1]"]
)
def test_other_slices_are_left(value):
    assert support.findings(support.model(f"return {value}", arguments="x, y"), "unit-slice", target="tensorrt-8") == []


@pytest.mark.parametrize(("options", "hint"), [("", True), (", do_constant_folding=False", False)])
def test_constant_folding_makes_a_unit_slice_a_hint(options, hint):
    files = {"model.py": support.model("return x[:, -1:]"), "export.py": f"torch.onnx.export(model, x{options})\n"}
    assert [finding.hint for finding in support.findings(files, "unit-slice", target="tensorrt-8")] == [hint]


@pytest.mark.parametrize(
    ("batch", "settings", "fixes"),
    [
        ("b * h * w", "2", [True]),
        ("b * h * w", "3, 2", [False]),
        ("b * h * w", "2, padding=1", [False]),
        ("b", "2", []),
    ],
)
def test_pooled_batch(batch, settings, fixes):
    forward = f"""
        b, h, w = x.shape[:3]
        x = x.reshape({batch}, -1, h, w)
        for _ in range(3):
            x = F.avg_pool2d(x, {settings})
        return x
    """
    found = support.findings(support.model(forward), "pooled-batch", target="tensorrt-10")
    assert [bool(finding.fix) for finding in found] == fixes


def test_an_operator_under_another_operators_name_is_left_alone():
    files = {
        "ops.py": "from torch import argsort as sort\n",
        "net.py": support.model("return ops.sort(x > 0)", above="import ops"),
    }
    assert support.findings(files, "bool-operand") == []
