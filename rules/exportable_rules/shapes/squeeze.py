"""`x.squeeze(dim)` drops the axis only if its size is 1. Where the exporter cannot tell that size, it writes an If
whose branches differ in rank, and TensorRT refuses that.

| What is known of the axis | The fix |
| --- | --- |
| The source proves a size of 1 | `reshape`, `select` or an index, at all times. `_spellings.py` chooses. |
| It is 1 unless a slice is empty, or a layer is replaced | The helper `_drop_axis`, as a safe fix. |
| Nothing | That helper, as a fix that assumes a size of 1. |

The helper reshapes only during export, and only if the example's size is 1. Its graph then fails on any other size.
Scripted code cannot tell that it is being exported, so it gets only the fixes of the first row.
"""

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
from exportable.facts.sizes.unit_axes import as_built, is_channel_axis
from exportable.facts.values import Value
from exportable_rules.shapes._empty_slices import may_be_an_empty_slice
from exportable_rules.shapes._spellings import RESHAPE, identity_fix, reshape_is_right_when_empty

rule = Rule("squeeze", Harm.NOT_PORTABLE, exporters=TORCHSCRIPT)

_MESSAGE = "`squeeze` can export as an If whose branches differ in rank"
_DROP_AXIS = Helper("squeeze", "_drop_axis")


@rule.on_call("squeeze")
def squeeze(call: ast.Call, code: Code) -> Reports:
    arguments = code.arguments(call, "input", "dim") if code.is_torch_call(call, "squeeze") else None
    if not arguments or "input" not in arguments:
        return
    operand, dim = arguments["input"], arguments.get("dim") or arguments.get("axis")
    facts = code.value(operand)
    if facts.weight:  # The exporter knows a weight's shape, and writes no If.
        return
    if not facts.is_tensor and not isinstance(operand, (ast.Name, ast.Call, ast.Subscript)):
        return  # What may be no tensor counts only where it looks like an activation, which `self.table` does not.
    report = _report_without_axis(call, operand, code) if dim is None else _report_with_axis(call, operand, dim, code)
    if report:
        yield report


@rule.on_call("squeeze_")
def squeeze_in_place(call: ast.Call, code: Code) -> Reports:
    """Report `x.squeeze_(1)`. The fix makes it an ordinary squeeze, which then gets its own fix."""
    if not (isinstance(call.func, ast.Attribute) and code.is_torch_call(call, "squeeze_") and call.args):
        return
    operand, statement = call.func.value, code.parent(call)
    if isinstance(statement, ast.Expr) and isinstance(operand, ast.Name):
        # x.squeeze_(1)   ->   x = x.squeeze(1)
        edit = Replace(statement, "{x} = {x}.squeeze({axes})", x=operand, axes=call.args)
    elif isinstance(operand, ast.Call) and not isinstance(statement, ast.Expr):
        # y = f(x).squeeze_(1)   ->   y = f(x).squeeze(1)
        edit = Replace(call, "{x}.squeeze({axes})", x=operand, axes=call.args)
    else:
        return
    fix = assumed("Squeeze out of place during export", "no other name holds this tensor", edit)
    yield Report(call, _MESSAGE, None if code.scripted(call) else fix, hint=_target_accepts_if(code))


def _report_with_axis(call: ast.Call, operand: ast.expr, dim: ast.expr, code: Code) -> Report | None:
    """The cases go from the most that is known of the axis to the least."""
    facts, literal_dim = code.value(operand), code.value(dim).constant
    axes = literal_dim if isinstance(literal_dim, tuple) else (literal_dim,)

    # x.mean(1, keepdim=True).squeeze(1)
    # Where this case has no fix, as for a slice in scripted code, the later ones apply.
    is_size_one = all(type(axis) is int and axis in facts.ones for axis in axes)
    if is_size_one and (fix := _fix_for_size_one(call, operand, axes, code)):
        return Report(call, _MESSAGE, fix)

    # x.squeeze((2, 3))
    if code.value(dim).kind is Kind.SEQUENCE:
        return Report(call, _MESSAGE, advice="Squeeze one axis at a time, or reshape.", hint=True)

    # A run showed another size than 1. The squeeze does nothing there, so a reshape would be wrong.
    if _had_another_size(facts, code.value(dim)):
        return None

    # self.pool(x).squeeze(2), after `self.pool = nn.AdaptiveAvgPool1d(1)`
    # Other code may replace the layer. The helper then squeezes as before, unless the example's size is 1 all the same.
    with_own_layers = as_built(code, operand)
    if type(literal_dim) is int and _has_size_one(with_own_layers, literal_dim):
        is_certain = with_own_layers.proven and reshape_is_right_when_empty(with_own_layers, literal_dim)
        if is_certain and not code.scripted(call):
            return Report(call, _MESSAGE, safe(RESHAPE, _helper_call(call, operand, dim)))
        return _report_assuming_size_one(call, operand, dim, code, hint=False)

    # The export ran, and this target takes the If. An axis that was 1 in every run may be a pooled length that grows
    # with larger inputs, so there is only advice, unless it is a channel axis.
    graph_serves = _target_accepts_if(code) and code.watched and not code.failed()
    if graph_serves and not _is_channel_axis(operand, dim, code):
        advice = "Reshape instead if this axis has size 1 for every input, however large."
        return Report(call, _MESSAGE, advice=advice, hint=True)

    # x.squeeze(1), of which nothing is known
    return _report_assuming_size_one(call, operand, dim, code, hint=_target_accepts_if(code))


