"""Sizes go into a tensor or an array only to be worked on and read back. During export they stay Python's numbers."""

import ast

from exportable.authoring import Code, Harm, Report, Reports, Rule, assumed, during_export
from exportable.facts.dependence import evidence
from exportable.syntax.nodes import start
from exportable_rules.symbolic._size_lists import NoTranslation, SizeLists

rule = Rule("size-round-trip", Harm.WRONG)

_ASSUMES = "these are Python numbers below a million, and plain ints and lists can take the place of NumPy's"


@rule.on_call("array", "asarray", "tensor", "as_tensor")
def maker(call: ast.Call, code: Code) -> Reports:
    lists = SizeLists(code)
    if code.scripted(call) or not lists.is_maker(call) or not (strength := evidence(code, call.args[0])):
        return
    try:
        edits = lists.edits_from(call)
    except NoTranslation:
        return
    if any(start(other) < start(call) for other in lists.makers if evidence(code, other.args[0])):
        return  # the fix is the same for each of the arrays that take part
    # TorchScript would refuse a variable that is a list in one arm of the guard, and a tensor in the other.
    guarded = [during_export(edit, scripts=not lists.has_variables) for edit in edits]
    fix = assumed("Work the sizes out in Python during export", _ASSUMES, *guarded)
    where = "a tensor" if (code.qualified(call.func) or "").startswith("torch") else "NumPy"
    message = f"these sizes pass through {where} and back, so the export freezes them or loses what it knows of them"
    yield Report(call, message, fix, hint=strength.hint)
