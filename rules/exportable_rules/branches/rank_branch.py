"""`squeeze()` and then a test of the rank: an export drops only the axes that are always 1, so the test is settled."""

import ast
from collections.abc import Sequence

from exportable.authoring import Code, Harm, Hole, Replace, Report, Reports, Rule, Template, assumed
from exportable.facts.sizes.unit_axes import as_built
from exportable.facts.values import Value
from exportable.syntax.nodes import walk

rule = Rule("rank-branch", Harm.WRONG)

_MESSAGE = "`squeeze()` also drops a dynamic axis of size 1, and the example decides the later test of the rank"
_ADVICE = "Name the axes to drop, as in `flatten(1)` or `squeeze(-1)`, so that the rank is always the same."


@rule.on(ast.If, ast.IfExp, precedence=25, mentions=(".squeeze", " squeeze"))
def branch_on_rank(node: ast.If | ast.IfExp, code: Code) -> Reports:
    if code.scripted(node):
        return
    for part in walk(node.test):
        tensor = _ranked(code, part) if isinstance(part, ast.expr) else None
        if tensor and (squeeze := _bare_squeeze(code, tensor)) and (operand := code.operand(squeeze)):
            value = code.value(operand)
            if value.weight or value.dynamic is False:
                continue
            fix = None
            if dropped := _without_fixed_axes(operand, value if value.seen else as_built(code, operand)):
                edit = Replace(squeeze, "{dropped}", dropped=dropped)
                assumes = "the branch only makes up for a dynamic axis that was dropped"
                fix = assumed("Drop only the fixed axes during export", assumes, edit)
            yield Report(node, _MESSAGE, fix, None if fix else _ADVICE)
            return


def _ranked(code: Code, node: ast.expr) -> ast.expr | None:
    """The `x` of `x.dim()`, `x.ndim` or `len(x.shape)`."""
    match code.origin(node):
        case ast.Call(func=ast.Attribute(value=x, attr="dim" | "ndimension")) | ast.Attribute(value=x, attr="ndim"):
            return x
        case ast.Call(func=ast.Name(id="len"), args=[sizes]):
            sizes = code.origin(sizes)
            read = sizes.func if isinstance(sizes, ast.Call) else sizes
            return read.value if isinstance(read, ast.Attribute) and read.attr in ("shape", "size") else None
    return None


def _bare_squeeze(code: Code, tensor: ast.expr, depth: int = 0) -> ast.Call | None:
    """The `squeeze()` that a tensor comes from, through arithmetic and calls."""
    node = code.origin(tensor)
    if isinstance(node, ast.Call) and code.is_torch_call(node, "squeeze"):
        return node if list(code.arguments(node, "input", "dim") or ()) == ["input"] else None
    operands = [node.left, node.right] if isinstance(node, ast.BinOp) else []
    if isinstance(node, ast.Call):
        receiver = code.operand(node)
        operands = [receiver] if receiver and code.value(receiver).is_tensor else node.args[:1]
    return next(filter(None, (_bare_squeeze(code, each, depth + 1) for each in operands if depth < 4)), None)


def _without_fixed_axes(tensor: ast.expr, value: Value) -> Hole | None:
    """The tensor without the axes that are always 1. It uses `flatten`, which unlike `squeeze(dim)` gives no If."""
    rank = value.likely_rank
    if rank is None or (value.seen and value.seen.sizes is None):
        return None
    sizes: Sequence[int | None] = (value.seen and value.seen.sizes) or [
        1 if axis - rank in value.ones else None for axis in range(rank)
    ]
    kept = [axis for axis, size in enumerate(sizes) if size != 1]
    if not kept or (len(kept) == rank and not value.seen):
        return None
    dropped: Hole = tensor
    for first, following in reversed(list(zip([0, *kept[1:]], [*kept[1:], rank], strict=True))):
        if following - first > 1:
            axes = [first] if following == rank else [first, following - 1]
            dropped = Template("{x}.flatten({axes})", x=dropped, axes=axes)
    return dropped
