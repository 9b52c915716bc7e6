"""What a test depends on: nothing that changes with the input, a size, or a tensor's values."""

from __future__ import annotations

import ast
from enum import IntEnum

from exportable.facts.code import Code
from exportable.facts.values import Kind
from exportable.syntax.nodes import contains, last_name, walk

from ._reader import ARITHMETIC

_ABOUT_TYPES = {"isinstance", "hasattr", "callable", "exists", "is_tensor", "is_floating_point", "is_complex", "dim"}
REDUCTIONS = {*"any all max min amax amin sum mean std var norm median count_nonzero".split()}
_READS_VALUES = {*REDUCTIONS, "item", "equal", "allclose", "isnan", "isinf", "isfinite"}


class Dependence(IntEnum):
    NONE = 0
    SIZE = 1
    VALUE = 2


def dependence(code: Code, node: ast.expr, depth: int = 0) -> Dependence:
    if depth > 8 or isinstance(node, ast.Constant) or _is_about_types(node) or _is_counter(code, node):
        return Dependence.NONE
    parts = _parts(code, node)
    inherited = max((dependence(code, part, depth + isinstance(node, ast.Name)) for part in parts), default=None)
    if inherited or isinstance(node, (ast.BoolOp, ast.UnaryOp, ast.Compare, ast.BinOp)):
        return inherited or Dependence.NONE
    value = code.value(node)
    if value.is_tensor:
        return Dependence.VALUE if not value.weight and (value.seen or _reads_values(code, node)) else Dependence.NONE
    if value.valued or (isinstance(node, ast.Call) and last_name(node.func) in ("item", "equal", "allclose")):
        return Dependence.VALUE if value.seen or _reads_values(code, node) else Dependence.NONE
    if value.seen and value.kind in (Kind.OTHER, Kind.OBJECT, Kind.LAYER, Kind.NONE, Kind.ARRAY):
        return Dependence.NONE
    return Dependence.SIZE if (value.dynamic if value.seen else value.sized) else Dependence.NONE


def _is_counter(code: Code, node: ast.expr) -> bool:
    """A loop's counter is a plain number during export, even where the loop's length is not."""
    loop = code.definition(node)
    callee = getattr(loop.value, "func", None) if loop and loop.kind == "loop" else None
    return callee is not None and code.qualified(callee) == "builtins.range"


def _is_about_types(node: ast.expr) -> bool:
    if isinstance(node, ast.Compare):
        words = any(isinstance(getattr(side, "value", None), str) for side in (node.left, *node.comparators))
        return words or all(isinstance(operator, (ast.Is, ast.IsNot)) for operator in node.ops)
    return isinstance(node, ast.Call) and last_name(node.func) in _ABOUT_TYPES


def _parts(code: Code, node: ast.expr) -> list[ast.expr]:
    """What a Python number or truth value is worked out from."""
    match node:
        case ast.BoolOp(values=parts) | ast.Tuple(elts=parts) | ast.List(elts=parts):
            return parts
        case ast.UnaryOp(operand=operand):
            return [operand]
        case ast.BinOp(left=left, right=right):
            return [left, right]
        case ast.Compare(left=left, comparators=others):
            return [left, *others]
        case ast.Call(func=ast.Attribute(value=owner, attr="is_integer")):
            return [owner]
        case ast.Call(func=callee, args=arguments) if last_name(callee) in ARITHMETIC:
            return arguments if (code.qualified(callee) or "").partition(".")[0] != "torch" else []
        case ast.Name() if not code.value(node).is_tensor:
            assigned = [definition.expression for definition in code.definitions(node) if definition.expression]
            return [*assigned, *_deciding_tests(code, node, assigned)]
    return []


def _deciding_tests(code: Code, name: ast.Name, assigned: list[ast.expr]) -> list[ast.expr]:
    """A flag depends on the test under which it is set."""
    holders = [code.parent(code.statement(value)) for value in assigned if isinstance(value, ast.Constant)]
    return [holder.test for holder in holders if isinstance(holder, ast.If) and not contains(holder, name)]


def _reads_values(code: Code, node: ast.expr) -> bool:
    """Without a run, a name that is only guessed to be a tensor is not enough."""
    if isinstance(node, ast.Name) and (origin := code.origin(node)) is not node:
        node = origin
    calls = [part for part in walk(node) if isinstance(part, ast.Call) and isinstance(part.func, ast.Attribute)]
    return any(last_name(call.func) in _READS_VALUES for call in calls)


def mentions_guard(test: ast.expr) -> bool:
    """Whether a test already says what to do during export."""
    names = (last_name(part.func) or "" for part in walk(test) if isinstance(part, ast.Call))
    return any("exporting" in name or "onnx_export" in name or "is_tracing" in name for name in names)
