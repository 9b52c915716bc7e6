"""Which type TorchScript would give a number. A helper must be annotated with it, since a builtin takes any."""

import ast

from exportable.facts.code import Code
from exportable.facts.sizes.operations import ROUNDINGS, operation
from exportable.facts.values import Kind
from exportable.syntax.nodes import dotted

_MAX_DEPTH = 12


def script_type(code: Code, node: ast.expr, depth: int = 0) -> Kind:
    """INT or FLOAT, in any model that compiles; else UNKNOWN."""
    value = code.value(node)
    if value.proven and value.kind in (Kind.INT, Kind.FLOAT):
        return value.kind
    if depth > _MAX_DEPTH:
        return Kind.UNKNOWN
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
        return Kind.FLOAT
    if isinstance(node, ast.BinOp):
        return _promoted(code, [node.left, node.right], depth)
    if isinstance(node, ast.UnaryOp):
        return script_type(code, node.operand, depth + 1)
    if (found := operation(code, node)) and found.meaning in ("min", "max", "clip") and len(found.operands) > 1:
        return _promoted(code, found.operands, depth)
    if found:
        return Kind.INT if found.meaning in ROUNDINGS else Kind.UNKNOWN
    if isinstance(node, ast.Attribute):
        assigned = [(other, other.parent(target)) for other, target in code.attribute_stores(node)]
        kinds = {_stored_type(other, statement) for other, statement in assigned}
    elif isinstance(node, ast.Name):
        kinds = {
            _parameter_type(each.node)
            if isinstance(each.node, ast.arg)
            else script_type(code, each.expression, depth + 1)
            if each.expression
            else Kind.UNKNOWN
            for each in code.definitions(node)
        }
    else:
        return Kind.UNKNOWN
    return kinds.pop() if len(kinds) == 1 else Kind.UNKNOWN


def _promoted(code: Code, operands: list[ast.expr], depth: int) -> Kind:
    kinds = {script_type(code, operand, depth + 1) for operand in operands}
    return Kind.FLOAT if Kind.FLOAT in kinds else Kind.INT if kinds == {Kind.INT} else Kind.UNKNOWN


def _parameter_type(parameter: ast.arg) -> Kind:
    """One with no annotation is a tensor, which converts to whatever is asked for."""
    written = dotted(parameter.annotation) if parameter.annotation else "int"
    return {"int": Kind.INT, "float": Kind.FLOAT}.get(written or "", Kind.UNKNOWN)


def _stored_type(code: Code, statement: ast.AST | None) -> Kind:
    """An attribute has the type of its value. A constructor is not compiled, so it may be given any."""
    if not isinstance(statement, ast.Assign):
        return Kind.UNKNOWN
    parameter = getattr(code.definition(statement.value), "node", None)
    if isinstance(parameter, ast.arg):
        return Kind.INT if parameter.annotation and dotted(parameter.annotation) == "int" else Kind.UNKNOWN
    value = code.value(statement.value)
    return value.kind if value.proven and value.kind in (Kind.INT, Kind.FLOAT) else Kind.UNKNOWN
