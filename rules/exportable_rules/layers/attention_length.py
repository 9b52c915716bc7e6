import ast

from exportable.authoring import (
    TORCHSCRIPT,
    TRACING,
    Code,
    Failure,
    Harm,
    Helper,
    Replace,
    Report,
    Reports,
    Rule,
    assumed,
    during_export,
    safe,
)
from exportable.facts.export_paths import is_beside_export_path
from exportable.facts.torch_layers import LAYER_WORDS, layer_call
from exportable.syntax.nodes import bind, dotted, same

rule = Rule("attention-length", Harm.WRONG, TORCHSCRIPT)

_HELPER = Helper("unpacked_attention", "_with_any_length")
_MESSAGE = "`nn.MultiheadAttention` keeps the example's length where one tensor is both its key and its value"


@rule.on(ast.Call, mentions=LAYER_WORDS)
def layer(call: ast.Call, code: Code) -> Reports:
    run = layer_call(code, call)
    if run and run.name == "MultiheadAttention":
        yield from _attention(code, call, run.arguments.get("key"), run.arguments.get("value"))
    elif run and run.name.startswith("Transformer") and run.layer:
        yield from _transformer(code, call, run.layer)
    elif code.watched and code.blamed(call) and _is_sequence_of_layers(code, call.func):
        yield from _transformer(code, call, call.func)


@rule.on_call("multi_head_attention_forward")
def function(call: ast.Call, code: Code) -> Reports:
    if code.is_torch_call(call, "multi_head_attention_forward"):
        given = bind(call, ["query", "key", "value", *map(str, range(len(call.args)))]) or {}
        yield from _attention(code, call, given.get("key"), given.get("value"))


def _attention(code: Code, call: ast.Call, key: ast.expr | None, value: ast.expr | None) -> Reports:
    # A value that is worked out at the call is a new tensor, unless the run says otherwise.
    if not (key and value) or isinstance(value, ast.IfExp) or not _matters(code, call, value):
        return
    if code.blamed(call) or (dotted(value) and (code.watched or same(code.origin(key), code.origin(value)))):
        edit = during_export(Replace(value, "{x}.clone()", x=value), test=TRACING)
        yield Report(call, _MESSAGE, safe("Copy the value during export", edit), hint=True)


def _transformer(code: Code, call: ast.Call, layer: ast.expr) -> Reports:
    inputs = [*call.args, *(keyword.value for keyword in call.keywords)]
    if is_beside_export_path(code, call) or not any(_matters(code, call, each) for each in inputs):
        return
    text = "{f}({arguments}" + "".join(f", {each.arg}={{{each.arg}}}" for each in call.keywords) + ")"
    keywords = {str(keyword.arg): keyword.value for keyword in call.keywords}
    edit = Replace(call, text, f=_HELPER, arguments=[layer, *call.args], **keywords)
    assumes = "each attention in the layer is given its key and value by position"
    fix = assumed(
        "Copy each attention's value during export", assumes, during_export(edit, scripts=False, test=TRACING)
    )
    yield Report(call, _MESSAGE, fix, hint=True)


def _matters(code: Code, call: ast.Call, x: ast.expr) -> bool:
    """The copy also keeps the layer off its fused kernel, which it takes under `no_grad`."""
    return not code.scripted(call) and (code.value(x).dynamic is not False or code.failed(Failure.FUSED_ATTENTION))


def _is_sequence_of_layers(code: Code, layer: ast.expr) -> bool:
    seen = code.seen(layer)
    if not seen or "torch.nn.modules.container.Sequential" not in seen.classes:
        return False
    return any("TransformerEncoder" in built.code.source.text for built in code.value(layer).built)
