"""The value of an expression, from the values of its parts."""

import ast
from collections.abc import Callable
from typing import Any

from exportable.facts.inference import shapes
from exportable.facts.inference.arithmetic import SEQUENCES, arithmetic
from exportable.facts.inference.calls import call_value, index_part, shape_of
from exportable.facts.inference.evaluator import Evaluator
from exportable.facts.inference.usage import is_array_index
from exportable.facts.inference.variables import attribute_value, name_value
from exportable.facts.values import UNKNOWN, Kind, Value, derived, join, replace, sequence, sequence_of

_LITERALS = {bool: Kind.BOOL, int: Kind.INT, float: Kind.FLOAT, type(None): Kind.NONE}


def evaluate(code: Evaluator, node: ast.expr) -> Value:
    evaluator = _EVALUATORS.get(type(node))
    return evaluator(code, node) if evaluator else UNKNOWN


def _literal(code: Evaluator, node: ast.Constant) -> Value:
    return Value(_LITERALS.get(type(node.value), Kind.OTHER), True, constant=node.value)


def _attribute(code: Evaluator, node: ast.Attribute) -> Value:
    if node.attr == "shape":
        return shape_of(node.value, code.value(node.value))
    if node.attr == "ndim":
        return Value(Kind.INT, True)
    if node.attr in ("dtype", "device", "is_cuda", "requires_grad", "training"):
        return Value(Kind.OTHER)
    if (name := code.qualified(node)) is not None:
        is_float = name.rpartition(".")[2] in ("pi", "e", "inf", "nan")
        return Value(Kind.FLOAT, True) if is_float else Value(Kind.OTHER)
    if code.is_self(node.value):
        return attribute_value(code, node)
    holder = code.value(node.value)
    if holder.is_tensor and node.attr in ("data", "T", "mT", "real", "imag"):
        return holder if node.attr == "data" else Value(Kind.TENSOR, holder.proven, weight=holder.weight)
    if holder.items and len(holder.items) == 2 and node.attr in ("values", "indices"):
        return holder.item(1 if node.attr == "indices" else 0)
    if node.attr in ("weight", "bias"):
        return Value(Kind.TENSOR, weight=True)
    return attribute_value(code, node) if holder.built else UNKNOWN


def _subscript(code: Evaluator, node: ast.Subscript) -> Value:
    holder, index = code.value(node.value), node.slice
    if holder.kind is Kind.UNKNOWN and is_array_index(index) and not holder.sized:
        holder = Value(Kind.TENSOR)
    if holder.kind in (Kind.TENSOR, Kind.ARRAY):
        parts = index.elts if isinstance(index, ast.Tuple) else [index]
        return shapes.indexed(holder, [index_part(code, part) for part in parts])
    if holder.kind is Kind.LAYER:
        return Value(Kind.LAYER)
    if not isinstance(index, ast.Slice):
        return holder.item(code.integer(index))
    if holder.kind not in SEQUENCES:
        return UNKNOWN
    written = (index.lower, index.upper, index.step)
    lower, upper, step = bounds = [code.integer(part) if part else None for part in written]
    vague = replace(derived(holder.kind, [holder], holder.proven), element=holder.item())
    if step == 0 or any(part is not None and bound is None for part, bound in zip(written, bounds, strict=True)):
        return vague
    if holder.items is not None:
        return replace(sequence(holder.items[lower:upper:step]), kind=holder.kind)
    # `x.shape[-2:]` and `x.shape[2:4]` are taken to be whole, though a tensor of too low a rank gives less.
    first, stop = lower or 0, 0 if upper is None else upper
    if holder.size_of and step is None and first < stop and (first < 0) == (stop <= 0) and stop - first < 9:
        return replace(sequence(holder.item(axis) for axis in range(first, stop)), kind=Kind.SHAPE)
    return replace(vague, axes=frozenset([first])) if holder.size_of and holder.sized else vague


def _unary(code: Evaluator, node: ast.UnaryOp) -> Value:
    operand = code.value(node.operand)
    if isinstance(node.op, ast.Not):
        return _truth([operand])
    if operand.is_tensor:
        return replace(operand, seen=None)
    negated = isinstance(node.op, ast.USub) and type(operand.constant) in (int, float)
    return replace(derived(operand.kind, [operand], operand.proven), constant=-operand.constant if negated else None)


def _truth(operands: list[Value], proven: bool = True) -> Value:
    truth = derived(Kind.BOOL, operands, proven)
    return replace(truth, valued=truth.valued or any(operand.is_tensor for operand in operands))


def _compare(code: Evaluator, node: ast.Compare) -> Value:
    if all(isinstance(op, (ast.Is, ast.IsNot)) for op in node.ops):
        return Value(Kind.BOOL, True)
    operands = [code.value(operand) for operand in (node.left, *node.comparators)]
    if any(isinstance(op, (ast.In, ast.NotIn)) for op in node.ops):
        # What is looked in may be a dict that was only guessed to be a tensor.
        return _truth([operands[0], *(value for value in operands[1:] if value.proven or not value.is_tensor)])
    if any(operand.is_tensor for operand in operands) and not any(isinstance(o.constant, str) for o in operands):
        return replace(shapes.broadcast(operands), floating=False)
    return derived(Kind.BOOL, operands, all(operand.proven for operand in operands))


def _boolean(code: Evaluator, node: ast.BoolOp) -> Value:
    operands = [code.value(operand) for operand in node.values]
    if any(operand.kind is Kind.BOOL for operand in operands) and not all(operand.is_tensor for operand in operands):
        return _truth(operands, all(operand.proven and operand.kind is Kind.BOOL for operand in operands))
    return join(operands)


def _display(code: Evaluator, node: ast.Tuple | ast.List) -> Value:
    items: list[Value] = []
    counted = True
    for element in node.elts:
        if not isinstance(element, ast.Starred):
            items.append(code.value(element))
        elif (inner := code.value(element.value)).items is not None:
            items += inner.items
        else:
            items.append(inner.item())
            counted = False
    return sequence(items) if counted else sequence_of(join(items))


_EVALUATORS: dict[type, Callable[[Evaluator, Any], Value]] = {
    ast.Constant: _literal,
    ast.Name: name_value,
    ast.Attribute: _attribute,
    ast.Subscript: _subscript,
    ast.Call: call_value,
    ast.BinOp: lambda code, node: arithmetic(node.op, code.value(node.left), code.value(node.right)),
    ast.UnaryOp: _unary,
    ast.Compare: _compare,
    ast.BoolOp: _boolean,
    ast.IfExp: lambda code, node: join([code.value(node.body), code.value(node.orelse)]),
    ast.NamedExpr: lambda code, node: code.value(node.value),
    ast.Starred: lambda code, node: code.value(node.value).item().guessed(),
    ast.Tuple: _display,
    ast.List: _display,
    ast.ListComp: lambda code, node: sequence_of(code.value(node.elt)),
    ast.GeneratorExp: lambda code, node: sequence_of(code.value(node.elt)),
    **dict.fromkeys((ast.Dict, ast.DictComp, ast.Set, ast.JoinedStr, ast.Lambda), lambda *_: Value(Kind.OTHER, True)),
}
