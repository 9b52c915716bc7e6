"""The guided loop, driven by toy rules, so that each test says exactly which fixes there are."""

import ast
from dataclasses import replace

import pytest

from exportable.authoring.rule import Report, Rule
from exportable.engine import registry
from exportable.finding import Fix, Harm
from exportable.report import verdict as render
from exportable.syntax.edits import Replace
from exportable.verify import runs, search
from exportable.verify.budget import Stopped
from exportable.verify.process import Died


@pytest.fixture
def offer(monkeypatch):
    """`offer(old, new)` makes a rule that replaces the expression `old`."""
    rule = Rule("toy", Harm.WRONG)
    monkeypatch.setattr(registry, "rules", lambda: {"toy": rule})

    def add(old, *new, sure=False, hint=False, harm=None):
        @rule.on(ast.Call, ast.BinOp)
        def inspect(node, code):
            if code.text(node) == old:
                edits = [Replace(node, text) for text in new]
                first, *rest = [Fix("Edit", None if sure else "it helps", (edit,)) for edit in edits]
                yield Report(node, "toy", first, hint=hint, fallbacks=rest, harm=harm)

    return add


def text(guided):
    (content,) = guided.project.changes.values()
    return content.decode()


def test_fixes_are_confirmed_and_nothing_is_written(repo, offer):
    offer("float(x.shape[1])", "x.shape[1]", sure=True)
    before = repo.model("return x * float(x.shape[1])").files()
    guided = repo.fix()
    assert (guided.before.confirmed, guided.after.confirmed) == (False, True)
    assert "return x * x.shape[1]" in text(guided)
    assert repo.files() == before
    assert render.as_json(guided)["confirmed"] is True


def test_a_right_model_gets_no_fix_that_the_run_shows_no_use_for(repo, offer):
    offer("x * 2", "x + x", sure=True)
    offer("y * 3", "y + y + y")
    guided = repo.model("y = x * 2\nreturn y * 3").fix()
    assert (guided.confirmed, guided.project.changes, guided.withdrawn) == (True, {}, ())


@pytest.mark.parametrize("minimal", [False, True])
def test_a_fix_that_ends_a_tracer_warning_is_kept_unless_the_patch_is_to_be_minimal(repo, offer, minimal):
    offer("float(x.shape[1])", "x.shape[1]", sure=True)
    offer("float(self.gain.shape[0])", "self.gain.shape[0]", sure=True)
    offer("y * 3", "y + y + y", sure=True)
    forward = "y = x * float(self.gain.shape[0])\ny = y * 3\nreturn y * float(x.shape[1])"
    guided = repo.model(forward, init="self.gain = nn.Parameter(torch.ones(2))").fix(minimal=minimal)
    assert guided.confirmed
    assert [finding.line for finding in guided.fixed] == ([14] if minimal else [12, 14])


def test_a_fix_that_takes_an_if_out_of_a_right_graph_is_kept(repo, offer):
    offer("y.squeeze(0)", "y.reshape(y.shape[1])", harm=Harm.NOT_PORTABLE, hint=True)
    offer("z * 3", "z + z + z", harm=Harm.NOT_PORTABLE)
    guided = repo.model("y = x[:1].reshape(x[:1].shape)\nz = y.squeeze(0)\nreturn z * 3").fix()
    assert (guided.before.confirmed, guided.after.confirmed) == (True, True)
    assert ["If" in each.exports[0].operators for each in (guided.before, guided.after)] == [True, False]
    assert [finding.line for finding in guided.fixed] == [9]


def test_an_assumed_fix_that_moved_the_export_on_is_kept_and_the_fault_that_is_left_leads(repo, offer):
    offer("torch.special.exp2(x)", "2**x")
    offer("torch.special.expm1(y)", "y.exp()")
    guided = repo.model("y = torch.special.exp2(x)\nreturn torch.special.expm1(y)").fix()
    assert [finding.line for finding in guided.fixed] == [8]
    assert "aten::expm1" in guided.after.faults[0].message
    assert "model.py:9" in render.verdict(guided.after)
    # The fix that failed is listed as tried, and is offered nowhere.
    assert "changes what the model computes" in guided.after.handovers[0].tried[0]
    assert [place.advice for place in guided.after.faults[0].places] == [""]
    assert [finding.fix for finding in guided.remaining] == [None]


@pytest.mark.parametrize("unsafe_fixes", [False, True])
def test_an_assumed_fix_in_whose_own_code_the_graph_goes_wrong_is_not_kept(repo, offer, unsafe_fixes):
    offer("torch.special.exp2(x)", "2 ** x * len(x) / x.shape[0]")
    guided = repo.model("return torch.special.exp2(x)").fix(unsafe_fixes=unsafe_fixes)
    assert not guided.confirmed
    assert len(guided.fixed) == unsafe_fixes


