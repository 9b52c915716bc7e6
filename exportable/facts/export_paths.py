"""Where a node stands in code that already has one path for export and another for all other runs."""

import ast
from collections.abc import Iterator
from itertools import pairwise

from exportable.facts.code import Code
from exportable.syntax.guard import implies_export, mentions_guard
from exportable.syntax.liveness import live_arms, live_statements
from exportable.syntax.nodes import FUNCTIONS

SHARED_GUARD_MODULE = "_exportable_guard"
"""The module that holds the guard for the files of one package."""


def enclosing_guards(code: Code, node: ast.AST) -> Iterator[ast.expr]:
    """The tests around a node that keep it from running outside export."""
    for inner, outer in pairwise([node, *code.ancestors(node)]):
        if isinstance(outer, FUNCTIONS):
            return
        if isinstance(outer, (ast.If, ast.IfExp)) and implies_export(outer.test):
            is_first_arm = inner in outer.body if isinstance(outer, ast.If) else inner is outer.body
            if is_first_arm:
                yield outer.test


def is_exported(code: Code, statement: ast.stmt) -> bool:
    """Whether no export guard, of an earlier fix or of the author's, keeps the export from a statement."""
    chain = [node for node in (statement, *code.ancestors(statement)) if isinstance(node, ast.stmt)]
    for inner, outer in pairwise(chain):
        if inner not in live_statements([*code.before(inner), inner], code.exporter):
            return False
        if isinstance(outer, ast.If) and not any(inner in arm for arm in live_arms(outer, code.exporter)):
            return False
    return True


def is_kept_original(code: Code, node: ast.AST) -> bool:
    """Whether a node is the original that a fix left beside its replacement.

    Rules are shown it still where the guard has further conditions, as in `new if exporting and x.dim() == 2 else old`.
    """
    statement = code.statement(node)
    for inner, outer in pairwise([node, *code.ancestors(node)]):
        if isinstance(outer, ast.IfExp) and inner is outer.orelse and mentions_guard(outer.test):
            return True
        if inner is statement:
            if isinstance(outer, ast.If) and outer.orelse == [statement] and _is_guard_and_more(outer.test):
                return True
            break
    match code.before(statement)[-1:], statement:
        case [ast.If(test=test, body=[*_, ast.Return()])], ast.Return():
            return _is_guard_and_more(test)
    return False


def _is_guard_and_more(test: ast.expr) -> bool:
    parts = test.values if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And) else [test]
    return any(isinstance(part, ast.Call) and mentions_guard(part) for part in parts)


def is_beside_export_path(code: Code, node: ast.AST) -> bool:
    """Whether a test for export already chooses between a node and other code, whichever exporter it asks about."""
    earlier = [each for each in code.before(code.statement(node))[-1:] if isinstance(each, ast.If)]
    returning = [each for each in earlier if isinstance(each.body[-1], ast.Return)]
    forks = [each for each in code.ancestors(node) if isinstance(each, (ast.If, ast.IfExp))]
    return any(mentions_guard(fork.test) for fork in (*returning, *forks))
