"""`x[i : i + 1]` has size 1 only where it lies inside `x`. Elsewhere it is empty, and a squeeze leaves it alone."""

import ast

from exportable.authoring import Code
from exportable.facts.inference.calls import counted_range, index_part
from exportable.syntax.nodes import children, index_parts


def may_be_an_empty_slice(operand: ast.expr, code: Code) -> bool:
    """Whether a tensor's size of 1 may come from such a slice, or from `split`, whose piece can be empty too."""
    seen, pending = {operand}, [operand]
    while pending:
        node = pending.pop()
        if code.is_torch_call(node, "split") or (isinstance(node, ast.Subscript) and _may_lie_outside(node, code)):
            return True
        sources = [each for each in _sources_of_shape(node, code) if each not in seen]
        seen.update(sources)
        pending += sources
    return False


def _sources_of_shape(node: ast.expr, code: Code) -> list[ast.expr]:
    """The expressions from which this one may have its sizes."""
    if isinstance(node, ast.Name):
        return [each.value for each in code.definitions(node) if each.value]
    if code.is_torch_call(node, "unsqueeze", "view", "reshape"):  # These set the size of 1 themselves.
        return []
    if isinstance(node, ast.Call) and code.is_torch_call(node, "interpolate", "upsample"):
        return node.args[:1] or [keyword.value for keyword in node.keywords]
    return [child for child in children(node) if isinstance(child, ast.expr)]


def _may_lie_outside(subscript: ast.Subscript, code: Code) -> bool:
    """Whether a subscript has a slice of length 1 that is not shown to lie inside its tensor."""
    of_length_one = [axis for axis, part in enumerate(index_parts(subscript)) if index_part(code, part) == "one"]
    return not all(_counts_along_its_axis(subscript, axis, code) for axis in of_length_one)


def _counts_along_its_axis(subscript: ast.Subscript, axis: int, code: Code) -> bool:
    """Whether a slice is `x[i : i + 1]` under `for i in range(x.shape[0])`."""
    *earlier, part = index_parts(subscript)[: axis + 1]
    if not (isinstance(part, ast.Slice) and part.lower and all(isinstance(each, ast.Slice) for each in earlier)):
        return False
    match counted_range(code, part.lower):
        case [stop] if size := code.value(stop).size_of:
            tensor, its_axis = size
            return its_axis == axis and code.same_value(tensor, subscript.value)
    return False
