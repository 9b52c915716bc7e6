"""What a run, or failing that the source, shows of sizes that an exporter traces."""

import ast

from exportable.facts.aliases import reads_of
from exportable.facts.code import Code
from exportable.syntax.nodes import walk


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


def is_served_axis(code: Code, node: ast.expr, is_a_size: bool) -> bool:
    """Whether a number comes from where a batch size, a height or a width usually lies, whatever it is called.

    The last axis holds features as often as a width. It counts in an image, if the result `is_a_size` and no scale.
    """
    axes = code.value(node).axes - {1, -3}
    if len(axes) != 1 or axes & {0, -2}:
        return bool(axes)
    [axis] = axes
    parts = [part for part in walk(node, code.origin(node)) if isinstance(part, ast.expr)]
    unpacked = [(code.value(d.value), d.count) for d in map(code.definition, parts) if d and d.count and d.value]
    if axis == -1:
        return is_a_size and any(-2 in shape.axes for shape, _ in unpacked)
    ranks = {code.value(size[0]).rank or 0 for part in parts if (size := code.value(part).size_of)}
    ranks |= {count or 0 for shape, count in unpacked if shape.size_of}
    return max(ranks, default=0) > axis + 1 or (is_a_size and 3 not in ranks)
