"""Other spellings of an operation, found by exporting it alone: what they cure, and when they are tried."""

import pytest
import torch

import support
from exportable.verify.runs import Runs
from support.exports import export_fault
from support.promises import broken_promises

pytestmark = pytest.mark.filterwarnings("ignore")
INPUTS = [(torch.randn(shape, generator=torch.Generator().manual_seed(0)),) for shape in ((2, 4, 6), (3, 4, 11))]
AXES = [{0: "batch", 2: "length"}]
ONLY = {"select": ("awkward-spelling",)}


@pytest.fixture
def searches(monkeypatch):
    """The lines that each search for spellings was asked about."""
    asked, plain = [], Runs.respellings

    def noting(self, project, suspects):
        asked.append([one.line[1] for one in suspects])
        return plain(self, project, suspects)

    monkeypatch.setattr(Runs, "respellings", noting)
    return asked


def fixed(repo, forward, options="dynamo=False", request=ONLY, **parts):
    repo.script("(torch.randn(2, 4, 6),)", {"x": AXES[0]}, options=options).model(forward, **parts)
    guided = repo.fix(**request)
    return guided, (repo.root / "model.py").read_text(), guided.project.content(repo.root / "model.py").decode()


@pytest.mark.parametrize(
    ("forward", "init", "shown"),
    [
        ("return torch.movedim(x.sin() + x.cos() * x.tanh(), -1, 1)", "", "value.dim() - 1"),
        ("return [F.leaky_relu(part, 1 / x.shape[2]) for part in (x, x[0])]", "", "torch.where(part > 0"),
        ("return F.pad(x, (1, 2), value=x.size(2))", "", "base = F.pad(x, (1, 2), value=0.0)"),
        ("y = x * 2\ny[x[:, :, 0] > 0] = x[0, :1]\nreturn y", "", ".expand_as(y["),
        ("y = x * 2\ny[..., [0, 2]] = x[..., :2]\nreturn y", "", "y[:, :, [0, 2]]"),
        ("return x * self.gain", "self.gain = torch.ones(4, 1, requires_grad=True)", "self.gain.data"),
        ("return self.cut(x)", "self.cut = nn.Threshold(0.5, 2.0)", "type(self.cut) is nn.Threshold"),
    ],
)
def test_a_spelling_cures_the_export_and_changes_nothing_else(repo, forward, init, shown):
    guided, before, after = fixed(repo, forward, init=init)
    assert guided.confirmed
    assert shown in after
    assert export_fault(support.build(after), INPUTS, AXES, reference=support.build(before)) is None
    assert broken_promises(before, after, INPUTS, AXES, exporters=()) == []


def test_on_dynamo(repo):
    guided, _, after = fixed(repo, "return (9 * x).long() % x.shape[2]", "dynamo=True")
    assert guided.confirmed
    assert "x.shape[2])" in after


def test_other_settings_keep_the_original_call(repo):
    guided, *texts = fixed(repo, "return F.huber_loss(x, -x, 'none', self.delta)", init="self.delta = 0.5")
    assert guided.confirmed
    after = support.build(texts[1].replace("self.delta = 0.5", "self.delta = 2.0"))
    assert "huber_loss" in export_fault(after, INPUTS, AXES)


def test_an_operand_with_effects_is_worked_out_once(repo):
    forward = "parts = [x, 2 * x]\nreturn parts.pop().movedim(-1, 1)"
    guided, _, after = fixed(repo, forward)
    assert guided.confirmed
    assert "value = parts.pop()" in after


def test_a_rule_goes_first_and_then_nothing_is_tried(repo, searches):
    guided, _, _ = fixed(repo, "return x.roll(x.shape[2] // 2, 2)", request={})
    assert ([finding.rule for finding in guided.fixed], searches) == (["dynamic-roll"], [])


@pytest.mark.parametrize(
    "forward",
    [
        "return torch.linalg.svd(x).S",
        "return x + torch.poisson(x.abs())",
        "if x.shape[2] > 7:\n    return x.flip(-1)\nreturn x",
    ],
)
def test_where_no_spelling_helps_nothing_changes_and_a_line_is_tried_once(repo, searches, forward):
    guided, before, after = fixed(repo, forward)
    assert (guided.confirmed, after, guided.problems, len(searches)) == (False, before, (), 1)


def test_an_ignore_comment_holds(repo):
    _, before, after = fixed(repo, "return x.movedim(-1, 1)  # exportable: ignore[awkward-spelling]")
    assert after == before
