"""A model that only the dynamo exporter's strict capture takes still gets its repair."""

from exportable import engine
from exportable.worker.export.fallback import Capture, strict_got_further
from support import fixed, load, model

PADS = "if x.shape[1] % 4:\n    x = F.pad(x, (0, -x.shape[1] % 4))\nreturn x * 2"


def test_a_guard_that_the_strict_capture_ignores_is_widened_in_its_place(repo):
    repo.write("model.py", model(f"assert x.isfinite().all()\n{PADS}"))
    repo.script(axes={"x": {1: "length"}}, options="dynamo=True")
    outcome = repo.fix(select=("shape-branch", "strict-capture"))
    after = outcome.project.content(repo.root / "model.py").decode()
    assert outcome.after.confirmed
    assert after.count("def _exporting") == 1
    assert "_is_exporting_flag" in after


def test_without_a_run_the_short_guard_stays():
    source = model(PADS.replace("if ", "if torch.onnx.is_in_onnx_export() or "))
    assert fixed(source, "strict-capture", unsafe_fixes=True) == source


def test_a_strict_capture_that_fails_where_the_usual_one_did_got_no_further():
    error = RuntimeError("Could not guard on data-dependent expression")
    assert not strict_got_further([Capture(False, None)])
    assert not strict_got_further([Capture(False, error), Capture(True, error)])
    assert strict_got_further([Capture(False, error), Capture(True, None)])


def test_a_fault_behind_code_that_only_the_strict_capture_takes_is_repaired(repo):
    forward = "y = torch.from_numpy(x.numpy() + 1)\nif y.sum() > 1e9:\n    raise ValueError\nreturn y"
    repo.write("model.py", model(forward)).script(axes={"x": {1: "length"}}, options="dynamo=True")
    outcome = repo.fix(select=("data-assert", "strict-capture"))
    assert outcome.after.confirmed
    assert b"_is_exporting_flag" in outcome.project.content(repo.root / "model.py")


def widened(repo, above, test):
    """The text after the rule has acted on a run that needed the strict capture."""
    repo.model(f"return x * 2 if {test} else x + x", above=above)
    project, _ = repo._arguments("onnxruntime", {"select": ("strict-capture",)})
    observations = repo.observe()._replace(exporter="dynamo", captured_strictly=True)
    applied = engine.apply(project, engine.check(project, observations).findings)
    assert applied.problems == []
    return applied.project.source(repo.root / "model.py").text


def test_a_function_that_is_only_named_like_the_guard_stays(repo):
    above = "DEPLOYED = True\n\n\ndef _exporting():\n    return DEPLOYED"
    assert "x * 2 if _exporting() else" in widened(repo, above, "_exporting()")


def test_the_repositorys_own_wide_guard_is_not_made_to_call_itself(repo):
    above = """
    def in_export():
        if torch.jit.is_scripting():
            return False
        return torch.onnx.is_in_onnx_export() or torch.compiler.is_exporting()
    """
    assert load(widened(repo, above, "in_export()")).in_export() is False