def test_a_bug_in_the_search_loses_no_patch(repo, offer, monkeypatch):
    offer("float(x.shape[1])", "x.shape[1]")
    monkeypatch.delenv("EXPORTABLE_DEBUG", raising=False)
    monkeypatch.setattr(search.Search, "finish", lambda self: {}["lost"])
    guided = repo.model("return x * float(x.shape[1])").fix()
    assert guided.confirmed
    assert "return x * x.shape[1]" in text(guided)
    assert "KeyError" in guided.after.stopped
    assert [problem.fatal for problem in guided.problems] == [False]


@pytest.fixture
def exports(monkeypatch):
    """The stage of each run that exports."""
    stages, examine = [], runs.Runs.examine

    def counting(self, project, stage, export, *rest):
        if export:
            stages.append(stage)
        return examine(self, project, stage, export, *rest)

    monkeypatch.setattr(runs.Runs, "examine", counting)
    return stages


def test_a_right_model_is_not_exported_again_for_fixes_away_from_its_awkward_nodes(repo, offer, exports):
    offer("x * 3", "x + x + x", harm=Harm.NOT_PORTABLE)
    above = "def first(x):\n    return x[:1].reshape(x[:1].shape).squeeze(0)"
    guided = repo.model("y = x * 3\nreturn first(y)", above=above).fix()
    assert (guided.confirmed, "If" in guided.after.exports[0].operators) == (True, True)
    assert [stage for stage in exports if stage != "last check"] == ["as it is"]


def test_repairing_and_tidying_share_one_export(repo, offer, exports):
    offer("float(x.shape[1])", "x.shape[1]", sure=True)
    offer("float(self.gain.shape[0])", "self.gain.shape[0]", sure=True)
    forward = "y = x * float(self.gain.shape[0])\nreturn y * float(x.shape[1])"
    assert repo.model(forward, init="self.gain = nn.Parameter(torch.ones(2))").fix().confirmed
    assert [stage for stage in exports if stage != "last check"] == ["as it is", "with 2 fixes"]
    assert exports.count("last check") <= 1


@pytest.mark.parametrize("error", [Stopped("the budget ran out"), Died("the script crashed")])
def test_a_patch_whose_last_check_does_not_finish_is_kept_and_not_confirmed(repo, offer, monkeypatch, error):
    examine = runs.Runs.examine

    def holding(self, project, stage, *rest):
        if stage == "last check":
            raise error
        return replace(examine(self, project, stage, *rest), held=bool(project.changes))

    monkeypatch.setattr(runs.Runs, "examine", holding)
    offer("float(x.shape[1])", "x.shape[1]")
    guided = repo.model("return x * float(x.shape[1])").fix(output=repo.root / "kept.onnx")
    assert (guided.confirmed, len(guided.fixed), guided.after.outputs) == (False, 1, ())
    assert str(error) in guided.after.faults[0].message


def test_the_fixes_in_a_function_that_another_fix_goes_round_are_dropped(repo, offer):
    offer("float(x.shape[1])", "x.shape[1]", sure=True)
    offer("scaled(x)", "x * x.shape[1] * x.shape[0]")
    guided = repo.model(
        "return scaled(x)", above="def scaled(x):\n    y = x * float(x.shape[1])\n    return y * len(x)"
    ).fix()
    assert guided.confirmed
    assert "float(x.shape[1])" in text(guided)


def test_code_that_did_not_run_is_not_edited(repo, offer):
    offer("x * 2", "x + x", sure=True)
    guided = repo.model("return spare(x) if self.training else x + 1", above="def spare(x):\n    return x * 2").fix()
    assert guided.project.changes == {}


@pytest.mark.parametrize(
    ("new", "reason"),
    [
        ("x * 2.5", "changes what the model computes"),
        ("x * (2.5 if x.shape[1] == 9 else 2)", "changes what the model computes"),
        ("x * (2.5 if {exporting}() else 2)", "guard on"),
        ("x * (2.5 if self.training else 2)", "training mode"),
        ("x.mul_(2)", "in its inputs"),
        ("x.data * 2", "with it, the graph"),
        ("x.no_such_method()", "AttributeError"),
    ],
)
def test_a_harmful_fix_is_withdrawn_and_the_others_stay(repo, offer, new, reason):
    offer("x * 2", new, sure=True)
    offer("len(x)", "x.shape[0]", sure=True)
    guided = repo.model("return x * 2 / len(x)").fix()
    assert guided.confirmed
    assert "return x * 2 / x.shape[0]" in text(guided)
    (withdrawn,) = guided.withdrawn
    assert reason in withdrawn.reason


def test_a_refuted_fix_gives_way_to_its_fallback(repo, offer):
    offer("float(x.shape[1])", "8", "x.shape[1]")
    guided = repo.model("return x * float(x.shape[1])").fix()
    assert guided.confirmed
    assert guided.withdrawn == ()


