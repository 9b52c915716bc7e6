"""Padding that is spelled as a write into a larger tensor."""

import ast

from exportable.authoring import Code, Fix, Harm, Hole, Replace, Report, Reports, Rule, delete, safe
from exportable.syntax.nodes import end, last_name, start
from exportable_rules.writes._canvas import Canvas, canvas_made_by, is_padded
from exportable_rules.writes._pad_amounts import pad_amounts
from exportable_rules.writes._writes import functional

rule = Rule("canvas-padding", Harm.NOT_PORTABLE)


@rule.on(ast.Assign)
def padding_by_writing(statement: ast.Assign, code: Code) -> Reports:
    canvas = canvas_made_by(code, statement)
    if canvas is None or not is_padded(code, canvas):
        return
    edits = [edit for write in canvas.writes if (edit := functional(code, write))]
    fix = _as_pad(code, canvas) or (safe("Pad without scattering during export", *edits) if edits else None)
    message = f"padding by writing into `{canvas.name.id}` exports as ScatterND"
    yield Report(canvas.writes[0].target, message, fix, None if fix else "Use `F.pad` or `torch.cat`.")


def _as_pad(code: Code, canvas: Canvas) -> Fix | None:
    write, call = canvas.writes[0], canvas.statement.value
    statement, value = write.statement, write.value
    # TensorRT 7 refuses the Pad that the exporter writes.
    if len(canvas.writes) > 1 or code.target == "tensorrt-7" or statement not in code.after(canvas.statement):
        return None
    if not (isinstance(statement, ast.Assign) and len(statement.targets) == 1 and isinstance(value, ast.Name)):
        return None
    if not (isinstance(call, ast.Call) and code.is_pure(call) and code.is_pure(statement)):
        return None
    untouched = all(use is write.tensor or start(use) > end(statement) for use in code.uses(canvas.name))
    if not (untouched and code.unchanged(call, statement) and _made_like(code, call, value)):
        return None
    if any(not isinstance(between, ast.Assign) or not code.is_pure(between) for between in _between(code, canvas)):
        return None
    sizes, fill = _sizes_and_fill(code, call)
    if sizes is None or fill is None or not (amounts := pad_amounts(code, sizes, write)):
        return None
    # `F.pad` keeps a channels-last layout, which a later `view` would refuse.
    text = "{name} = {F}.pad({value}, ({amounts}){fill}).contiguous()"
    holes: dict[str, Hole] = {"name": canvas.name.id, "value": value, "amounts": amounts}
    return safe("Use `F.pad`", delete(canvas.statement), Replace(statement, text.replace("{fill}", fill), **holes))


def _between(code: Code, canvas: Canvas) -> list[ast.stmt]:
    later = code.after(canvas.statement)
    return later[: later.index(canvas.writes[0].statement)]


def _made_like(code: Code, call: ast.Call, value: ast.expr) -> bool:
    """Whether the canvas has the value's type and device, so that the write casts nothing."""
    options = {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg not in ("size", "fill_value")}
    if isinstance(call.func, ast.Attribute) and call.func.attr.startswith("new_"):
        return not options and code.same_value(call.func.value, value)
    return set(options) == {"dtype", "device"} and all(
        isinstance(given, ast.Attribute) and given.attr == name and code.same_value(given.value, value)
        for name, given in options.items()
    )


def _sizes_and_fill(code: Code, call: ast.Call) -> tuple[list[ast.expr] | None, str | None]:
    """The canvas's sizes, and its fill as the last argument of `F.pad`."""
    kind = (last_name(call.func) or "").removeprefix("new_")
    keywords = {keyword.arg: keyword.value for keyword in call.keywords}
    given = [*call.args, *(keywords[name] for name in ("size", "fill_value") if name in keywords)]
    fill = {"zeros": "", "ones": ", value=1.0"}.get(kind)
    if kind == "full" and len(given) == 2:
        node = given.pop()
        constant = code.value(node).constant
        if isinstance(constant, (int, float)) and abs(constant) < 2**53:
            fill = f", value={float(constant)!r}"
        elif code.text(node).replace("'", '"') in ('float("inf")', 'float("-inf")', '-float("inf")'):
            fill = f", value={code.text(node)}"
    sizes = given[0].elts if len(given) == 1 and isinstance(given[0], (ast.Tuple, ast.List)) else given
    return None if any(isinstance(size, ast.Starred) for size in sizes) else sizes, fill
