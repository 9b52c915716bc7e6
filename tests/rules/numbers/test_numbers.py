"""Numbers are kept in the graph by where they come from: constants, sizes or the inputs' values."""

from typing import NamedTuple
from unittest import mock

import pytest
import torch

from exportable import engine
from exportable.verify import trials
from exportable_rules.helpers.constant_values import _constant_values
from support import build
from support.exports import Calls


class Twin(NamedTuple):
    rule: str
    forward: str
    init: str = ""
    above: str = ""
    example: str = "torch.randn(2, 8)"
    axes: tuple[int, ...] = (0, 1)
    dynamo: bool = False


def lay_out(repo, twin, dynamo):
    repo.model(twin.forward, init=twin.init, above=f"import numpy as np\n\n\n{twin.above}")
    axes = {"x": {axis: f"axis_{axis}" for axis in twin.axes}}
    return repo.script(f"({twin.example},)", axes, options=f"dynamo={dynamo}")


TWINS = {
    "weights choose a layer": Twin(
        "constant-tensor",
        """
        for _ in range(int(self.depth)):
            for row in self.alphas.data:
                x = self.ops[row.softmax(0).argmax()](x)
        return x
        """,
        init="""
        self.ops = nn.ModuleList([nn.Tanh(), nn.Softplus()])
        self.alphas = nn.Parameter(torch.tensor([[0.1, 0.9], [0.7, 0.3]]))
        self.register_buffer("depth", torch.tensor([2]))
        """,
        dynamo=True,
    ),
    "a table of pairs with a default": Twin(
        "size-lookup",
        "start, stop = self.crops.get((int(x.shape[0]), int(x.shape[1])), self.usual)\nreturn x[:, start:stop] * 2",
        init="self.crops = {(2, 8): (1, 5), (2, 9): (2, 7), (3, 8): (0, 2)}\nself.usual = (0, 1)",
    ),
    "arrays of sizes in another function": Twin(
        "size-round-trip",
        "return F.interpolate(x[None, None], size=tuple(self.cells(x)))",
        init="self.cell = np.array([1, 3])\nself.cells = lambda x: cells(self, x)",
        above="""def cells(model, x):
    whole = np.array(x.shape) + model.cell - 1
    return whole // model.cell""",
    ),
    "periods that a function returns": Twin(
        "array-to-number",
        """
        periods, weights = strongest(x)
        total = 0
        for i in range(2):
            period = periods[i]
            if self.steps % period != 0:
                length = (self.steps // period + 1) * period
                padding = torch.zeros([x.shape[0], length - self.steps]).to(x.device)
                padded = torch.cat([x, padding], dim=1)
            else:
                length = self.steps
                padded = x
            rows = padded.reshape(x.shape[0], length // period, period).cumsum(1)
            total = total + rows.reshape(x.shape[0], -1)[:, : self.steps] * weights[:, i, None]
        return total
        """,
        init="self.steps = 20",
        above="""def strongest(x):
    top = x[:, :6].mean(0).topk(2).indices
    top = top.detach().cpu().numpy()
    return x.shape[1] // (top + 2), x[:, top]""",
        example="torch.randn(2, 20)",
        axes=(0,),
    ),
    "a width that the data chooses": Twin(
        "unknown-size",
        """
        width = (x[0].argmax() + 2).item()
        tiles = x.repeat(1, 4)[:, : 32 // width * width].reshape(x.shape[0], -1, width)
        return tiles.amax(2).sum(1)
        """,
        axes=(0,),
        dynamo=True,
    ),
    "a forward for arrays": Twin(
        "numpy-round-trip",
        """
        known = np.where(x > 0, x, 0).astype(np.float32)
        return scaled(x) + torch.from_numpy(known)
        """,
        above="def scaled(values):\n    return torch.from_numpy(values / np.arange(1, values.shape[1] + 1)).float()",
    ),
}


@pytest.mark.parametrize("twin", TWINS.values(), ids=TWINS)
def test_it_is_repaired(repo, twin):
    result = lay_out(repo, twin, twin.dynamo).fix()
    assert not result.before.confirmed
    assert result.after.confirmed
    assert twin.rule in [finding.rule for finding in result.fixed]


