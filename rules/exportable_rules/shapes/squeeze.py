"""A squeeze becomes a reshape, whose rank does not depend on a size."""

import ast

from exportable.authoring import (
    TORCHSCRIPT,
    Code,
    Edit,
    Fix,
    Harm,
    Helper,
    Hole,
    Kind,
    Replace,
    Report,
    Reports,
    Rule,
    Template,
    always,
    assumed,
    safe,
)
from exportable.facts.inference.calls import counted_range, index_part
from exportable.facts.sizes.unit_axes import as_built, is_channel_axis
from exportable.facts.values import Value
from exportable.syntax.nodes import children, index_parts
from exportable_rules.shapes._reshaping import reshape_edits

rule = Rule("squeeze", Harm.NOT_PORTABLE, exporters=TORCHSCRIPT)

_MESSAGE = "`squeeze` can export as an If whose branches differ in rank"
_TITLE = "Reshape instead"
_HELPER = Helper("squeeze", "_drop_axis")


@rule.on_call("squeeze")
def check(call: ast.Call, code: Code) -> Reports:
    arguments = code.arguments(call, "input", "dim") if code.is_torch_call(call, "squeeze") else None
    if not arguments or "input" not in arguments:
        return
    tensor, dim = arguments["input"], arguments.get("dim") or arguments.get("axis")
    x = code.value(tensor)
    # TensorRT refuses the If. Other runtimes take it, so there a squeeze that is not proven is only a hint.
    hint = not code.target.startswith("tensorrt")
    if x.weight or (not x.is_tensor and not isinstance(tensor, (ast.Name, ast.Call, ast.Subscript))):
        return
    # x.squeeze()
    if dim is None:
        yield from _without_axis(call, tensor, x, code)
        return
    written = code.value(dim).constant
    axes = written if isinstance(written, tuple) else (written,)
    # x.mean(1, keepdim=True).squeeze(1), where the source proves a size of 1
    if all(type(axis) is int and axis in x.ones for axis in axes) and (fix := _proven(call, tensor, x, axes, code)):
        yield Report(call, _MESSAGE, fix)
    # x.squeeze(axes)
    elif code.value(dim).kind is Kind.SEQUENCE:
        yield Report(call, _MESSAGE, advice="Squeeze one axis at a time, or reshape.", hint=True)
    # x.squeeze(1), where a run saw another size than 1, so that nothing is dropped
    elif _seen_larger(x, code.value(dim)):
        return
    # self.pool(x).squeeze(2), which has a size of 1 unless the layer is replaced
    elif type(written) is int and _is_one(built := as_built(code, tensor), written):
        is_safe = built.proven and _nothing_empty_moves(built, written) and not code.scripted(call)
        if is_safe:
            yield Report(call, _MESSAGE, safe(_TITLE, _by_helper(call, tensor, dim)))
        else:
            yield _assumed(call, tensor, dim, code)
    # x.squeeze(2), in a graph that runs: a long pooling window can leave a dynamic axis at 1 for every probe
    elif hint and code.watched and not code.failed() and not _is_channel_axis(tensor, dim, code):
        advice = "Reshape instead if this axis has size 1 for every input, however large."
        yield Report(call, _MESSAGE, advice=advice, hint=True)
    # x.squeeze(1), of which nothing is known
    else:
        yield _assumed(call, tensor, dim, code, hint)


def _is_one(x: Value, axis: int) -> bool:
    return axis in x.ones or bool(x.batched_rank and axis >= 0 and axis - x.batched_rank in x.ones)


def _is_channel_axis(tensor: ast.expr, dim: ast.expr, code: Code) -> bool:
    axes = seen.values if (seen := code.seen(dim)) else [code.integer(dim)]
    return all(isinstance(axis, int) and is_channel_axis(code, tensor, axis) for axis in axes)


def _by_helper(call: ast.Call, tensor: ast.expr, dim: Hole) -> Edit:
    """A call of the helper that reshapes during export, where the example's size is 1, and otherwise squeezes."""
    return always(Replace(call, "{f}({x}, {dim})", f=_HELPER, x=tensor, dim=dim))


def _nothing_empty_moves(x: Value, axis: int) -> bool:
    """Whether dropping the axis moves no axis that may be empty. ONNX's Reshape reads a size of 0 as "as before"."""
    return x.filled or axis == -1 or (x.rank is not None and axis == x.rank - 1)


@rule.on_call("squeeze_")
def in_place(call: ast.Call, code: Code) -> Reports:
    """Report `x.squeeze_(1)`. The fix makes it an ordinary squeeze, which then gets its own fix."""
    if not (isinstance(call.func, ast.Attribute) and code.is_torch_call(call, "squeeze_") and call.args):
        return
    tensor, statement = call.func.value, code.parent(call)
    if isinstance(statement, ast.Expr) and isinstance(tensor, ast.Name):
        edit = Replace(statement, "{x} = {x}.squeeze({axes})", x=tensor, axes=call.args)
    elif isinstance(tensor, ast.Call) and not isinstance(statement, ast.Expr):
        edit = Replace(call, "{x}.squeeze({axes})", x=tensor, axes=call.args)
    else:
        return
    fix = assumed("Squeeze out of place during export", "no other name holds this tensor", edit)
    yield Report(call, _MESSAGE, fix, hint=not code.target.startswith("tensorrt"))


