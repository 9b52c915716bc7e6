"""A cost volume, or any other stack of planes, that a loop writes into a blank tensor."""

import ast

from exportable.authoring import (
    After,
    Before,
    Code,
    Fix,
    Fresh,
    Harm,
    Hole,
    Replace,
    Report,
    Reports,
    Rule,
    Template,
    always,
    block,
    during_export,
    graded,
)
from exportable.facts.aliases import is_fresh
from exportable.facts.exceptions import inside_try
from exportable.syntax.nodes import contains, end, is_ellipsis, is_full_slice, start, walk
from exportable_rules.writes._canvas import (
    Canvas,
    canvas_made_by,
    given_sizes,
    loops_between,
    plane_axis,
    write_by_write,
)
from exportable_rules.writes._concatenation import Steps, around, assumptions, can_concatenate, is_position, new_part
from exportable_rules.writes._writes import Write, only_write, subscript

rule = Rule("volume-writes", Harm.NOT_PORTABLE)
_PLANES = Fresh("planes")


@rule.on(ast.Assign)
def filled_in_a_loop(statement: ast.Assign, code: Code) -> Reports:
    canvas = canvas_made_by(code, statement)
    if canvas is None or (axis := plane_axis(code, canvas)) is None:
        return
    fix = _stacked(code, canvas, axis) or write_by_write(code, canvas)
    first = next(write for write in canvas.writes if loops_between(code, canvas, write))
    message = f"each turn of the loop exports as a ScatterND that copies all of `{canvas.name.id}`"
    advice = None if fix else "Pad each plane, and `torch.stack` them after the loop."
    yield Report(first.target, message, fix, advice)


def _stacked(code: Code, canvas: Canvas, axis: int) -> Fix | None:
    """The fix that keeps a list of planes during export."""
    filling = _filling(code, canvas)
    planes = [_in_a_plane(code, write, axis) for write in canvas.writes]
    if not filling or None in planes or not _has_fixed_length(code, canvas, axis) or code.scripted(canvas.statement):
        return None
    holes: dict[str, Hole] = {"planes": _PLANES, "volume": canvas.name.id, "axis": axis}
    # Each write has a guard of its own, so the loop is not repeated. TorchScript wants the list on both of its paths.
    split = Before(filling[0], "{planes} = list({volume}.unbind({axis})) if {exporting}() else []", **holes)
    join = After(filling[-1], "{volume} = {torch}.stack({planes}, {axis}).contiguous()", **holes)
    has_planes = [Template("len({planes}) > 0", planes=_PLANES)] if _may_have_no_planes(code, canvas, axis) else []
    needed = [assumption for write in canvas.writes for assumption in assumptions(code, write)]
    edits = [always(split), *filter(None, planes), during_export(join, *has_planes)]
    return graded("Stack the planes during export", needed, *edits)


def _may_have_no_planes(code: Code, canvas: Canvas, axis: int) -> bool:
    sizes = given_sizes(code, canvas) or []
    return not (-len(sizes) <= axis < len(sizes) and code.integer(sizes[axis]))


def _in_a_plane(code: Code, write: Write, axis: int) -> Replace | None:
    """The write as an assignment to one item of the list."""
    parts = write.parts
    leading = parts[:axis] if axis >= 0 else parts[axis:]
    if not (write.assigns and write.value and only_write(code, write.statement) and can_concatenate(code, write)):
        return None
    if not -len(parts) <= axis < len(parts) or any(map(is_ellipsis, leading)) or not is_position(code, parts[axis]):
        return None
    if (axis < 0 and not any(map(is_ellipsis, parts))) or code.value(parts[axis]).sized:
        return None
    plane, rest = subscript(_PLANES, [parts[axis]]), [part for part in parts if part is not parts[axis]]
    part = new_part(code, write)
    if all(map(is_full_slice, rest)) and not is_fresh(code, write.value):  # The loop may change the value later.
        part = Steps(part.lines, Template("{part}.clone()", part=part.result))
    lines, whole = around(code, plane, rest, part)
    lines.append(Template("{plane} = {whole}", plane=plane, whole=whole))
    return Replace(write.statement, block(lines))


def _has_fixed_length(code: Code, canvas: Canvas, axis: int) -> bool:
    """`unbind` gives as many planes as the example has."""
    if (seen := code.seen(canvas.statement.value)) and seen.sizes is not None:
        return not {axis, axis + len(seen.sizes)} & seen.dynamic_axes
    sizes = given_sizes(code, canvas) or []
    return -len(sizes) <= axis < len(sizes) and not code.value(sizes[axis]).sized


def _filling(code: Code, canvas: Canvas) -> list[ast.stmt]:
    """The statements from the first write to the last, if nothing else sees the volume until they are done."""
    later = code.after(canvas.statement)
    places = [place for place, each in enumerate(later) for write in canvas.writes if contains(each, write.statement)]
    if len(places) < len(canvas.writes) or inside_try(code, last := later[places[-1]]):
        return []
    function = code.function(last)
    if any(start(use) < end(last) or code.function(use) is not function for use in canvas.other_uses):
        return []
    for statement in later[: places[-1] + 1]:
        for node in walk(statement):
            if isinstance(node, ast.Name) and node.id == canvas.name.id and not isinstance(node.ctx, ast.Load):
                return []
            if isinstance(node, (ast.Break, ast.Continue)) and not _stays_inside(code, node, statement):
                return []
    return later[places[0] : places[-1] + 1]


def _stays_inside(code: Code, jump: ast.stmt, statement: ast.stmt) -> bool:
    return any(isinstance(loop, (ast.For, ast.While)) and contains(statement, loop) for loop in code.ancestors(jump))
