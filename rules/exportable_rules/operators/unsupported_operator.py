"""An operator that an exporter lacks, or mistranslates, becomes plain operators during export."""

import ast

from exportable.authoring import Code, Harm, Reports, Rule
from exportable_rules.operators.swapping.calls import Use, layer_called
from exportable_rules.operators.swapping.reports import Table, report, serve
from exportable_rules.operators.table import BY_RULE, layer_calls

rule = Rule("unsupported-operator", Harm.FAILS)
serve(rule, BY_RULE[rule.name])

_LAYERS = Table(layer_calls.SWAPS)


@rule.on(ast.Call, watched=True)
def layer_call(call: ast.Call, code: Code) -> Reports:
    if name := layer_called(call, code):
        use = Use(call, name, [call.func, *call.args], {each.arg: each.value for each in call.keywords})
        if match := _LAYERS.match(use, code):
            yield from report(match, code)
