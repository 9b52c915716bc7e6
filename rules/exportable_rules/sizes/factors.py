"""A function of sizes whose result only scales or shifts a tensor. During export torch can work it out itself."""

import ast

from exportable.authoring import Code, Template
from exportable.facts.dependence import evidence
from exportable.facts.sizes.consumers import only_meets_tensors
from exportable.facts.sizes.operations import Operation, operand_evidence, operation, operations_in
from exportable.syntax.nodes import called

_METHODS = ("log", "log2", "log10", "exp", "sin", "cos", "tan", "sqrt")
_WITHOUT_SPELLING_FOR_NUMBERS = frozenset(_METHODS) - {"sqrt"}
_SIGNS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**"}


def as_scalar_tensor(code: Code, found: Operation) -> Template | None:
    """`max(math.log(n), 1.0)` as `torch.scalar_tensor(n).log().clamp(min=1.0)`, where that saves a helper."""
    if not (_needs_torch(code, found) and only_meets_tensors(code, found.call)):
        return None
    return _call(code, found)


def _needs_torch(code: Code, found: Operation) -> bool:
    if called(found.call) in _WITHOUT_SPELLING_FOR_NUMBERS:
        return bool(operand_evidence(code, found))
    return any(_needs_torch(code, inner) for operand in found.operands for inner in operations_in(code, operand))


def _call(code: Code, found: Operation) -> Template | None:
    name, operands = called(found.call), found.operands
    varying = [operand for operand in operands if _varies(code, operand)]
    if len(varying) != 1 or (x := _tensor(code, varying[0])) is None:
        return None
    others = [operand for operand in operands if operand is not varying[0]]
    if name in _METHODS and not others:
        return Template(f"{{x}}.{name}()", x=x)
    if name == "log" and not found.numpy and varying[0] is operands[0]:
        return Template("{x}.log() / {math}.log({base})", x=x, base=others[0])
    if found.meaning in ("max", "min") and len(others) == 1:
        return Template("{x}.clamp({side}={limit})", x=x, side="min" if found.meaning == "max" else "max", limit=others)
    return x if found.meaning == "float" else None


def _varies(code: Code, node: ast.expr) -> bool:
    return bool(evidence(code, node)) or any(operand_evidence(code, inner) for inner in operations_in(code, node))


def _tensor(code: Code, node: ast.expr) -> Template | None:
    """A number that follows the sizes, as a tensor."""
    if not any(operand_evidence(code, inner) for inner in operations_in(code, node)):
        return Template("{torch}.scalar_tensor({n})", n=node)
    if found := operation(code, node):
        return _call(code, found)
    if not (isinstance(node, ast.BinOp) and type(node.op) in _SIGNS):
        return None
    left, right = (_tensor(code, side) if _varies(code, side) else side for side in (node.left, node.right))
    if left is None or right is None:
        return None
    return Template(f"{{a}} {_SIGNS[type(node.op)]} {{b}}", a=left, b=right)
