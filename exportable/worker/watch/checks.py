"""Tells the tests that only check or report from those that pick what the model computes."""

from __future__ import annotations

import ast
import functools
import re

from ..protocol.verdicts import Line
from ..system import overlay

_ASSERTS = re.compile(r"_?assert\w*|_check")
_REPORTS = re.compile(r"print|warn|warning|warn_once|warning_once|debug|info")
_BRANCHING = (ast.IfExp, ast.GeneratorExp, ast.ListComp)


def is_check(line: Line) -> bool:
    """Whether the line's test, where it goes the other way, only raises or prints."""
    return line[1] in _checks(line[0])


def must_hold(line: Line) -> bool:
    """Whether the model raises as soon as any one truth value on the line changes."""
    return _checks(line[0]).get(line[1], False)


@functools.lru_cache(maxsize=None)
def _checks(path: str) -> dict[int, bool]:
    try:
        tree = ast.parse(overlay.source_of(path))
    except (OSError, SyntaxError, ValueError):
        return {}
    found: dict[int, bool] = {}
    for node in ast.walk(tree):
        for block in (getattr(node, name, None) for name in ("body", "orelse", "finalbody")):
            for statement, following in zip(block, [*block[1:], None]) if isinstance(block, list) else ():
                if (is_strict := _kind(statement, following)) is not None:
                    header = statement.test if isinstance(statement, ast.If) else statement
                    found.update(dict.fromkeys(range(statement.lineno, (header.end_lineno or 0) + 1), is_strict))
    return found


def _kind(statement: ast.stmt, following: ast.stmt | None) -> bool | None:
    """Whether each truth value of a check must hold for it to pass. None for a statement that is no check."""
    if isinstance(statement, ast.Assert):
        return _needs_all(statement.test, True)
    if _calls(statement, _ASSERTS) or _calls(statement, _REPORTS):
        return False
    if not isinstance(statement, ast.If):
        return None
    if _raises(statement.body):
        return _needs_all(statement.test, False)
    returns = isinstance(statement.body[-1], ast.Return) and not statement.orelse
    if _raises(statement.orelse) or (returns and isinstance(following, ast.Raise)):
        return _needs_all(statement.test, True)
    return False if _computes_nothing(statement) else None


def _computes_nothing(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.If):
        return all(_raises(arm) or all(map(_computes_nothing, arm)) for arm in (statement.body, statement.orelse))
    return isinstance(statement, (ast.Pass, ast.Assert)) or _calls(statement, _ASSERTS) or _calls(statement, _REPORTS)


def _raises(block: list[ast.stmt]) -> bool:
    if not block or any(
        isinstance(node, (ast.Return, ast.Continue, ast.Break)) for one in block for node in ast.walk(one)
    ):
        return False
    last = block[-1]
    return isinstance(last, ast.Raise) or (isinstance(last, ast.Assert) and not getattr(last.test, "value", True))


def _calls(statement: ast.stmt, names: re.Pattern[str]) -> bool:
    call = statement.value if isinstance(statement, ast.Expr) else None
    function = call.func if isinstance(call, ast.Call) else None
    return bool(names.fullmatch(getattr(function, "attr", None) or getattr(function, "id", "")))


def _needs_all(test: ast.expr, wanted: bool) -> bool:
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return _needs_all(test.operand, not wanted)
    if isinstance(test, ast.BoolOp):
        return isinstance(test.op, ast.And) == wanted and all(_needs_all(value, wanted) for value in test.values)
    is_chain = isinstance(test, ast.Compare) and len(test.ops) > 1
    return (wanted or not is_chain) and not any(isinstance(node, _BRANCHING) for node in ast.walk(test))