def _seen_larger(x: Value, dim: Value) -> bool:
    """Whether a run refutes that the axis is 1."""
    axes = [dim.constant] if dim.seen is None else dim.seen.values
    if x.seen is None or x.seen.sizes is None:
        return False
    sizes = x.seen.sizes
    return any(type(axis) is int and -len(sizes) <= axis < len(sizes) and sizes[axis] != 1 for axis in axes)


def _without_axis(call: ast.Call, tensor: ast.expr, x: Value, code: Code) -> Reports:
    if x.is_tensor:
        message = "`squeeze()` with no axis also drops a batch of 1, so the graph's rank depends on its input"
        advice = "Name the axes to drop, as in `flatten(1)` or `squeeze(-1)`."
        yield Report(call, message, None if code.scripted(call) else _fixed_axes(call, tensor, x), advice, hint=True)


def _fixed_axes(call: ast.Call, tensor: ast.expr, x: Value) -> Fix | None:
    """The fix for `x.squeeze()` that drops only the axes that were 1 in every run."""
    squeezed: Hole = tensor
    for axis, size in reversed(list(enumerate((x.seen and x.seen.sizes) or ()))):
        if size == 1:
            squeezed = Template("{f}({x}, {axis})", f=_HELPER, x=squeezed, axis=axis)
    edit = Replace(call, "{new}", new=squeezed)
    assumes = "the result does not depend on whether a dynamic axis of size 1 is dropped"
    return None if squeezed is tensor else assumed("Drop only the fixed axes during export", assumes, edit)


def _proven(call: ast.Call, tensor: ast.expr, x: Value, axes: tuple[int, ...], code: Code) -> Fix | None:
    """The fix for axes that the source shows to have size 1."""
    if x.rank == 0 or (len(axes) > 1 and not x.proven):
        return None
    # x.squeeze((2, 3))   ->   x.select(3, 0).select(2, 0)
    if len(axes) > 1:
        if x.rank is None and min(axes) < 0 <= max(axes):
            return None
        inner_first = sorted({axis % x.rank if x.rank else axis for axis in axes}, key=abs, reverse=True)
        selections = "".join(f".select({axis}, 0)" for axis in inner_first)
        return safe("Select instead", always(Replace(call, "{x}" + selections, x=tensor)))
    [axis] = axes
    # x[:, i : i + 1].squeeze(1)   ->   _drop_axis(x[:, i : i + 1], 1)
    if _may_be_an_empty_slice(tensor, code):
        return safe(_TITLE, _by_helper(call, tensor, axis)) if x.is_tensor and not code.scripted(call) else None
    # x.squeeze(0)   ->   x.reshape(x.shape[1:])
    if _nothing_empty_moves(x, axis) and (edits := reshape_edits(call, tensor, x, axis, code)):
        return safe(_TITLE, *map(always, edits))
    # x[None].squeeze(0)   ->   x[None].select(0, 0)
    if x.proven:
        return safe("Select instead", always(Replace(call, "{x}.select({axis}, 0)", x=tensor, axis=axis)))
    # a[:, None].squeeze(1)   ->   a[:, None][:, 0], which serves a NumPy array too
    index = ", ".join([":"] * axis + ["0"] if axis >= 0 else ["...", "0"] + [":"] * (-axis - 1))
    return safe("Index instead", always(Replace(call, "{x}[{index}]", x=tensor, index=index)))


def _may_be_an_empty_slice(tensor: ast.expr, code: Code) -> bool:
    """A slice of length 1 is empty where it lies outside its tensor, and a squeeze then leaves it alone."""
    pending = [tensor]
    for node in pending:
        if isinstance(node, ast.Subscript):
            ones = [axis for axis, part in enumerate(index_parts(node)) if index_part(code, part) == "one"]
            if not all(_lies_inside(node, axis, code) for axis in ones):
                return True
        if isinstance(node, ast.Name):
            pending += [each.value for each in code.definitions(node) if each.value and each.value not in pending]
        elif code.is_torch_call(node, "split"):
            return True
        elif isinstance(node, ast.Call) and code.is_torch_call(node, "interpolate", "upsample"):
            pending += node.args[:1]  # and not what its size is worked out from
        elif not code.is_torch_call(node, "unsqueeze", "view", "reshape"):
            pending += [child for child in children(node) if isinstance(child, ast.expr)]
    return False


def _lies_inside(subscript: ast.Subscript, axis: int, code: Code) -> bool:
    """Whether a slice is `x[i : i + 1]` under `for i in range(x.shape[0])`."""
    *earlier, part = index_parts(subscript)[: axis + 1]
    if not (isinstance(part, ast.Slice) and part.lower and all(isinstance(each, ast.Slice) for each in earlier)):
        return False
    match counted_range(code, part.lower):
        case [stop] if size := code.value(stop).size_of:
            return size[1] == axis and code.same_value(size[0], subscript.value)
    return False


def _assumed(call: ast.Call, tensor: ast.expr, dim: ast.expr, code: Code, hint: bool = False) -> Report:
    """The report for an axis that may not be 1. Scripted code cannot tell an export, so there it has no fix."""
    if code.scripted(call):
        advice = f"If axis {code.text(dim)} always has size 1, write a `reshape` that lists the other sizes."
        return Report(call, _MESSAGE, advice=advice, hint=hint)
    assumes = f"axis {code.text(dim)} has size 1 in every input that the graph will get"
    return Report(call, _MESSAGE, assumed(_TITLE, assumes, _by_helper(call, tensor, dim)), hint=hint)
