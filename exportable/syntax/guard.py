"""The export guard: the tests by which code tells that it is being exported."""

import ast
import re

from exportable.syntax.nodes import last_name, same, walk

_GUARD = re.compile(r"_?(is_)?(in_)?(onnx_)?export(ing)?(_\d+)?")
_TRACING = {"is_tracing", "_is_tracing", "_get_tracing_state"}
_GUARD_WORDS = ("exporting", "onnx_export", "is_tracing")


def during_export(test: ast.expr, exporter: str | None = None) -> bool | None:
    """The truth of a condition while an export records it, or None if it depends on more."""
    if isinstance(test, ast.Call):
        name = "" if test.args else last_name(test.func) or ""
        if name in _TRACING:
            return exporter != "dynamo"
        return True if name.strip("_") != "export" and _GUARD.fullmatch(name) else None
    if isinstance(test, ast.Attribute):
        return False if test.attr == "training" else None
    if isinstance(test, ast.Constant):
        return bool(test.value)
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return None if (truth := during_export(test.operand, exporter)) is None else not truth
    if isinstance(test, ast.BoolOp):
        deciding = isinstance(test.op, ast.Or)
        truths = [during_export(value, exporter) for value in test.values]
        if deciding in truths:
            return deciding
        if not deciding and True in truths:  # the guard is false in scripted code, so it implies this
            truths = [truth for truth, value in zip(truths, test.values, strict=True) if not _is_not_scripting(value)]
        return None if None in truths else not deciding
    return None


def _is_not_scripting(test: ast.expr) -> bool:
    call = test.operand if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not) else None
    return isinstance(call, ast.Call) and last_name(call.func) == "is_scripting"


def mentions_guard(test: ast.expr) -> bool:
    """Whether a test already says what to do during export: by a guard, or by a call that is named like one."""
    return any(
        during_export(call) or any(word in (last_name(call.func) or "") for word in _GUARD_WORDS)
        for call in walk(test)
        if isinstance(call, ast.Call)
    )


def is_export_arm(guard: ast.expr, test: ast.expr) -> bool:
    """Whether `guard` is `exporting() and fixed`, with `fixed` taken from `test`."""
    if not (isinstance(guard, ast.BoolOp) and isinstance(guard.op, ast.And) and mentions_guard(guard.values[0])):
        return False
    fixed = getattr(guard.values[-1], "operand", guard.values[-1])
    return isinstance(guard.values[0], ast.Call) and any(same(fixed, part) for part in walk(test))
