"""Recognises a test for an empty tensor or an empty selection."""

import ast
from typing import NamedTuple

from exportable.facts.branches.fork import Fork
from exportable.facts.branches.speculation import is_selection
from exportable.facts.code import Code
from exportable.syntax.nodes import integer, last_name, same, walk

_WHEN_FILLED = {(ast.Gt, 0): True, (ast.NotEq, 0): True, (ast.GtE, 1): True}
_WHEN_FILLED |= {(ast.Eq, 0): False, (ast.LtE, 0): False, (ast.Lt, 1): False}


class Emptiness(NamedTuple):
    truth: bool
    """The outcome when there is something to work on."""
    selected: bool
    """The source shows that values decide it, and not merely the size of an input."""


def emptiness(fork: Fork) -> Emptiness | None:
    for truth in (True, False):
        counts = [_count(fork.code, operand) for operand in fork.split(truth).varying]
        if not counts or not all(count and count[1] is truth for count in counts):
            continue
        tensors = [_counted(fork, truth, count[0]) for count in counts if count]
        if None not in tensors:
            return Emptiness(truth, any(tensors))
    return None


def _count(code: Code, test: ast.expr) -> tuple[ast.expr, bool] | None:
    """The number that is compared with 0, and the test's outcome where it is more."""
    match code.origin(test):
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            return (found := _count(code, operand)) and (found[0], not found[1])
        case ast.Compare(left=left, ops=[operator], comparators=[right]):
            filled = _WHEN_FILLED.get((type(operator), integer(right)))  # type: ignore[arg-type]
            return None if filled is None else (left, filled)
    return test, True


def _counted(fork: Fork, truth: bool, count: ast.expr) -> bool | None:
    """None unless this counts a tensor's rows, or a mask that the arm indexes with; else whether it is a selection."""
    code = fork.code
    origin = code.origin(count)
    while isinstance(origin, ast.Call) and last_name(origin.func) in ("item", "int", "bool"):
        origin = code.origin(origin.args[0] if origin.args else getattr(origin.func, "value", count))
    if isinstance(origin, ast.Call):
        name, operand = last_name(origin.func), code.operand(origin)
        if operand is not None and name in ("any", "sum", "count_nonzero"):
            return True if _indexes_with(code, fork.arm(truth), operand) else None
        if operand is not None and name in ("numel", "nelement", "len"):
            return is_selection(code, operand)
    if not (fork.reader.term(count).operands("dimension") or code.value(count).size_of):
        return None
    return is_selection(code, count)


def _indexes_with(code: Code, block: list[ast.stmt], mask: ast.expr) -> bool:
    indices: list[ast.AST] = []
    for part in walk(*block):
        if isinstance(part, ast.Subscript):
            indices.append(part.slice)
        elif isinstance(part, ast.Call) and last_name(part.func) in ("nonzero", "masked_select", "where"):
            indices += [part] if len(part.args) < 3 else []
    return any(same(part, mask) for part in walk(*indices))
