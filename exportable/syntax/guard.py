"""The export guard: the tests by which code tells that it is being exported."""

import ast
import re

from exportable.syntax.nodes import last_name, parameters, same, walk, without_docstring

_GUARD = re.compile(r"_?(is_)?(in_)?(onnx_)?export(ing)?(_\d+)?")
_WRITTEN_GUARD = re.compile(r"_exporting(_\d+)?|is_in_onnx_export")
_TRACING = {"is_tracing", "_is_tracing", "_get_tracing_state"}
_GUARD_WORDS = ("exporting", "onnx_export", "is_tracing", "_may_hold")
_MAY_BE_DECIDED = {ast.Call, ast.Attribute, ast.Constant, ast.UnaryOp, ast.IfExp, ast.BoolOp}
_MODES: dict[str, set[str]] = {
    "eager": set(),
    "script": {"is_scripting"},
    "compile": {"is_compiling", "is_dynamo_compiling"},
    "TorchScript exporter": {"is_in_onnx_export", "is_tracing"},
    "dynamo exporter": {"is_in_onnx_export", "is_exporting", "is_compiling"},
}
"""Which of torch's tests are true in each way of running a model."""


def is_guard_name(name: str) -> bool:
    return name.strip("_") != "export" and _GUARD.fullmatch(name) is not None


def during_export(test: ast.expr, exporter: str | None = None) -> bool | None:
    """The truth of a condition while an export records it, or None if it depends on more."""
    if type(test) not in _MAY_BE_DECIDED:
        return None
    if isinstance(test, ast.Call):
        name = "" if test.args else last_name(test.func) or ""
        if name in _TRACING:
            return exporter != "dynamo"
        return is_guard_name(name) or None
    if isinstance(test, ast.Attribute):
        return False if test.attr == "training" else None
    if isinstance(test, ast.Constant):
        return bool(test.value)
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return None if (truth := during_export(test.operand, exporter)) is None else not truth
    if isinstance(test, ast.IfExp) and (truth := during_export(test.test, exporter)) is not None:
        arm = test.body if truth else test.orelse
        return None if isinstance(arm, ast.Constant) and arm.value is None else during_export(arm, exporter)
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


def implies_export(test: ast.expr) -> bool:
    """Whether a test is false outside export: one of the guards that fixes write, alone or joined by `and`."""
    if isinstance(test, ast.BoolOp):
        return isinstance(test.op, ast.And) and any(map(implies_export, test.values))
    return is_written_guard(test)


def is_written_guard(test: ast.expr) -> bool:
    """Whether this is a call of one of the guards that fixes write."""
    return isinstance(test, ast.Call) and _WRITTEN_GUARD.fullmatch(last_name(test.func) or "") is not None


def serves_any_export(guard: ast.AST) -> bool:
    """Whether a function that tests for export is true in `torch.export` too, and so in a strict capture."""
    return "compiler" in ast.unparse(guard)


def is_export_arm(guard: ast.expr, test: ast.expr) -> bool:
    """Whether `guard` is `exporting() and fixed`, with `fixed` taken from `test`."""
    if not (isinstance(guard, ast.BoolOp) and isinstance(guard.op, ast.And)):
        return False
    fixed = getattr(guard.values[-1], "operand", guard.values[-1])
    is_guarded = any(isinstance(part, ast.Call) and mentions_guard(part) for part in guard.values)
    return is_guarded and any(same(fixed, part) for part in walk(test))


def serves_as_guard(function: ast.AST) -> bool:
    """Whether a repository's own function is true on both exporters, false in plain calls, and safe to script."""
    if not isinstance(function, ast.FunctionDef) or parameters(function.args) or function.decorator_list:
        return False
    first, *_ = body = without_docstring(function) or [ast.Pass()]
    if not isinstance(first, ast.If) or "is_scripting" not in map(last_name, walk(first.test)):
        return False
    truths = [_returned(body, mode) for mode in _MODES.values()]
    return truths == [name.endswith("exporter") for name in _MODES]


def _returned(block: list[ast.stmt], mode: set[str]) -> bool | None:
    for index, statement in enumerate(block):
        if isinstance(statement, ast.Return) and statement.value:
            return _truth(statement.value, mode)
        if isinstance(statement, ast.If) and (truth := _truth(statement.test, mode)) is not None:
            return _returned((statement.body if truth else statement.orelse) + block[index + 1 :], mode)
        if not isinstance(statement, ast.Assign):
            break
    return None


def _truth(test: ast.expr, mode: set[str]) -> bool | None:
    """The truth of a test where the calls named in `mode` are true, and torch is new enough to have them all."""
    if isinstance(test, ast.Call) and (name := last_name(test.func)) in {"hasattr"}.union(*_MODES.values()):
        return name in {"hasattr", *mode}
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return None if (truth := _truth(test.operand, mode)) is None else not truth
    if isinstance(test, ast.BoolOp):
        truths = [_truth(value, mode) for value in test.values]
        return None if None in truths else (any if isinstance(test.op, ast.Or) else all)(truths)
    return bool(test.value) if isinstance(test, ast.Constant) else None
