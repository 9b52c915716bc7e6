import pytest

from support import findings, model

LAYERS = "self.a, self.b = nn.Linear(4, 4), nn.Linear(4, 4)\nself.act = nn.ReLU()"
NOT_STRICT = "x = x * np.hanning(5).tolist()[1]\n"  # or the exporter falls back on a strict capture


def fixed(repo, forward):
    repo.model(NOT_STRICT + forward, init=LAYERS, above="import numpy as np")
    repo.script("(torch.randn(2, 4),)", {"x": {0: "batch"}}, options="dynamo=True")
    return repo.fix()


@pytest.mark.parametrize(
    "forward",
    [
        "self.a = self.a.to(x.dtype).to(x.device)\nself.b.float()\nreturn self.act.to(x.device)(self.b(self.a(x)))",
        "self.to(x.device)\nreturn self.a.type(x.dtype)(x.to(torch.float32))",
    ],
)
def test_each_move_of_parameters_is_skipped_and_no_other(repo, forward):
    result = fixed(repo, forward)
    assert result.after.confirmed
    assert [finding.rule for finding in result.fixed] == ["layer-move"] * 2


def test_a_move_that_converts_the_layer_is_needed(repo):
    result = fixed(repo, "return self.a.double()(x.double())")
    assert not result.after.confirmed
    assert not result.fixed


@pytest.mark.parametrize("value", ["x.to(self.a.weight.dtype)", "self.a.weight.to(x)", "self.a(x).float()"])
def test_a_tensor_may_be_moved(value):
    assert not findings(model(f"return {value}", init=LAYERS), "layer-move")
