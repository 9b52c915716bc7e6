"""Edits to a call that several families make."""

from __future__ import annotations

import ast

from exportable.authoring import Code, Edit, Edited, Hole, Replace, Template
from exportable.facts.effects import can_hoist
from exportable.syntax.guard import mentions_guard

UNCOMPILED_GUARD = Template("not {torch}.jit.is_scripting() and {exporting}()")
"""TorchScript chooses the other arm while it compiles. So this one may pass a layer, and that one change a type."""
TRACING_GUARD = Template("not {torch}.jit.is_scripting() and {torch}.jit.is_tracing()")
"""The same, for a fault of the TorchScript exporter alone."""


def with_keywords(call: ast.Call, **values: Hole) -> Replace:
    """Add keywords after the last argument, of which there must be one."""
    last = max([*call.args, *(keyword.value for keyword in call.keywords)], key=lambda a: (a.lineno, a.col_offset))
    return Replace(last, "{last}" + "".join(f", {name}={{{name}}}" for name in values), last=last, **values)


def forked(code: Code, call: ast.Call, instead: Template, guard: Template, first: Hole = "") -> Edit | None:
    """`instead` takes the place of a call where `guard` holds. `first` has statements that must run before it."""
    statement = code.statement(call)
    if not (isinstance(statement, (ast.Assign, ast.Return, ast.Expr)) and can_hoist(code, call)):
        return None if first else Replace(call, "{new} if {guard} else {call}", new=instead, guard=guard, call=call)
    otherwise = "{old}" if isinstance(statement, ast.Return) else "else:\n    {old}"
    new = Edited(statement, Replace(call, instead.text, **instead.holes))
    text = "if {guard}:\n" + "    {first}\n" * bool(first) + "    {new}\n" + otherwise
    return Replace(statement, text, guard=guard, first=first, new=new, old=statement)


def is_beside_export_path(code: Code, node: ast.AST) -> bool:
    """Whether a test for export already chooses between a node and other code, whichever exporter it asks about."""
    earlier = [each for each in code.before(code.statement(node))[-1:] if isinstance(each, ast.If)]
    returning = [each for each in earlier if isinstance(each.body[-1], ast.Return)]
    forks = [each for each in code.ancestors(node) if isinstance(each, (ast.If, ast.IfExp))]
    return any(mentions_guard(fork.test) for fork in (*returning, *forks))
