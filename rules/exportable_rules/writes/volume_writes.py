"""A cost volume, or any other stack of planes, that a loop writes into a blank tensor."""

import ast

from exportable.authoring import After, Code, Fix, Harm, Helper, Report, Reports, Rule, safe
from exportable.facts.exceptions import inside_try
from exportable.syntax.nodes import contains, end, start, walk
from exportable_rules.writes._canvas import Canvas, canvas_made_by, loops_between, plane_axis
from exportable_rules.writes._writes import functional

rule = Rule("volume-writes", Harm.NOT_PORTABLE)


@rule.on(ast.Assign)
def filled_in_a_loop(statement: ast.Assign, code: Code) -> Reports:
    canvas = canvas_made_by(code, statement)
    if canvas is None or (axis := plane_axis(code, canvas)) is None:
        return
    edits = [edit for write in canvas.writes if (edit := functional(code, write))]
    fix = _stack(code, canvas, axis) or safe("Write without scattering during export", *edits) if edits else None
    first = next(write for write in canvas.writes if loops_between(code, canvas, write))
    message = f"each turn of the loop exports as a ScatterND that copies all of `{canvas.name.id}`"
    yield Report(first.target, message, fix, None if fix else "Pad each plane, and `torch.stack` them after the loop.")


def _stack(code: Code, canvas: Canvas, axis: int) -> Fix | None:
    """Only assignments may see the stand-in, from the canvas's creation to the statement with the last write."""
    later = code.after(canvas.statement)
    last = next((statement for statement in later if contains(statement, canvas.writes[-1].statement)), None)
    if last is None or inside_try(code, last) or not all(write.assigns for write in canvas.writes):
        return None
    function = code.function(last)
    if any(start(use) < end(last) or code.function(use) is not function for use in canvas.other_uses):
        return None
    for statement in later[: later.index(last) + 1]:
        for node in walk(statement):
            if isinstance(node, ast.Name) and node.id == canvas.name.id and not isinstance(node.ctx, ast.Load):
                return None
            if isinstance(node, (ast.Break, ast.Continue)) and not _stays_inside(code, node, statement):
                return None
    name = canvas.name.id
    return safe(
        "Pad the planes and stack them during export",
        After(canvas.statement, "{v} = {planes}({v}, {axis})", v=name, planes=Helper("planes", "_planes"), axis=axis),
        After(last, "{v} = {stacked}({v})", v=name, stacked=Helper("planes", "_stacked")),
    )


def _stays_inside(code: Code, jump: ast.stmt, statement: ast.stmt) -> bool:
    return any(isinstance(loop, (ast.For, ast.While)) and contains(statement, loop) for loop in code.ancestors(jump))
