"""A sample with no batch axis gets one during export."""

import ast

from exportable.authoring import Code, Harm, Reports, Rule
from exportable_rules.operators.swapping.calls import Use
from exportable_rules.operators.swapping.reports import Table, report, serve
from exportable_rules.operators.table import ranks

rule = Rule("unbatched-input", Harm.FAILS)
serve(rule, ranks.SWAPS, watched=True)

_LAYERS = Table(ranks.LAYER_CALLS)


@rule.on(ast.Call, watched=True)
def layer_call(call: ast.Call, code: Code) -> Reports:
    """A layer may serve both ranks, so the fix is at its call."""
    layer, result = code.seen(call.func), code.seen(call)
    if layer and layer.classes and layer.classes[0].startswith("torch.nn.") and result and result.types == {"tensor"}:
        name = f"nn.{layer.classes[0].rpartition('.')[2]}"
        if match := _LAYERS.match(Use(call, name, call.args, {each.arg: each.value for each in call.keywords}), code):
            yield from report(match, code)
