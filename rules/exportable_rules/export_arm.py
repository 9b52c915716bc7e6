"""Fixes that give statements another form during export, and keep the original for all other runs."""

import ast
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise, takewhile
from typing import NamedTuple

from exportable.authoring import Before, Code, Edit, Fix, Hole, Replace, Template, assumed, safe
from exportable.syntax.guard import mentions_guard
from exportable.syntax.liveness import live_arms, live_statements
from exportable.syntax.nodes import contains, start

GUARD = Template("{exporting}()")
UNSCRIPTED_GUARD = Template("not {torch}.jit.is_scripting() and {exporting}()")
"""TorchScript compiles the arm under the plain guard, and not the one under this."""


class Rewrite(NamedTuple):
    """What takes a statement's place."""

    lines: Sequence[Hole]
    assumptions: tuple[str, ...] = ()
    scripts: bool = True


def block(lines: Sequence[Hole]) -> Template:
    holes = {f"line{number}": line for number, line in enumerate(lines)}
    return Template("\n".join(f"{{{name}}}" for name in holes), **holes)


def graded(title: str, assumptions: Sequence[str], *edits: Edit) -> Fix:
    return assumed(title, ", and ".join(dict.fromkeys(assumptions)), *edits) if assumptions else safe(title, *edits)


def is_exported(code: Code, statement: ast.stmt) -> bool:
    """Whether no export guard, of an earlier fix or of the author's, keeps the export from a statement."""
    chain = [node for node in (statement, *code.ancestors(statement)) if isinstance(node, ast.stmt)]
    for inner, outer in pairwise(chain):
        if inner not in live_statements([*code.before(inner), inner], code.exporter):
            return False
        if isinstance(outer, ast.If) and not any(inner in arm for arm in live_arms(outer, code.exporter)):
            return False
    return True


def is_export_only(code: Code, node: ast.AST) -> bool:
    return any(
        isinstance(branch, ast.If)
        and mentions_guard(branch.test)
        and code.during_export(branch.test)
        and any(contains(statement, node) for statement in branch.body)
        for branch in code.ancestors(node)
    )


def during_export(code: Code, statements: Sequence[ast.stmt], lines: Sequence[Hole], guard: Hole = GUARD) -> Edit:
    """Run `lines` in place of neighbouring statements."""
    new = block(lines)
    if guard is GUARD and is_export_only(code, statements[0]):
        return Replace(statements, "{new}", new=new)
    if isinstance(statements[-1], ast.Return):
        return Before(statements[0], "if {guard}:\n    {new}", guard=guard, new=new)
    return Replace(statements, "if {guard}:\n    {new}\nelse:\n    {old}", guard=guard, new=new, old=statements)


def runs(code: Code, statements: Iterable[ast.stmt]) -> list[list[ast.stmt]]:
    """Statements in source order, grouped where one follows straight on another."""
    found: list[list[ast.stmt]] = []
    for statement in sorted(statements, key=start):
        if found and code.before(statement)[-1:] == found[-1][-1:]:
            found[-1].append(statement)
        else:
            found.append([statement])
    return found


def with_neighbours(
    code: Code, rule: str, title: str, statement: ast.stmt, rewrite: Callable[[Code, ast.stmt], Rewrite | None]
) -> Fix | None:
    """The fix for a statement, under one guard with the statements around it that need one of the same grade."""
    own = rewrite(code, statement)
    if own is None or code.scripted(statement):
        return None

    def joins(other: ast.stmt) -> bool:
        found = rewrite(code, other)
        return bool(found and bool(found.assumptions) == bool(own.assumptions) and not code.silenced(rule, other))

    earlier = list(takewhile(joins, reversed(code.before(statement))))
    statements = [*reversed(earlier), statement, *takewhile(joins, code.after(statement))]
    rewrites = [found for each in statements if (found := rewrite(code, each))]
    guard = GUARD if all(each.scripts for each in rewrites) else UNSCRIPTED_GUARD
    edit = during_export(code, statements, [line for each in rewrites for line in each.lines], guard)
    return graded(title, [assumption for each in rewrites for assumption in each.assumptions], edit)
