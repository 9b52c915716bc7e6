"""Statements that can do nothing but raise, or print."""

import ast
from collections.abc import Iterator, Sequence

from exportable.facts.code import Code
from exportable.facts.exceptions import raises
from exportable.syntax.nodes import called, end, is_store, last_name, start, walk

_CONDITION_FIRST = ("_assert", "_assert_async")
_COMPARING = ("assert_close", "assert_allclose", "assert_array_equal")
_LOGGERS = {"print", "warn", "warning", "warning_once", "warn_once", "info", "debug", "error"}
_WRITERS = ("builtins.print", "warnings.warn", "logging.")


def looks_like_a_message(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and called(statement.value) in _LOGGERS


def is_message(statement: ast.stmt, code: Code) -> bool:
    """Whether the source proves a call of `print`, `warnings` or `logging`, with arguments that only read."""
    if not (looks_like_a_message(statement) and isinstance(call := getattr(statement, "value", None), ast.Call)):
        return False
    writer = call.func
    if isinstance(writer, ast.Attribute) and isinstance(writer.value, ast.Name):
        writer = getattr(code.module_constant(writer.value), "func", writer)
    return (code.qualified(writer) or "").startswith(_WRITERS) and all(map(code.is_pure, (*call.args, *call.keywords)))


def feeds_only(statement: ast.stmt, readers: Sequence[ast.stmt], code: Code) -> bool:
    """Whether a statement does no more than set local names that only these neighbouring statements read."""
    if not isinstance(statement, ast.Assign) or not code.is_pure(statement.value):
        return False
    function = code.function(statement)
    first, last = start(readers[0]), end(readers[-1])
    for target in walk(*statement.targets):
        if isinstance(target, ast.Name):
            if (
                not function
                or target.id in code.scope(function).shared
                or not all(first <= start(use) <= last for use in code.uses(target))
            ):
                return False
        elif is_store(target) and not isinstance(target, (ast.Tuple, ast.List)):
            return False
    return True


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