def test_a_rewritten_threshold_comes_with_the_largest_size_that_was_probed(repo):
    guided = repo.model("if x.shape[1] > 40:\n    x = x[:, :40]\nreturn x * 2").fix()
    largest = max(probe.sizes["length"] for probe in guided.after.exports[0].probes)
    (note,) = [note for note in guided.after.notes if "threshold" in note]
    assert (guided.confirmed, largest > 40) == (True, True)
    assert "model.py:8)" in note and f"length={largest}" in note


def test_one_fault_hides_the_next(repo, offer):
    offer("torch.special.exp2(x)", "2**x")
    offer("torch.special.expm1(y)", "(y.exp() - 1)")
    offer("float(x.shape[1])", "x.shape[1]")
    offer("y * 3", "y + y + y")
    repo.model("y = torch.special.exp2(x)\ny = torch.special.expm1(y)\ny = y * 3\nreturn y * float(x.shape[1])")
    guided = repo.fix()
    assert guided.confirmed
    assert [finding.line for finding in guided.fixed] == [8, 9, 11]


def test_needless_assumed_fixes_are_left_out_where_the_blame_misses(repo, offer):
    offer("len(x)", "x.shape[0]", hint=True)
    offer("x * 3", "x + x + x")
    offer("x.numpy()", "x")
    guided = repo.model("y = x * 3\nz = torch.as_tensor(x.numpy())\nreturn y + z").fix()
    assert guided.confirmed
    assert "y = x * 3" in text(guided)


def test_a_fix_in_a_function_that_another_fix_leads_around_is_dropped(repo, offer):
    offer("slow(x) if self.old else x * x.shape[1]", "x * x.shape[1]")
    offer("len(x.t())", "x.shape[1]")
    above = "def slow(x):\n    return x * len(x.t())"
    guided = repo.model("return slow(x) if self.old else x * x.shape[1]", init="self.old = True", above=above).fix()
    assert guided.confirmed
    assert len(guided.fixed) == 1


def test_a_statement_that_did_not_run_is_not_edited(repo, offer):
    offer("x * 3", "x + x + x", sure=True)
    guided = repo.model("if self.spare:\n    return x * 3\nreturn x + 1", init="self.spare = False").fix()
    assert guided.confirmed
    assert guided.project.changes == {}


def test_a_frozen_value_that_no_probe_moves_is_fixed_only_beside_a_fault(repo, offer):
    offer("float(x.shape[1])", "x.shape[1]")
    offer("max(x.shape[0], 0)", "x.shape[0]")
    assert repo.model("return x * max(x.shape[0], 0)").fix().fixed == ()
    assert len(repo.model("y = x * max(x.shape[0], 0)\nreturn y * float(x.shape[1])").fix().fixed) == 2


def test_a_fix_that_only_helps_gives_way_to_its_fallback(repo, offer):
    offer("torch.special.exp2(x)", "2 ** x * len(x) / x.shape[0]", "2**x")
    guided = repo.model("return torch.special.exp2(x)").fix()
    assert guided.confirmed
    assert "return 2**x\n" in text(guided)


def test_progress_is_kept_where_a_fault_remains(repo, offer):
    offer("float(x.shape[1])", "x.shape[1]")
    guided = repo.model("y = x * float(x.shape[1])\nreturn y * len(x)").fix()
    assert not guided.confirmed
    assert len(guided.fixed) == 1
    assert repo.blamed(guided.after) == ["return y * len(x)"]


def test_an_unseeded_script_is_compared_on_the_same_weights(repo, offer):
    offer("float(x.shape[1])", "x.shape[1]", sure=True)
    init = "self.gain = nn.Parameter(torch.tensor(1 + int.from_bytes(os.urandom(2), 'big') / 1e4))"
    assert repo.model("return x * float(x.shape[1]) * self.gain", init=init, above="import os").fix().confirmed


def test_torchscript_compiles_the_rewritten_text(repo, offer):
    offer("torch.special.exp2(x)", "2**x", sure=True)
    guided = repo.script(model="torch.jit.script(model)").model("return torch.special.exp2(x)").fix()
    assert (guided.before.confirmed, guided.after.confirmed) == (False, True)


def test_an_original_that_cannot_run_is_stood_in_for(repo, monkeypatch):
    rule = Rule("toy", Harm.FAILS)
    monkeypatch.setattr(registry, "rules", lambda: {"toy": rule})

    @rule.on_call("gpu_only")
    def inspect(node, code):
        yield Report(node, "toy", Fix("Edit", None, (Replace(node, "x * 2"),)))

    guided = repo.model("return gpu_only(x)", above="def gpu_only(x):\n    raise NotImplementedError").fix()
    assert guided.confirmed
    assert [fault.kind for fault in guided.before.faults] == ["cannot-run"]
    assert "matches the rewritten model" in render.verdict(guided.after)
