"""Axes of size 1 that the source does not prove. Any code may put another layer in the place of one."""

import ast

from exportable.facts.code import Code, once_per_node
from exportable.facts.values import Value


def as_built(code: Code, tensor: ast.expr) -> Value:
    """What a tensor is while each layer is the one that its constructor made, and is given a batch."""
    return _trusting(code, code.source.root).value(tensor)


@once_per_node
def _trusting(code: Code, root: ast.AST) -> Code:
    return code.session.trusting_layers().private_code(code.source)


def is_channel_axis(code: Code, tensor: ast.expr, axis: int) -> bool:
    """Whether a run showed an axis that no input is likely to change, however large.

    A dynamic axis that is pooled or cut into long pieces can be 1 at every probe too. It is then the last dynamic one.
    """
    seen, source = code.seen(tensor), code.origin(tensor)
    if seen is None or len(seen.ranks) != 1 or 0 in seen.ranks:
        return False
    [rank] = seen.ranks
    layer = code.seen(source.func) if isinstance(source, ast.Call) else None
    if layer and axis % rank == rank - 1 and any(name.endswith("linear.Linear") for name in layer.classes):
        return True
    return axis % rank <= 1 and any(dynamic > axis % rank for dynamic in seen.dynamic_axes)
