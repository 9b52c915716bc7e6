"""Asserts on a tensor's values or sizes are skipped during export."""

import ast
from itertools import takewhile

from exportable.authoring import Code, Edit, Harm, Replace, Report, Reports, Rule, assumed, delete, outside_export, safe
from exportable.facts.checks import atoms, conditions, is_check
from exportable.facts.dependence import Dependence, check_dependence, tests_a_type
from exportable.facts.effects import has_effects
from exportable.facts.exceptions import is_caught, raises

rule = Rule("data-assert", Harm.FAILS)


@rule.on(ast.Assert, ast.If, ast.Expr)
def check(statement: ast.stmt, code: Code) -> Reports:
    if not (reads := _reads(statement, code)) or code.scripted(statement):
        return
    if obstacle := _obstacle(statement, code):
        yield Report(statement, _message(reads), advice=obstacle, hint=True)
        return
    group = _neighbours(statement, code)
    if not group:
        return
    reads = max(_reads(each, code) for each in group)
    title, edits = _edits(group, code)
    if all(code.is_pure(condition) for each in group for condition in conditions(each, code)):
        fix = safe(title, *edits)
    else:
        fix = assumed(title, "the calls in its condition change nothing that the model uses", *edits)
    yield Report(statement, _message(reads), fix, harm=Harm.FAILS if reads is Dependence.VALUE else Harm.NOT_PORTABLE)


def _message(reads: Dependence) -> str:
    what = "values" if reads is Dependence.VALUE else "sizes"
    return f"This check reads a tensor's {what}, which an export cannot record"


def _neighbours(statement: ast.stmt, code: Code) -> list[ast.stmt]:
    """The checks that share this one's guard; none if an earlier one reports them. Other checks may sit between."""

    def joins(other: ast.stmt) -> bool:
        if not is_check(other, code) or _narrows_a_type(other) or code.silenced(rule.name, other):
            return False
        return all(map(code.is_pure, conditions(other, code))) and not _obstacle(other, code)

    if code.settings.asserts == "delete" or not joins(statement):
        return [statement]
    if any(_reads(other, code) for other in takewhile(joins, reversed(code.before(statement)))):
        return []
    group = [statement, *takewhile(joins, code.after(statement))]
    while not _reads(group[-1], code):
        group.pop()
    return group


def _edits(group: list[ast.stmt], code: Code) -> tuple[str, list[Edit]]:
    first, skip = group[0], "Skip the check during export"
    if isinstance(first, (ast.Assert, ast.If)) and _narrows_a_type(first):
        template = "{exporting}() or {part}" if isinstance(first, ast.Assert) else "not {exporting}() and {part}"
        parts = first.test.values if isinstance(first.test, ast.BoolOp) else []
        return skip, [Replace(part, template, part=part) for part in parts if check_dependence(code, part)]
    if code.settings.asserts == "delete" and is_check(first, code):
        return "Delete the check", [delete(first)]
    if len(group) == 1 and isinstance(first, ast.If) and raises(first.body):
        return skip, [Replace(first.test, "not {exporting}() and {test}", test=first.test)]
    return skip, [outside_export(group)]


def _narrows_a_type(check: ast.stmt) -> bool:
    """After `assert x is not None and ...` TorchScript knows that `x` is a tensor. Under a guard it would forget."""
    if not isinstance(check, (ast.Assert, ast.If)) or (isinstance(check, ast.If) and not raises(check.body)):
        return False
    joined_by = ast.And if isinstance(check, ast.Assert) else ast.Or
    if isinstance(check.test, ast.BoolOp) and not isinstance(check.test.op, joined_by):
        return False
    return any(tests_a_type(atom) for atom in atoms(check.test))


def _reads(statement: ast.stmt, code: Code) -> Dependence:
    """What a check's own condition depends on."""
    if not (is_check(statement, code) or (isinstance(statement, ast.If) and raises(statement.body))):
        return Dependence.NONE
    if not code.may_run(statement):
        return Dependence.NONE
    holder = code.parent(statement)
    while isinstance(holder, ast.If) and is_check(holder, code):
        if not raises(holder.body) and _reads(holder, code):
            return Dependence.NONE
        holder = code.parent(holder)
    own = conditions(statement, code)[: 2 if isinstance(statement, ast.Expr) else 1]
    return max((check_dependence(code, condition) for condition in own), default=Dependence.NONE)


def _obstacle(check: ast.stmt, code: Code) -> str | None:
    """Why skipping a check could change the graph."""
    if has_effects(*conditions(check, code)):
        return "Its condition also assigns. Move that to a statement of its own."
    if is_caught(check, code):
        return "A handler catches it, so it steers the model. Write it as the branch that it is."
    return None
