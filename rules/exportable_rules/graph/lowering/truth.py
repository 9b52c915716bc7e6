"""Spells a test without `and`, `or` and `not`, which would ask Python for a value that only the graph has.

mask is not None and not mask.any()    ->    mask is not None and ~mask.any()
0 < n < 8                              ->    _tensors(0 < n) & _tensors(n < 8)
"""

from __future__ import annotations

import ast
from functools import reduce

from exportable.syntax.nodes import called
from exportable_rules.graph.lowering.draft import Draft, expression_of, standing_for
from exportable_rules.graph.lowering.numbers import tensor_behind

_ORDERINGS = (ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE)


def is_open(draft: Draft, test: ast.expr) -> bool:
    """Whether a test may come out either way in the graph."""
    return draft.reads_unknown(test) or bool(draft.dependence(test))


def in_graph(draft: Draft, test: ast.expr, wanted: bool = True, as_tensor: bool = False) -> ast.expr:
    """One truth value: whether the test comes out as wanted. It is a plain one where settings alone decide it."""
    match test:
        case ast.UnaryOp(ast.Not(), operand):
            return in_graph(draft, operand, not wanted, as_tensor)
        case ast.BoolOp(operator, operands):
            return _joined(draft, operands, isinstance(operator, ast.And) == wanted, wanted)
        case ast.Compare(left, operators, others) if len(others) > 1:
            pairs = zip([left, *others], operators, others, strict=False)
            links: list[ast.expr] = [standing_for(ast.Compare(a, [op], [b]), test) for a, op, b in pairs]
            return _joined(draft, links, wanted, wanted)
    value, is_tensor = _single(draft, test)
    if not is_tensor and (as_tensor or not wanted):
        value = expression_of("{tensors}({x})", x=value)
    return value if wanted else expression_of("~{x}", x=value)


def _joined(draft: Draft, operands: list[ast.expr], needs_all: bool, wanted: bool) -> ast.expr:
    """Settings come first and keep Python's operator, since one of them may say whether the others can be read."""
    varying = [each for each in operands if is_open(draft, each)]
    settings = [each if wanted else expression_of("not {x}", x=each) for each in operands if each not in varying]
    parts = [in_graph(draft, each, wanted, as_tensor=True) for each in varying]
    if parts:
        settings.append(reduce(lambda a, b: expression_of("{a} & {b}" if needs_all else "{a} | {b}", a=a, b=b), parts))
    return ast.BoolOp(ast.And() if needs_all else ast.Or(), settings) if settings[1:] else settings[0]


def _single(draft: Draft, test: ast.expr) -> tuple[ast.expr, bool]:
    """A test that has no logic in it, and whether it is sure to be a tensor."""
    match test:
        case ast.Constant(value):
            return expression_of(str(bool(value))), False
        case ast.Name(name) if name in draft.lists:
            return expression_of("{x} is not None and {x}.shape[0] > 0", x=test), False
        case ast.Compare(left, [operator], [right]):
            if not isinstance(operator, _ORDERINGS):
                raise draft.obstacle(test)
            if (draft.types(left) | draft.types(right)) & {"shape", "sequence"}:
                return _shapes_compared(draft, test, left, right), True
            tensors = [tensor_behind(draft, side) for side in (left, right)]
            new = ast.Compare(tensors[0] or left, [operator], [tensors[1] or right])
            return (_one_value(draft, new, tensors), True) if any(tensors) else (new, False)
        case ast.Call(ast.Attribute(owner, "equal" | "allclose" as name), arguments, options):
            both = [owner, *arguments] if draft.is_tensor(owner) else arguments
            compare = expression_of("{torch}.eq" if name == "equal" else "{torch}.isclose")
            return expression_of("{x}.all()", x=ast.Call(compare, both, options)), True
    if called(test) in ("any", "all") and not getattr(test, "args", None):
        return test, True
    if tensor := tensor_behind(draft, test):
        return expression_of("{x}.bool().all()", x=tensor), True
    if draft.types(test) - {"bool", "int", "float", "tensor"}:
        raise draft.obstacle(test)
    return (test if draft.types(test) <= {"bool"} else expression_of("{x} != 0", x=test)), False


def _one_value(draft: Draft, comparison: ast.expr, tensors: list[ast.expr | None]) -> ast.expr:
    """Python takes any tensor of one element for a truth value, and a graph only one without axes."""
    is_scalar = all(draft.rank(tensor) == 0 for tensor in tensors if tensor)
    return comparison if is_scalar else expression_of("{x}.all()", x=comparison)


def _shapes_compared(draft: Draft, test: ast.Compare, left: ast.expr, right: ast.expr) -> ast.expr:
    if not isinstance(test.ops[0], (ast.Eq, ast.NotEq)):
        raise draft.obstacle(test)
    same = expression_of("{torch}.stack({tensors}([a == b for a, b in zip({x}, {y})])).all()", x=left, y=right)
    return same if isinstance(test.ops[0], ast.Eq) else expression_of("~{x}", x=same)
