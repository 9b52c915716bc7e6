"""Python's and NumPy's functions that need a plain number, and so freeze a size."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from exportable.facts.code import Code
from exportable.facts.dependence import Evidence, evidence
from exportable.facts.values import Kind
from exportable.syntax.nodes import children, last_name

_SPELLINGS = {
    "int": "builtins.int math.trunc numpy.int numpy.int32 numpy.int64 numpy.int_",
    "float": "builtins.float numpy.float numpy.float32 numpy.float64",
    "ceil": "math.ceil numpy.ceil",
    "floor": "math.floor numpy.floor",
    "round": "builtins.round numpy.round numpy.around numpy.rint",
    "max": "builtins.max numpy.maximum numpy.max numpy.amax",
    "min": "builtins.min numpy.minimum numpy.min numpy.amin",
    "clip": "numpy.clip",
    "sqrt": "math.sqrt numpy.sqrt",
    "isqrt": "math.isqrt",
    "pow": "math.pow numpy.power",
    "log": "math.log numpy.log",
    "log2": "math.log2 numpy.log2",
    "abs": "numpy.abs",
    "mod": "numpy.mod numpy.remainder",
    "divmod": "builtins.divmod",
    "prod": "numpy.prod",
    "other": "math.exp math.log10 math.gcd math.lcm math.sin math.cos math.tan math.hypot math.fmod math.fabs",
}
_MEANINGS = {name: meaning for meaning, names in _SPELLINGS.items() for name in names.split()}
_ARGUMENT_COUNTS = {"pow": (2,), "mod": (2,), "divmod": (2,), "clip": (3,), "log": (1, 2)}
ROUNDINGS = ("int", "ceil", "floor", "round")


def last_names(*meanings: str) -> list[str]:
    return sorted({name.rpartition(".")[2] for name, meaning in _MEANINGS.items() if meaning in meanings})


class Operation(NamedTuple):
    """A call that needs a plain number, and so freezes a size."""

    call: ast.Call
    meaning: str
    operands: list[ast.expr]
    numpy: bool = False


def operation(code: Code, node: ast.AST) -> Operation | None:
    """The operation that a node is, if its operands are or may be plain numbers."""
    if not isinstance(node, ast.Call) or node.keywords or any(isinstance(a, ast.Starred) for a in node.args):
        return None
    name = code.qualified(node.func) or ""
    if name not in _MEANINGS:
        return _method(code, node, node.func) if isinstance(node.func, ast.Attribute) else None
    meaning, operands = _MEANINGS[name], node.args
    if meaning in ("int", "float") and operands and last_name(getattr(operands[0], "func", node)) == "item":
        return None  # `tensor-to-number` takes the cast along
    if meaning == "prod" or (meaning in ("min", "max") and len(operands) == 1):
        fits = len(operands) == 1 and (code.value(operands[0]).kind in (Kind.SHAPE, Kind.SEQUENCE, Kind.OTHER))
    elif meaning in ("min", "max", "other"):
        has_axis = name.removeprefix("numpy.") in ("min", "max", "amin", "amax")
        fits = not has_axis and bool(operands) and all(may_be_number(code, operand) for operand in operands)
    else:
        fits = len(operands) in _ARGUMENT_COUNTS.get(meaning, (1,)) and all(may_be_number(code, o) for o in operands)
    return Operation(node, meaning, operands, name.startswith("numpy.")) if fits else None


def _method(code: Code, call: ast.Call, method: ast.Attribute) -> Operation | None:
    if method.attr == "numel" and code.value(method.value).kind is Kind.SHAPE:
        return Operation(call, "prod", [method.value])
    if method.attr == "is_integer" and not call.args:
        return Operation(call, "is_integer", [method.value])
    if method.attr == "astype" and len(call.args) == 1 and code.value(method.value).is_number:
        to_int = _MEANINGS.get(code.qualified(call.args[0]) or "") == "int"
        return Operation(call, "int", [method.value], numpy=True) if to_int else None
    return None


def operand_evidence(code: Code, found: Operation) -> Evidence:
    inner = [each for part in found.operands for each in operations_in(code, part)]
    return max([evidence(code, *found.operands), *(operand_evidence(code, each) for each in inner)])


def operations_in(code: Code, node: ast.AST) -> Iterator[Operation]:
    """The outermost operations of an arithmetic expression."""
    if found := operation(code, node):
        yield found
    elif isinstance(node, (ast.BinOp, ast.UnaryOp)):
        for child in children(node):
            yield from operations_in(code, child)


def operations_around(code: Code, node: ast.AST) -> Iterator[Operation]:
    """The operations that a node is an operand of, through arithmetic alone; nearest first."""
    for holder in code.ancestors(node):
        if found := operation(code, holder):
            yield found
        elif not isinstance(holder, (ast.BinOp, ast.UnaryOp)) and last_name(holder) != "astype":
            return


def is_int(code: Code, node: ast.expr, through_numpy: bool = False) -> bool:
    """Whether the source proves a Python int; with `through_numpy`, once NumPy's roundings are rewritten."""
    if isinstance(node, ast.BinOp):
        exact = isinstance(node.op, (ast.Add, ast.Sub, ast.Mult, ast.FloorDiv, ast.Mod))
        return exact and all(is_int(code, side, through_numpy) for side in (node.left, node.right))
    if (found := operation(code, node)) and found.meaning in ROUNDINGS:
        return not found.numpy or (through_numpy and bool(operand_evidence(code, found)))
    value = code.value(node)
    return value.kind is Kind.INT and value.proven


def may_be_number(code: Code, node: ast.expr) -> bool:
    """Whether nothing speaks against a plain number."""
    value = code.value(node)
    return value.is_number or value.kind in (Kind.UNKNOWN, Kind.BOOL)


def without_float(code: Code, node: ast.expr) -> ast.expr:
    found = operation(code, node)
    return found.operands[0] if found and found.meaning == "float" and not found.numpy else node