def _fix_for_size_one(call: ast.Call, operand: ast.expr, axes: tuple[int, ...], code: Code) -> Fix | None:
    """The fix for axes to which the source gives a size of 1."""
    if not may_be_an_empty_slice(operand, code):
        return identity_fix(call, operand, axes, code)
    # x[:, 2:3].squeeze(1)   ->   _drop_axis(x[:, 2:3], 1)
    if len(axes) == 1 and code.value(operand).is_tensor and not code.scripted(call):
        return safe(RESHAPE, _helper_call(call, operand, axes[0]))
    return None


def _report_assuming_size_one(call: ast.Call, operand: ast.expr, dim: ast.expr, code: Code, hint: bool) -> Report:
    if code.scripted(call):
        advice = f"If axis {code.text(dim)} always has size 1, write a `reshape` that lists the other sizes."
        return Report(call, _MESSAGE, advice=advice, hint=hint)
    assumes = f"axis {code.text(dim)} has size 1 in every input that the graph will get"
    return Report(call, _MESSAGE, assumed(RESHAPE, assumes, _helper_call(call, operand, dim)), hint=hint)


def _report_without_axis(call: ast.Call, operand: ast.expr, code: Code) -> Report | None:
    """The report of `x.squeeze()`. After a run, its fix drops only the axes that were 1 for every input."""
    facts = code.value(operand)
    if not facts.is_tensor:
        return None
    # x.squeeze(), of shape (batch, 8, 1, 1)   ->   _drop_axis(_drop_axis(x, 3), 2)
    squeezed: Hole = operand
    for axis, size in reversed(list(enumerate((facts.seen and facts.seen.sizes) or ()))):
        if size == 1:
            squeezed = Template("{f}({x}, {axis})", f=_DROP_AXIS, x=squeezed, axis=axis)
    fix = None
    if squeezed is not operand and not code.scripted(call):
        assumes = "the result does not depend on whether a dynamic axis of size 1 is dropped"
        fix = assumed("Drop only the fixed axes during export", assumes, Replace(call, "{new}", new=squeezed))
    message = "`squeeze()` with no axis also drops a batch of 1, so the graph's rank depends on its input"
    return Report(call, message, fix, "Name the axes to drop, as in `flatten(1)` or `squeeze(-1)`.", hint=True)


def _helper_call(call: ast.Call, operand: ast.expr, dim: Hole) -> Edit:
    """`_drop_axis(x, dim)` in the place of the squeeze. It needs no guard, since the helper has its own."""
    return always(Replace(call, "{f}({x}, {dim})", f=_DROP_AXIS, x=operand, dim=dim))


def _target_accepts_if(code: Code) -> bool:
    """Only TensorRT refuses the If. For other runtimes a squeeze that is not proven is just a hint."""
    return not code.target.startswith("tensorrt")


def _has_size_one(facts: Value, axis: int) -> bool:
    """Whether an axis has size 1, if need be on the guess that there is a batch axis: axis 2 of rank 4 is axis -2.

    That guess is no proof, so it serves only the fixes that call the helper.
    """
    return axis in facts.ones or bool(facts.batched_rank and axis >= 0 and axis - facts.batched_rank in facts.ones)


def _had_another_size(facts: Value, dim: Value) -> bool:
    """Whether a run showed the axis at a size other than 1. A size that varied is None, and so counts."""
    if facts.seen is None or facts.seen.sizes is None:
        return False
    sizes, axes = facts.seen.sizes, [dim.constant] if dim.seen is None else dim.seen.values
    return any(type(axis) is int and -len(sizes) <= axis < len(sizes) and sizes[axis] != 1 for axis in axes)


def _is_channel_axis(operand: ast.expr, dim: ast.expr, code: Code) -> bool:
    """Whether each value that `dim` took in the run names an axis that no input is likely to change."""
    axes = seen.values if (seen := code.seen(dim)) else [code.integer(dim)]
    return all(isinstance(axis, int) and is_channel_axis(code, operand, axis) for axis in axes)
