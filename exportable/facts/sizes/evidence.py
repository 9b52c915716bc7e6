"""Whether a number follows the input. A run can tell; the source can only suggest it."""

import ast
import re
from collections.abc import Iterator
from enum import IntEnum

from exportable.facts.aliases import reads_of
from exportable.facts.code import Code
from exportable.syntax.nodes import walk

_SERVED_AXIS = re.compile(
    r"(\w+_)?([hwt]|ht|wd|height|width|rows|cols|length|len|seqlen|frames|batch|bs|bsz)(_size|_?\d|_\w{1,3})?", re.I
)


class Evidence(IntEnum):
    NONE = 0
    POSSIBLE = 1
    """It comes from a shape, but may be a channel count. Only a hint."""
    LIKELY = 2
    """It comes from a batch size, or from what is named as a height, width or length."""
    SEEN = 3

    @property
    def hint(self) -> bool:
        return self is Evidence.POSSIBLE


def evidence(code: Code, *nodes: ast.expr | None) -> Evidence:
    """How sure it is that one of these numbers, or sequences of numbers, changes with the input."""
    present = [node for node in nodes if node is not None]
    if code.watched:
        return Evidence.SEEN if any(_varied(code, node, set()) for node in present) else Evidence.NONE
    return max((_suggested(code, node) for node in present), default=Evidence.NONE)


def _suggested(code: Code, node: ast.expr) -> Evidence:
    value = code.value(node)
    if not value.sized or value.is_tensor:
        return Evidence.NONE
    names = [name for name in walk(node, code.origin(node)) if isinstance(name, ast.Name) and code.value(name).sized]
    named = any(_SERVED_AXIS.fullmatch(name.id) for name in names)
    return Evidence.LIKELY if named or 0 in value.axes else Evidence.POSSIBLE


def _varied(code: Code, node: ast.expr, visited: set[ast.expr]) -> bool:
    """Rounding or clamping can hide that an operand varied, and a run does not look into nested sequences."""
    if node in visited:
        return False
    visited.add(node)
    seen = code.seen(node)
    if seen and seen.varies:
        return True
    if seen and seen.types and not seen.types & {"sequence", "other"}:
        return False
    return any(_varied(code, item, visited) for item in _items(code, node))


def _items(code: Code, node: ast.expr) -> Iterator[ast.expr]:
    if isinstance(node, (ast.Tuple, ast.List)):
        yield from node.elts
    elif isinstance(node, (ast.ListComp, ast.GeneratorExp)):
        yield node.elt
    elif isinstance(node, ast.Starred):
        yield node.value
    elif isinstance(node, ast.BinOp):
        yield from (node.left, node.right)
    elif isinstance(node, ast.Name):
        for definition in code.definitions(node):
            yield from filter(None, [definition.expression])
            for use in code.uses(definition.node) if isinstance(definition.node, ast.Name) else ():
                method = code.parent(use)
                if isinstance(method, ast.Attribute) and method.attr in ("append", "extend"):
                    yield from getattr(code.parent(method), "args", ())


def is_fixed_size(code: Code, node: ast.expr) -> bool:
    """Whether a run showed a number that never changed and that the TorchScript exporter traces all the same."""
    seen = code.seen(node)
    return bool(seen and seen.traced and not seen.varies and "tensor" not in seen.types)


def has_dynamic_axis(code: Code, tensor: ast.expr, *axes: int) -> bool:
    """Whether a run showed one of these axes of a tensor at several sizes."""
    seen = code.seen(tensor)
    return bool(seen and any(axis % rank in seen.dynamic_axes for axis in axes for rank in seen.ranks if rank))


def is_dynamic_along(code: Code, tensor: ast.expr, dim: ast.expr) -> bool:
    """The same, for the axis that an expression gives."""
    axes = seen.values if (seen := code.seen(dim)) else [code.integer(dim)]
    return has_dynamic_axis(code, tensor, *(axis for axis in axes if isinstance(axis, int)))


def is_traced_number(code: Code, name: ast.Name) -> bool:
    """Whether a name holds a Python number that is a tensor while the TorchScript exporter traces."""
    if not code.watched:
        return code.value(name).is_number and code.value(name).sized
    runs = [seen for read in reads_of(code, name) if (seen := code.seen(read))]
    are_numbers = all(seen.types <= {"int", "float", "none"} for seen in runs)
    return code.ran(name) and are_numbers and any(seen.traced for seen in runs)


def may_be_size(code: Code, x: ast.expr) -> bool:
    value = code.value(x)
    if value.seen:
        return "int" in value.seen.types and (value.seen.traced or value.seen.varies)
    return not code.watched and value.is_number and value.sized
