"""Asserts on a tensor's values or sizes are skipped during export."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import takewhile

from exportable.edits import Replace, delete, outside_export
from exportable.facts.code import Code
from exportable.facts.values import Kind
from exportable.finding import Fix
from exportable.rule import Harm, Report, Rule, assumed, safe
from exportable.syntax import FUNCTIONS, children, last_name, walk

rule = Rule("data-assert", Harm.FAILS)

_ASSERTING_CALLS = ("_assert", "_assert_async", "assert_close", "assert_allclose", "assert_array_equal")
_CATCH_ALL = {"Exception", "BaseException"}


@rule.on(ast.Assert, ast.If, ast.Expr)
def check(statement: ast.stmt, code: Code) -> Iterator[Report]:
    reads = _reads(statement, code)
    if not reads or code.scripted(statement):
        return
    message = f"This check reads a tensor's {reads}, which an export cannot record"
    if obstacle := _obstacle(statement, code):
        yield Report(statement, message, advice=obstacle, hint=True)
        return

    def joins(other: ast.stmt) -> bool:
        return _is_check(other, code) and not _obstacle(other, code) and not code.silenced(rule.name, other)

    def needs_guard(other: ast.stmt) -> bool:
        return bool(_reads(other, code))

    # Neighbours share one guard, which the first of them reports. A check of something else may sit between two.
    earlier = takewhile(joins, reversed(code.before(statement)))
    if code.settings.asserts == "guard" and _is_check(statement, code) and any(map(needs_guard, earlier)):
        return
    group = [statement, *takewhile(joins, code.after(statement) if _is_check(statement, code) else ())]
    while not needs_guard(group[-1]):
        group.pop()
    on_values = any(_reads(each, code) == "values" for each in group)
    if len(group) > 1 and code.settings.asserts == "guard":
        message = f"These checks read a tensor's {'values' if on_values else 'sizes'}, which an export cannot record"
    yield Report(statement, message, _fix(group, code), harm=Harm.FAILS if on_values else Harm.NOT_PORTABLE)


def _fix(group: list[ast.stmt], code: Code) -> Fix:
    statement = group[0]
    if code.settings.asserts == "delete":
        title, edit = "Delete the check", delete(statement)
    else:
        title, edit = "Skip the check during export", outside_export(group)
    if isinstance(statement, ast.If) and _has_other_arm(statement, code):
        title = "Skip the check during export"
        edit = Replace(statement.test, "not {exporting}() and {test}", test=statement.test)
    if not all(code.is_pure(test) for each in group for test in _tests(each, code)):
        return assumed(title, "the calls in its condition change nothing that the model uses", edit)
    return safe(title, edit)


def _has_other_arm(branch: ast.If, code: Code) -> bool:
    return bool(branch.orelse) and not _is_check(branch, code)


def _raises(block: list[ast.stmt]) -> bool:
    """Whatever comes before the `raise`, such as building the message, is lost with it."""
    jumps = any(isinstance(node, (ast.Return, ast.Break, ast.Continue)) for node in walk(*block))
    last = block[-1]
    fails = isinstance(last, ast.Assert) and isinstance(last.test, ast.Constant) and not last.test.value
    return not jumps and (fails or isinstance(last, ast.Raise))


def _is_check(statement: ast.stmt, code: Code) -> bool:
    """Whether all that a statement can do is raise."""
    if isinstance(statement, ast.Assert):
        return True
    if isinstance(statement, ast.Expr):
        call = statement.value
        return (
            isinstance(call, ast.Call) and last_name(call.func) in _ASSERTING_CALLS and bool(code.qualified(call.func))
        )
    if not isinstance(statement, ast.If) or code.during_export(statement.test) is not None:
        return False
    arms = (statement.body, statement.orelse)
    return all(not arm or _raises(arm) or all(_is_check(inner, code) for inner in arm) for arm in arms)


def _tests(statement: ast.stmt, code: Code) -> list[ast.expr]:
    if isinstance(statement, ast.Assert):
        return [statement.test]
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
        return statement.value.args[: 1 if last_name(statement.value.func) in _ASSERTING_CALLS[:2] else 2]
    if not isinstance(statement, ast.If):
        return []
    inner = [each for arm in (statement.body, statement.orelse) if arm and not _raises(arm) for each in arm]
    return [statement.test, *(test for each in inner if _is_check(each, code) for test in _tests(each, code))]


def _reads(statement: ast.stmt, code: Code) -> str | None:
    """`values` or `sizes`, for a check whose own condition reads those."""
    if isinstance(statement, ast.If):
        if (
            not (_raises(statement.body) or _is_check(statement, code))
            or code.during_export(statement.test) is not None
        ):
            return None
    elif not _is_check(statement, code):
        return None
    if _inside_reported_check(statement, code) or (code.watched and not code.ran(statement)):
        return None
    tests = _tests(statement, code)
    found = {
        _dependence(part, code)
        for test in (tests[:1] if isinstance(statement, ast.If) else tests)
        for part in _atoms(test)
    }
    return "values" if "values" in found else "sizes" if "sizes" in found else None


def _inside_reported_check(statement: ast.stmt, code: Code) -> bool:
    parent = code.parent(statement)
    return (
        isinstance(parent, ast.If)
        and _is_check(parent, code)
        and (bool(_reads(parent, code)) or _inside_reported_check(parent, code))
    )


def _atoms(test: ast.expr) -> Iterator[ast.expr]:
    """The parts of a condition whose truth is taken."""
    if isinstance(test, ast.BoolOp) or (isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not)):
        for part in children(test):
            if isinstance(part, ast.expr):
                yield from _atoms(part)
    else:
        yield test


def _dependence(test: ast.expr, code: Code) -> str | None:
    if code.during_export(test) is not None:
        return None
    value = code.value(test)
    if value.is_tensor or value.valued:
        return "values"
    if value.sized:
        return "sizes"
    # A check that always passed looks constant to a run, but what it compares does not.
    operands = [test.left, *test.comparators] if isinstance(test, ast.Compare) else []
    by_identity = isinstance(test, ast.Compare) and isinstance(test.ops[0], (ast.Is, ast.IsNot))
    if not by_identity and any(code.value(operand).sized for operand in operands):
        return "sizes"
    if code.watched and code.blamed(test) and value.kind is Kind.BOOL:
        return "values"
    return None


def _obstacle(statement: ast.stmt, code: Code) -> str | None:
    """Why skipping a check could change the graph."""
    for test in _tests(statement, code):
        for node in walk(test):
            in_place = isinstance(node, ast.Call) and (last_name(node.func) or "").rstrip("_") + "_" == last_name(
                node.func
            )
            if isinstance(node, ast.NamedExpr) or in_place:
                return "Its condition also assigns. Move that to a statement of its own."
    raised = {"AssertionError"} if not isinstance(statement, ast.If) else _raised(statement)
    if _caught(statement, raised, code):
        return "A handler catches it, so it steers the model. Write it as the branch that it is."
    return None


def _raised(branch: ast.If) -> set[str]:
    errors = [node.exc for node in walk(branch) if isinstance(node, ast.Raise) and node.exc]
    return {"AssertionError", *(last_name(getattr(error, "func", error)) or "" for error in errors)}


def _caught(node: ast.AST, raised: set[str], code: Code, depth: int = 0) -> bool:
    child = node
    for holder in code.ancestors(node):
        if isinstance(holder, ast.Try) and child in holder.body and any(_handles(h, raised) for h in holder.handlers):
            return True
        if isinstance(holder, ast.With) and "suppress" in code.text(holder.items[0].context_expr):
            return True
        if isinstance(holder, FUNCTIONS):
            if depth > 3 or not code.session.may_be_caught(code.symbol(holder)):
                return False
            return any(_caught(call, raised, other, depth + 1) for other, call in code.call_sites(holder))
        child = holder
    return False


def _handles(handler: ast.ExceptHandler, raised: set[str]) -> bool:
    if isinstance(handler.body[-1], ast.Raise):
        return False
    return handler.type is None or any(last_name(node) in raised | _CATCH_ALL for node in walk(handler.type))
