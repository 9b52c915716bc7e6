"""The TorchScript exporter makes inputs of the numbers that `forward` gets."""

import onnx
import pytest

ARGUMENTS = "x, eps=0.5, pad=(1, 2)"


@pytest.mark.parametrize("forward", ["return x + eps", "return F.pad(x, pad)"])
def test_an_input_for_a_default_is_a_fault_and_is_fixed(repo, forward):
    result = repo.model(forward, arguments=ARGUMENTS).fix(output=repo.root / "kept.onnx")
    assert [fault.kind for fault in result.before.faults] == ["extra-input"]
    assert result.confirmed
    assert [one.name for one in onnx.load(repo.root / "kept.onnx").graph.input] == ["x"]


def test_a_default_that_the_graph_does_not_read_is_no_fault(repo):
    assert repo.model("return x + 1", arguments=ARGUMENTS).verify().confirmed


@pytest.mark.parametrize(("names", "is_pointed_out"), [(["x"], True), (["x", "eps"], False)])
def test_a_number_that_the_script_passes_may_be_an_input(repo, names, is_pointed_out):
    repo.script("(torch.randn(2, 8), 0.25)", names=names)
    verification = repo.model("return x + eps", arguments="x, eps=0.5").verify()
    assert verification.confirmed
    assert any("must feed them" in note for note in verification.exports[0].notes) == is_pointed_out