def findings_of(repo, forward, dynamo=False, **parts):
    lay_out(repo, Twin("", forward, **parts), dynamo)
    project, request = repo._arguments("onnxruntime", {})
    with trials.open_trials(request, None) as session:
        return engine.check(project, session.run(project).observations[0]).findings


def test_a_formula_is_used_only_with_the_settings_that_it_was_found_with(repo):
    above = "def rounded_up(n, step):\n    return next(m for m in range(0, 10**9, step) if m >= n)"
    forward = "return F.pad(x, (0, rounded_up(x.shape[1], self.step) - x.shape[1]))"
    result = lay_out(repo, Twin("size-formula", forward, "self.step = 8", above), dynamo=False).fix()
    assert (result.after.confirmed, [finding.rule for finding in result.fixed]) == (True, ["size-formula"])
    model = build(result.project.content(repo.root / "model.py").decode())
    model.step = 5
    with mock.patch("torch.onnx.is_in_onnx_export", return_value=True):
        assert model(torch.ones(1, 7)).shape == (1, 10)


def test_a_number_with_a_threshold_beyond_the_probes_gets_no_formula(repo):
    above = "def width(n):\n    return int(n) + (1 if n < 30_000_000 else 2)"
    found = findings_of(repo, "return F.pad(x, (0, width(x.shape[1]) - x.shape[1]))", above=above)
    assert found
    assert "size-formula" not in [finding.rule for finding in found]


def test_a_read_of_the_input_is_not_folded_and_the_models_own_test_gets_no_check(repo):
    forward = """
        count = (x.abs().max() * self.scale).long().item()
        if count < 10**15:
            x = x + 1
        return x
    """
    found = findings_of(repo, forward, dynamo=True, init="self.scale = torch.tensor(0.0)")
    assert not {"constant-tensor", "unknown-size"} & {finding.rule for finding in found}


@pytest.mark.parametrize("read", ["x.sum()", "torch.ones(x.shape[0]).sum()"])
def test_the_helper_refuses_a_tensor_that_an_input_reaches(read):
    module = Calls(lambda x: x * _constant_values(eval(read)))
    with pytest.raises(AttributeError, match="NoneType"):
        torch.export.export(module, (torch.ones(3),), dynamic_shapes=(({0: torch.export.Dim.DYNAMIC},),), strict=False)


def test_a_loops_counter_is_no_size_to_look_up(repo):
    forward = "for i in range(x.shape[0]):\n    x = x + self.steps[i % 3]\nreturn x"
    assert "size-lookup" not in [finding.rule for finding in findings_of(repo, forward, init="self.steps = [1, 2, 4]")]


def test_a_function_that_raised_on_tensors_takes_them_and_one_that_ran_is_unchanged(repo):
    forward = """
        order = np.tile(np.arange(x.shape[1]), [x.shape[0], 1])
        order *= x > 0
        return shifted(x) * torch.tensor(order)
    """
    above = "def shifted(values):\n    return torch.tensor(np.asarray(values) + 0.1)"
    result = lay_out(repo, Twin("", forward, above=above), dynamo=False).fix()
    assert result.after.confirmed
    text = result.project.content(repo.root / "model.py").decode()
    assert text.count("torch.is_tensor(") == 1
    x = torch.randn(2, 5)
    torch.testing.assert_close(build(text)(x), build(text)(x.numpy()), rtol=0, atol=0)


def test_a_weight_that_goes_through_numpy_keeps_its_type(repo):
    forward = """
        kept = np.flatnonzero(self.switches.data.cpu().numpy())
        lowest = float(np.finfo(self.switches.detach().numpy().dtype).min)
        return x[:, kept].clamp(min=lowest)
    """
    twin = Twin("constant-tensor", forward, "self.switches = nn.Parameter(torch.tensor([1.0, 0, 1]))", axes=(0,))
    result = lay_out(repo, twin, dynamo=True).fix()
    assert result.confirmed
    assert {finding.rule for finding in result.fixed} == {"constant-tensor"}
