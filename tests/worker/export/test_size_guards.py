"""Dynamo's guards, in terms of the export call's axes."""

import pytest
import torch

from exportable.worker.export import size_guards
from exportable.worker.model.call import ExportCall


class Model(torch.nn.Module):
    def forward(self, x, more):
        if more["y"].shape[0] ** 0.5 < 3 and round(x.shape[0] / 3) < 5:
            x = x + 1
        return x.sum() + more["y"].sum()


@pytest.mark.parametrize("strict", [False, True])
def test_a_symbol_is_tied_to_its_own_input_although_another_has_its_size(strict):
    args = torch.ones(4), {"y": torch.ones(4)}
    shapes = {0: torch.export.Dim.AUTO}, {"y": {0: torch.export.Dim.AUTO}}
    assumptions = []
    with size_guards.recorded(assumptions):
        torch.export.export(Model(), args, dynamic_shapes=shapes, strict=strict)
    given = {"model": Model(), "args": (*args, {}), "dynamic_shapes": shapes}
    guards = size_guards.resolved(ExportCall(torch.onnx.export, given, True, None), assumptions)

    def holding(x, y):
        return [guard.holds({"x_0": x, "more_y_0": y}) for guard in guards]

    assert (holding(4, 4), holding(4, 9), holding(14, 4)) == ([True, True], [False, True], [True, False])
    assert list(map(str, guards)) == ["float(more_y_0) ** 0.5 < 3.0", "round(x_0 / 3) < 5"]


def test_a_far_test_in_code_that_only_dynamo_runs(repo):
    line = "if type(x.shape[1]) is not int:\n    if x.shape[1] > 2 * 10**7:\n        x = x + 1"
    (fault,) = repo.script(options="dynamo=True").model(f"{line}\nreturn x * 2").verify().faults
    assert (fault.kind, "--axis length=1:20000000" in fault.advice) == ("untested", True)
