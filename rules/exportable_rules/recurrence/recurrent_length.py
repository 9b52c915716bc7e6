import ast

from exportable.authoring import (
    DYNAMO,
    After,
    Before,
    Code,
    Edit,
    Failure,
    Fresh,
    Harm,
    Hole,
    Replace,
    Report,
    Reports,
    Rule,
    Template,
    always,
    assumed,
    during_export,
)
from exportable.facts.effects import can_hoist
from exportable.facts.export_paths import is_beside_export_path
from exportable.facts.packing import is_packed, output_is_unused
from exportable.facts.sizes.traced import has_dynamic_axis
from exportable.facts.torch_layers import LAYER_WORDS, RECURRENT, layer_call, recurrent_option
from exportable.syntax.guard import mentions_guard
from exportable.syntax.nodes import integer, names_in
from exportable_rules.recurrence._onnx_operator import ASSUMES, DYNAMO_ONNX, onnx_operator, unbatched_onnx_operator

rule = Rule("recurrent-length", Harm.WRONG, DYNAMO)

_WHY = "or the exporter gives it the example's length"


@rule.on(ast.Call, mentions=LAYER_WORDS)
def layer(call: ast.Call, code: Code) -> Reports:
    run = layer_call(code, call)
    if not run or run.name not in RECURRENT or not (x := run.arguments.get("input")):
        return
    if is_packed(code, x) or code.scripted(call) or is_beside_export_path(code, call):
        return
    batch_first = recurrent_option(code, run, "batch_first")
    unbatched = code.value(x).likely_rank == 2
    axis = 0 if unbatched else int(batch_first) if isinstance(batch_first, bool) else None
    if code.watched and not has_dynamic_axis(code, x, *([0, 1] if axis is None else [axis])):
        return
    fixes = []
    # An `nn.RNN` is unrolled, and some lengths stop the exporter inside the layer.
    stops = run.name == "RNN" or (code.blamed(call) and code.failed(Failure.ANY))
    if not stops and (_is_sliced(code, call) or output_is_unused(code, call)):
        return
    # With time first, the example's length is already in a Reshape of the layer's own.
    if not stops and axis != 0 and (edits := _slice(code, call)):
        fixes.append(assumed("Slice the output to its own length", "the layer's input is not packed", *edits))
    order = Template("{layer}.batch_first", layer=run.layer or "self")
    if unbatched:
        operator = unbatched_onnx_operator(code, run, x)
    else:
        operator = onnx_operator(code, run, x, "None", order if axis is None else str(batch_first))
    if operator:
        edit = during_export(Replace(call, operator), scripts=False, test=DYNAMO_ONNX)
        fixes.append(assumed("Export the layer as ONNX's own operator", f"its input is not packed, {ASSUMES}", edit))
    yield Report(
        call,
        f"the dynamo exporter takes the length of this `nn.{run.name}` for the example's",
        next(iter(fixes), None),
        "export with `dynamo=False`, which keeps the length dynamic",
        hint=True,
        fallbacks=fixes[1:],
    )


def _slice(code: Code, call: ast.Call) -> list[Edit]:
    """All of the output, by a size that is read while it is still a symbol."""

    def whole(output: Hole) -> Template:
        return Template("{y}[:, : {y}.size(1)]", y=output)

    def rebind(name: Hole, value: Template) -> Template:
        return Template(f"{{name}} = {{value}}  # {_WHY}", name=name, value=value)

    statement, parent = code.statement(call), code.parent(call)
    first = parent if isinstance(parent, ast.Subscript) and integer(parent.slice) == 0 else None
    match statement:
        case ast.Assign(targets=[ast.Tuple(elts=[ast.Name(id=name), _])], value=value) if value is call:
            return [After(statement, rebind(name, whole(name)))]
        case ast.Assign(targets=[ast.Name(id=name)], value=value) if value is first:
            return [After(statement, rebind(name, whole(name)))]
        case ast.Assign(targets=[ast.Name(id=name)], value=value) if value is call:
            pair = Template("{output}, {name}[1]", output=whole(f"{name}[0]"), name=name)
            return [After(statement, rebind(name, pair))]
    if not can_hoist(code, call):
        return []
    output = Fresh("output")
    names = Template("{output}" if first else "{output}, {state}", output=output, state=Fresh("state"))
    hoisted = first or call
    return [
        always(Before(statement, "{names} = {call}", names=names, call=hoisted)),
        always(Replace(hoisted, names)),
        Before(statement, rebind(output, whole(output))),
    ]


def _is_sliced(code: Code, call: ast.Call) -> bool:
    """Whether the next statement gives the output another value during export."""
    match code.statement(call), code.after(code.statement(call))[:1]:
        case ast.Assign(targets=[target]), [ast.If(test=test, body=[ast.Assign(targets=[ast.Name(id=name)])])]:
            return mentions_guard(test) and name in names_in(target)
    return False
