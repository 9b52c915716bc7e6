"""Statements that can do nothing but raise: how to tell them, and who catches what they raise."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from exportable.facts.code import Code
from exportable.syntax.nodes import FUNCTIONS, last_name, walk

_CONDITION_FIRST = ("_assert", "_assert_async")
_COMPARING = ("assert_close", "assert_allclose", "assert_array_equal")
_CATCH_ALL = {"Exception", "BaseException"}
_MAX_CALLER_DEPTH = 4


def raises(block: list[ast.stmt]) -> bool:
    """Whatever comes before the `raise`, such as building the message, is lost with it."""
    last = block[-1]
    fails = isinstance(last, ast.Assert) and isinstance(last.test, ast.Constant) and not last.test.value
    if not (fails or isinstance(last, ast.Raise)):
        return False
    return not any(isinstance(node, (ast.Return, ast.Break, ast.Continue, ast.Yield)) for node in walk(*block))


def is_check(statement: ast.stmt, code: Code) -> bool:
    if isinstance(statement, ast.Assert):
        return True
    if isinstance(statement, ast.Expr) and isinstance(call := statement.value, ast.Call):
        return last_name(call.func) in (*_CONDITION_FIRST, *_COMPARING) and bool(code.qualified(call.func))
    if not isinstance(statement, ast.If):
        return False
    arms = [arm for arm in (statement.body, statement.orelse) if arm and not raises(arm)]
    only_checks = all(isinstance(inner, ast.Pass) or is_check(inner, code) for arm in arms for inner in arm)
    can_raise = only_checks and any(not isinstance(inner, ast.Pass) for inner in (*statement.body, *statement.orelse))
    return can_raise and code.during_export(statement.test) is None


def conditions(check: ast.stmt, code: Code) -> list[ast.expr]:
    """What a check evaluates when it passes, its own condition first."""
    if isinstance(check, ast.Assert):
        return [check.test]
    if isinstance(check, ast.Expr) and isinstance(check.value, ast.Call):
        return [*check.value.args, *(keyword.value for keyword in check.value.keywords)]
    if not isinstance(check, ast.If):
        return []
    arms = [arm for arm in (check.body, check.orelse) if arm and not raises(arm) and is_check(check, code)]
    return [check.test, *(condition for arm in arms for inner in arm for condition in conditions(inner, code))]


def atoms(condition: ast.expr) -> Iterator[ast.expr]:
    """The parts of a condition whose truth is taken."""
    if isinstance(condition, ast.BoolOp):
        for part in condition.values:
            yield from atoms(part)
    elif isinstance(condition, ast.UnaryOp) and isinstance(condition.op, ast.Not):
        yield from atoms(condition.operand)
    else:
        yield condition


def is_caught(check: ast.stmt, code: Code) -> bool:
    """Whether a handler here or in a caller goes on after this check fails."""
    errors = [node.exc for node in walk(check) if isinstance(node, ast.Raise) and node.exc]
    names = {last_name(getattr(error, "func", error)) for error in errors}
    return _caught(check, {"AssertionError", *_CATCH_ALL, *filter(None, names)}, code, 0)


def _caught(node: ast.AST, raised: set[str], code: Code, depth: int) -> bool:
    child = node
    for holder in code.ancestors(node):
        if child in _protected(holder, raised, code):
            return True
        if isinstance(holder, FUNCTIONS):
            if holder.name == "forward":
                return _layer_call_is_caught(raised, code)
            sites = code.call_sites(holder, catching=True) if depth < _MAX_CALLER_DEPTH else ()
            return any(_caught(call, raised, other, depth + 1) for other, call in sites)
        child = holder
    return False


def _layer_call_is_caught(raised: set[str], code: Code) -> bool:
    """A `forward` has no callers by name, so a `try` around any layer of the same file counts."""
    for name in code.names.summaries[code.path]["handlers"]:
        for node in (member for function in code.defined(name) for member in code.members(function)):
            if (body := _protected(node, raised, code)) and code.reached(node):
                calls = [call for call in walk(*body) if isinstance(call, ast.Call)]
                if any(code.value(call.func).built for call in calls):
                    return True
    return False


def _protected(node: ast.AST, raised: set[str], code: Code) -> Sequence[ast.AST]:
    """The parts of a `try` or `suppress` that may raise one of these errors without stopping the model."""
    if isinstance(node, ast.Try) and any(_handles(handler, raised) for handler in node.handlers):
        return node.body
    if isinstance(node, ast.With) and any("suppress" in code.text(item.context_expr) for item in node.items):
        return [*node.items, *node.body]
    return []


def _handles(handler: ast.ExceptHandler, raised: set[str]) -> bool:
    if isinstance(handler.body[-1], ast.Raise) and raises(handler.body):
        return False
    return handler.type is None or any(last_name(node) in raised for node in walk(handler.type))
