"""Where no rule has a fix, the report lets a person make one."""

import torch

from exportable.worker.judging.advice import _alternatives
from exportable.worker.model.call import ExportCall


def test_the_other_exporter_is_tried_in_place_of_dynamic_shapes():
    given = {"model": torch.nn.ReLU(), "args": (torch.ones(2, 3),), "dynamic_shapes": ({1: "time"},)}
    options = next(one for _, one in _alternatives(ExportCall(torch.onnx.export, given, True, None)))
    assert (options["dynamo"], options["dynamic_shapes"]) == (False, None)
    assert (options["input_names"], options["dynamic_axes"]) == (["input"], {"input": {1: "time"}})


def test_a_failure_inside_torch_names_that_frame(repo):
    verification = repo.model("return self.pool(x[None])", init="self.pool = nn.AdaptiveAvgPool1d(3)").verify()
    assert "inside forward at torch/nn/modules/pooling.py:" in verification.faults[0].places[0].cause


def test_a_layer_that_never_ran_is_not_blamed(repo):
    init = "self.spare = nn.AdaptiveAvgPool1d(5)\nself.pool = nn.AdaptiveAvgPool1d(3)"
    verification = repo.model("return self.pool(x[None])", init=init).verify()
    assert repo.blamed(verification) == ["return self.pool(x[None])", "self.pool = nn.AdaptiveAvgPool1d(3)"]
