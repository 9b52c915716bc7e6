import ast

from exportable.authoring import Code, Harm, Helper, Kind, Report, Reports, Rule, Template, assumed
from exportable.facts.torch_layers import is_layer
from exportable.syntax.nodes import bind
from exportable_rules.calls import UNCOMPILED_GUARD, forked

rule = Rule("transposed-size", Harm.WRONG)


@rule.on(ast.Call, mentions=("ConvTranspose",))
def layer(call: ast.Call, code: Code) -> Reports:
    given = bind(call, ("input", "output_size")) or {}
    if set(given) != {"input", "output_size"} or code.scripted(call):
        return
    if not any(is_layer(code, call.func, "torch.nn", f"ConvTranspose{axes}d") for axes in (1, 2, 3)):
        return
    x, size = given["input"], given["output_size"]
    if code.value(size).kind is not Kind.NONE and code.value(x).dynamic is not False:
        instead = Template(
            "{f}({arguments})", f=Helper("layer_sizes", "_transposed_to"), arguments=[call.func, x, size]
        )
        edit = forked(code, call, instead, UNCOMPILED_GUARD)
        fix = assumed("Cut the largest output during export", "the layer has no hook", edit) if edit else None
        yield Report(call, "the graph keeps the `output_padding` that the example's sizes gave", fix, hint=True)
