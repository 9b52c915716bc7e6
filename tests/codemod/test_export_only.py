"""Every edit of a fix acts only during export, unless its rule says that it is an identity."""

import pytest
import torch

from exportable.authoring import After, Before, Harm, Replace, Report, Rule, always, delete, during_export, force, safe
from exportable.engine import inspection
from exportable.facts.export_paths import is_kept_original
from support import CALLS_TORCH_EXPORT, build, fixed, model

LONG = "a_name_that_takes_up_a_third_of_the_line"


@pytest.fixture
def rewritten(monkeypatch):
    """The body of `forward` once each call of `old` is fixed with the edits that `edits(call, code)` gives."""

    def rewrite(forward, edits, arguments="x"):
        rule = Rule("trial", Harm.WRONG)

        @rule.on_call("old")
        def inspect(call, code):
            if not is_kept_original(code, call):
                yield Report(call, "old", safe("Renew", *edits(call, code)))

        monkeypatch.setattr(inspection, "selected", lambda *_: [rule])
        body = fixed(model(forward, arguments=arguments)).partition(f"{arguments}):\n")[2]
        return "\n".join(line[8:] for line in body.splitlines())

    return rewrite


def renewed(call, code):
    return [Replace(call, "new({given})", given=call.args)]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("y = old(a) * 2", "y = (new(a) if _exporting() else old(a)) * 2"),
        (f"y = old({LONG}, b)", f"if _exporting():\n    y = new({LONG}, b)\nelse:\n    y = old({LONG}, b)"),
        (f"return old({LONG}, b)", f"if _exporting():\n    return new({LONG}, b)\nreturn old({LONG}, b)"),
        ("old(a)", "if _exporting():\n    new(a)\nelse:\n    old(a)"),
        ("if _exporting():\n    y = old(a)", "if _exporting():\n    y = new(a)"),
    ],
)
def test_an_expression(rewritten, before, after):
    assert rewritten(before, renewed) == after


def test_an_arm_that_an_export_forces_runs_outside_export_too(rewritten):
    assert rewritten("if _exporting() or c:\n    y = old(a)", renewed).endswith(" else old(a)")


@pytest.mark.parametrize(
    ("outcome", "test"), [(True, "_exporting() or old(a)"), (False, "not _exporting() and old(a)")]
)
def test_a_forced_test(rewritten, outcome, test):
    assert rewritten("if old(a):\n    pass", lambda call, code: [force(call, outcome)]) == f"if {test}:\n    pass"


def test_an_if_becomes_an_elif(rewritten):
    after = rewritten(
        "if old(a):\n    y = 1\nelse:\n    y = 2", lambda call, code: [Replace(code.statement(call), "y = 3")]
    )
    assert after == "if _exporting():\n    y = 3\nelif old(a):\n    y = 1\nelse:\n    y = 2"


def test_the_edits_of_neighbouring_statements_share_a_guard(rewritten):
    def edits(call, code):
        return [
            delete(code.before(code.statement(call))),
            Before(call, "t = 1"),
            Replace(call, "t"),
            After(call, "done()"),
        ]

    assert rewritten("a = 2\ny = old(a)", edits) == (
        "if _exporting():\n    t = 1\n    y = t\nelse:\n    a = 2\n    y = old(a)\nif _exporting():\n    done()"
    )


def test_only_a_proven_identity_has_no_guard(rewritten):
    assert rewritten("y = old(a)", lambda call, code: [always(Replace(call, "a"))]) == "y = a"
    assert "_exporting" in rewritten("y = old(a)", lambda call, code: [always(Replace(call, "a"), proven=False)])


@pytest.mark.parametrize(
    ("arguments", "guard"),
    [("x", "not torch.jit.is_scripting() and _exporting()"), ("x, **options", "torch.onnx.is_in_onnx_export()")],
)
def test_code_that_does_not_script_gets_the_public_test_alone(rewritten, arguments, guard):
    def edits(call, code):
        return [during_export(Replace(call, "a"), scripts=False)]

    assert rewritten("y = old(a)", edits, arguments) == f"y = a if {guard} else old(a)"


@pytest.mark.parametrize(
    ("line", "scripts"),
    [
        ("y = np.ones(3)", False),
        ("y = unscriptable(x)", False),
        ("y = ignored(x)", True),
        ("y = x if torch.jit.is_scripting() else np.ones(3)", True),
        ("if self.flag:\n    y = np.ones(3)", True),
    ],
)
def test_the_guard_is_inline_only_where_the_source_rules_scripting_out(line, scripts):
    above = "import numpy as np\ndef unscriptable(*x): ...\n@torch.jit.ignore\ndef ignored(*x): ..."
    after = fixed(model(f"assert x.min() > 0\n{line}\nreturn y", above=above))
    assert ("def _exporting" in after) is scripts


def test_the_private_flag_is_read_only_for_torch_export():
    source = model("assert x.min() > 0\nreturn x")
    assert "_is_exporting_flag" not in fixed(source)
    assert "_is_exporting_flag" in fixed(source + CALLS_TORCH_EXPORT)


def test_the_fixes_of_neighbouring_statements_share_a_guard(rewritten):
    after = rewritten(f"y = old({LONG}, b)\nz = old({LONG}, y)  # why\nb = 1\nw = old({LONG}, b)", renewed)
    assert after == (
        f"if _exporting():\n    y = new({LONG}, b)\n    z = new({LONG}, y)\n"
        f"else:\n    y = old({LONG}, b)\n    z = old({LONG}, y)  # why\nb = 1\n"
        f"if _exporting():\n    w = new({LONG}, b)\nelse:\n    w = old({LONG}, b)"
    )


def test_guards_that_read_a_variable_stay_apart(rewritten):
    def edits(call, code):
        return [during_export(edit, "y is None") for edit in renewed(call, code)]

    assert rewritten(f"y = old({LONG}, b)\nz = old({LONG}, y)", edits).count("if _exporting() and y is None:") == 2


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this torch has no TorchScript")
@pytest.mark.parametrize(
    ("arguments", "line"),
    [
        ("x, dim=-1", "y = x"),
        ("x, dim: int = -1", "y = x"),
        ("x, dim=-1", "# type: (Tensor, int) -> Tensor"),
        ("x, mask=None", "y = x"),
        ("x, sizes=(1, 2)", "y = x"),
        ("x", "y = [n for n in x.shape if n]"),
        ("x", "y = [n for n in x.shape]"),
    ],
)
def test_the_guard_is_inline_just_where_torchscript_refuses_the_function(arguments, line):
    source = model(f"{line}\nassert x.min() > 0\nreturn x", arguments=arguments)
    if "def _exporting" in (after := fixed(source)):
        torch.jit.script(build(after))
    else:
        with pytest.raises(Exception, match=r"default value|not supported"):
            torch.jit.script(build(source))


def test_joining_guards_loses_no_statement_that_shares_a_line_with_its_test(rewritten):
    def wrapped(call, code):
        return [always(Replace(code.statement(call), "with new():\n    {body}", body=code.statement(call).body))]

    guards = "    if not _exporting():\n        a = 1\n    if not _exporting(): b = 2"
    assert "b = 2" in rewritten(f"with old():\n{guards}", wrapped)
