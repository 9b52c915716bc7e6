"""Sizes go into a tensor or an array only to be worked on and read back. During export they stay Python's numbers."""

import ast

from exportable.authoring import DYNAMO, Code, Harm, Replace, Report, Reports, Rule, assumed, during_export
from exportable.facts.dependence import evidence
from exportable.facts.export_paths import is_kept_original
from exportable.syntax.nodes import bind, calls_in, start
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


@rule.on(ast.FunctionDef, watched=True)
def divisions(function: ast.FunctionDef, code: Code) -> Reports:
    """One finding for a function, since the export stops where a result is used and not where it is made."""
    if code.exporter != "dynamo" or not code.failed():
        return
    calls = [call for call in calls_in(*function.body) if code.function(call) is function]
    edits = [during_export(edit, scripts=False) for call in calls if (edit := _plain_division(code, call))]
    if edits:
        assumes = "the operands are sizes, and a plain int can take the place of the result"
        fix = assumed("Divide the sizes in Python during export", assumes, *edits)
        message = "`torch.div` makes a tensor of sizes here, so the export loses what it knows of them"
        yield Report(function, message, fix, harm=Harm.FAILS, exporters=DYNAMO)


def _plain_division(code: Code, call: ast.Call) -> Replace | None:
    # torch.div(length, 8, rounding_mode="trunc")   ->   length // 8
    given = bind(call, ("input", "other", "rounding_mode")) or {}
    name, mode = code.qualified(call.func), getattr(given.get("rounding_mode"), "value", None)
    is_whole = name == "torch.floor_divide" or (name == "torch.div" and mode in ("floor", "trunc"))
    if not is_whole or not {"input", "other"} <= given.keys() or is_kept_original(code, call):
        return None
    seen = [code.seen(given[name]) for name in ("input", "other") if (code.integer(given[name]) or 0) <= 0]
    are_sizes = all(each and each.types == {"int"} and (each.minimum or 0) >= 0 for each in seen)
    if not (are_sizes and any(each and each.varies for each in seen)):
        return None
    return Replace(call, "{a} // {b}", a=given["input"], b=given["other"])
