"""The value of a binary operation."""

import ast
import operator
from collections.abc import Callable

from exportable.facts.inference import shapes
from exportable.facts.values import Kind, Value, derived, join, replace, sequence, sequence_of

_FOLDED: dict[type, Callable[[int, int], int]] = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul}
SEQUENCES = (Kind.SHAPE, Kind.SEQUENCE)


def arithmetic(op: ast.operator, left: Value, right: Value) -> Value:
    operands = (left, right)
    if left.is_tensor or right.is_tensor:
        if isinstance(op, ast.MatMult):
            return shapes.product(left, right)
        result = shapes.broadcast(operands)
        return replace(result, floating=True) if isinstance(op, ast.Div) else result
    if Kind.ARRAY in (left.kind, right.kind):
        return derived(Kind.ARRAY, operands)
    if left.kind in SEQUENCES or right.kind in SEQUENCES:
        if isinstance(op, ast.Add) and left.items is not None and right.items is not None:
            return sequence(left.items + right.items)
        return sequence_of(join(v.item() for v in operands if v.kind in SEQUENCES), left.proven and right.proven)
    if type(left.constant) is int and type(right.constant) is int and type(op) in _FOLDED:
        return Value(Kind.INT, True, constant=_FOLDED[type(op)](left.constant, right.constant))
    numbers = [value for value in operands if value.is_number or value.kind is Kind.BOOL]
    if len(numbers) < 2:
        # An unknown times a size is a tensor as often as a number, but one added to a size or dividing it is not.
        scaled = isinstance(op, ast.Mult) or (isinstance(op, ast.Div) and not left.is_number)
        if scaled or not any(value.sized for value in numbers) or Kind.OTHER in (left.kind, right.kind):
            return derived(Kind.UNKNOWN, operands)
    proven = len(numbers) == 2 and left.proven and right.proven
    if isinstance(op, ast.Div) or Kind.FLOAT in (left.kind, right.kind):
        return derived(Kind.FLOAT, operands, proven)
    whole = all(value.kind in (Kind.INT, Kind.BOOL) for value in numbers) and not isinstance(op, ast.Pow)
    return derived(Kind.INT if whole else Kind.NUMBER, operands, proven)
