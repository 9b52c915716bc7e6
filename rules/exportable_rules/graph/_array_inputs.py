"""Functions that are written for NumPy arrays, and that an export gives tensors."""

import ast

from exportable.authoring import Code, Kind
from exportable.facts.sizes.origins import takes_arrays
from exportable.syntax.nodes import Function, blocks, called, children, walk


def input_arrays(code: Code, function: Function | None) -> set[str]:
    """In a model that is written for NumPy: the parameters that hold arrays, and during export tensors."""
    if function is None or not takes_arrays(code):
        return set()
    given = [node for node in walk(function.args) if isinstance(node, ast.arg)]
    return {each.arg for each in given if any(code.value(use).kind is Kind.ARRAY for use in code.uses(each))}


def parameter_that_refuses_tensors(code: Code, function: Function) -> str | None:
    """A parameter for which the source shows that a tensor raises, and that holds the argument throughout."""
    given = {name for name in input_arrays(code, function) if len(code.bindings(function, name)) == 1}
    for statement in function.body:
        if blocks(statement):
            if any(isinstance(node, ast.Return) for node in walk(statement)):
                return None
        elif not any(isinstance(node, (ast.IfExp, ast.BoolOp, ast.Lambda)) for node in walk(statement)):
            for node in walk(statement):
                if name := _tensor_behind(_needing_an_array(code, node), given):
                    return name
    return None


def _needing_an_array(code: Code, node: ast.AST) -> ast.expr | None:
    """The `x` of `torch.from_numpy(x)`, `x.astype(...)` and `array *= x`."""
    match node:
        case ast.Call(args=[array]) if called(node) == "from_numpy":
            return array
        case ast.Call(func=ast.Attribute(value=array, attr="astype")):
            return array
        case ast.AugAssign(target=ast.Name() as target, value=operand):
            made = [each.expression for each in code.definitions(target)]
            names = [code.qualified(each.func) if isinstance(each, ast.Call) else None for each in made]
            return operand if names and all(name and name.startswith("numpy.") for name in names) else None
    return None


def _tensor_behind(node: ast.AST | None, parameters: set[str]) -> str | None:
    """The parameter that makes an expression a tensor, if it is one itself: operators and indexing keep it so."""
    match node:
        case ast.Name(id=name) if name in parameters:
            return name
        case ast.Subscript(value=inner):
            return _tensor_behind(inner, parameters)
        case ast.BinOp() | ast.Compare():
            return next(filter(None, (_tensor_behind(part, parameters) for part in children(node))), None)
    return None
