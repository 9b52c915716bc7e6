"""Which code an export runs. Rules never see the rest, so a guarded fix is not found a second time."""

import ast
from collections.abc import Sequence

from exportable.syntax.guard import during_export
from exportable.syntax.nodes import leaves


def live_arms(branch: ast.If, exporter: str | None = None) -> list[list[ast.stmt]]:
    truth = during_export(branch.test, exporter)
    return [branch.body, branch.orelse] if truth is None else [branch.body if truth else branch.orelse]


def live_statements(block: Sequence[ast.stmt], exporter: str | None = None) -> Sequence[ast.stmt]:
    """The block, up to the statement by which an export leaves it."""
    for position, statement in enumerate(block, 1):
        if type(statement) is ast.If and leaves([statement], lambda branch: live_arms(branch, exporter)):
            return block[:position]
    return block


def live_parts(node: ast.If | ast.IfExp | ast.BoolOp, exporter: str | None = None) -> list[ast.AST]:
    """The children of a conditional that an export can evaluate."""
    if isinstance(node, ast.If):
        return [node.test, *(inner for arm in live_arms(node, exporter) for inner in live_statements(arm, exporter))]
    if isinstance(node, ast.IfExp):
        truth = during_export(node.test, exporter)
        return (
            [node.test, node.body, node.orelse] if truth is None else [node.test, node.body if truth else node.orelse]
        )
    parts: list[ast.AST] = []
    for value in node.values:
        parts.append(value)
        if during_export(value, exporter) is isinstance(node.op, ast.Or):
            break
    return parts
