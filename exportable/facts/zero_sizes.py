"""Sizes that are 0 for some inputs."""

import ast

from exportable.facts.code import Code, once_per_node
from exportable.syntax.nodes import index_parts, is_ellipsis


def can_be_zero_in(code: Code, node: ast.AST) -> bool:
    """A quick look, before any value is worked out: without a run, a `forward` needs a loop for that."""
    function = code.function(node)
    if code.watched or function is None or function.name != "forward":
        return True
    return _has_a_loop(code, function)


@once_per_node
def _has_a_loop(code: Code, function: ast.AST) -> bool:
    return not {ast.For, ast.comprehension}.isdisjoint(map(type, code.members(function)))


def may_be_zero(code: Code, size: ast.expr, rank: int) -> bool:
    """Whether a size of a tensor of this rank may be 0: a run showed it, or a loop shifts a slice on that axis."""
    if seen := code.seen(size):
        return seen.minimum == 0
    source, axis = code.value(size).size_of or (None, None)
    if source is None or axis is None:
        return False
    axes = (axis % rank, axis % rank - rank)
    definition, function = code.definition(source), code.function(size)
    if definition and definition.kind == "parameter" and function and isinstance(source, ast.Name):
        passed = () if function.name == "forward" else code.passed(function, source.id)
        return any(_shifted_axis(other, argument) in axes for other, argument in passed)
    return _shifted_axis(code, source) in axes


def _shifted_axis(code: Code, tensor: ast.expr) -> int | None:
    """The axis of `x[..., i:]` or `x[..., :-i]`, for the counter of a loop."""
    origin = code.origin(tensor)
    parts = index_parts(origin) if isinstance(origin, ast.Subscript) else []
    for place, part in enumerate(parts):
        if isinstance(part, ast.Slice) and not (part.lower and part.upper):
            bound = part.lower or getattr(part.upper, "operand", None)
            if bound and (found := code.definition(bound)) and found.kind == "loop":
                return place - len(parts) if any(map(is_ellipsis, parts[:place])) else place
    return None
