import pytest
import torch

from support import build, export_fault, findings, fixed, model

INPUTS = [(torch.randn(2, 2),), (torch.randn(3, 2),)]
AXES = [{0: "batch"}]


@pytest.mark.parametrize(
    "body",
    [
        "m = torch.tensor([1.0, 2.0])\nm[0] = m[0] * x.sum()",
        "m = torch.tensor([1.0, 2.0], device=x.device)\nm[1:] *= 3",
        "m = torch.tensor([1.0, 2.0], dtype=x.dtype)\nm.add_(x.sum())",
        "m = torch.tensor(0.0)\nfor column in x.unbind(1):\n    m += column.sum()",
    ],
)
def test_an_update_runs_once(body):
    before = model(f"{body}\nreturn x * m")
    assert export_fault(build(before), INPUTS, AXES)
    assert export_fault(build(fixed(before, "constant-write")), INPUTS, AXES, reference=build(before)) is None


@pytest.mark.parametrize(
    "body",
    [
        "m = torch.tensor([1.0, 2.0])\nm[0] = x.sum()",
        "m = torch.tensor([1.0, 2.0])\nm = m * 2\nm += 1",
        "m = torch.tensor([1.0, 2.0])\nx = x.clone()\nx[0] += m",
        "m = torch.zeros(2)\nm += x.sum()",
    ],
)
def test_other_writes_are_left_alone(body):
    source = model(f"{body}\nreturn x * m")
    assert export_fault(build(source), INPUTS, AXES) is None
    assert not findings(source, "constant-write")
