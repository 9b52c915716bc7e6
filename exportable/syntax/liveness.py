"""Which code an export runs. Rules never see the rest, so a guarded fix is not found a second time."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence

from exportable.syntax.nodes import last_name

_GUARD = re.compile(r"_?(is_)?(in_)?(onnx_)?export(ing)?(_\d+)?")
_TRACING = {"is_tracing", "_is_tracing", "_get_tracing_state"}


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


def live_arms(branch: ast.If, exporter: str | None = None) -> list[list[ast.stmt]]:
    truth = during_export(branch.test, exporter)
    return [branch.body, branch.orelse] if truth is None else [branch.body if truth else branch.orelse]


def live_statements(block: Sequence[ast.stmt], exporter: str | None = None) -> Sequence[ast.stmt]:
    """The block, up to the statement by which an export leaves it."""
    for position, statement in enumerate(block, 1):
        if type(statement) is ast.If and _leaves(statement, exporter):
            return block[:position]
    return block


def _leaves(statement: ast.stmt, exporter: str | None) -> bool:
    if isinstance(statement, ast.If):
        return all(any(_leaves(inner, exporter) for inner in arm) for arm in live_arms(statement, exporter))
    return isinstance(statement, (ast.Return, ast.Raise, ast.Continue, ast.Break))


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
