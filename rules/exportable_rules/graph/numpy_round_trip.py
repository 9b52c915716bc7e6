"""A tensor made from a NumPy array that depends on the input: the export keeps the example's array."""

import ast

from exportable.authoring import Code, Harm, Kind, Report, Reports, Rule, assumed, safe
from exportable.facts.dependence import array_source
from exportable_rules.graph._numpy_names import ENTRIES
from exportable_rules.graph._translation import Translation, Untranslatable, entered

rule = Rule("numpy-round-trip", Harm.WRONG)
_TITLE = "Compute it with torch during export"


@rule.on_call(*ENTRIES)
def back_from_numpy(call: ast.Call, code: Code) -> Reports:
    array = entered(code, call)
    if array is None or not (cause := array_source(code, array)):
        return
    on_values = code.value(cause).kind in (Kind.TENSOR, Kind.ARRAY)
    message = (
        f"NumPy computes this from {'a tensor' if on_values else 'a size'}, and the graph keeps the example's result"
    )
    # Dynamo traces through much of NumPy.
    hint = code.exporter == "dynamo" and not code.failed()
    translation = Translation(code)
    try:
        edits = translation.edits(code.statement(call))
    except Untranslatable as obstacle:
        advice = f"Write it with torch. There is no translation for `{obstacle}`."
        yield Report(call, message, advice=advice, hint=hint)
    else:
        assumption = "torch's operators and float32 are close enough to NumPy's and float64"
        yield Report(
            call, message, safe(_TITLE, *edits) if translation.exact else assumed(_TITLE, assumption, *edits), hint=hint
        )
