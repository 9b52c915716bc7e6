"""Reports a layer where it is built, and builds a subclass that exports in its place."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from exportable.authoring import Code, Harm, Helper, Report, Reports, graded
from exportable_rules.operators.swapping import faults
from exportable_rules.operators.swapping.conditions import unproven
from exportable_rules.operators.swapping.swap import Swap
from exportable_rules.swaps import layer_report, swap


def report_layer(
    entries: Sequence[Swap], operator: str, reference: ast.expr, call: ast.Call | None, code: Code
) -> Reports:
    """Report the name of a layer by the first entry that fits. `call` is None where the class is only passed on."""
    for entry in entries:
        everywhere = faults.of_swap(entry, operator)
        here = faults.in_this_export(everywhere, code)
        is_shown = _is_shown(entry, call, code)
        if not here or not (is_shown or _is_worth_a_try(entry, code)):
            continue
        way_out = faults.others_are_right(operator, everywhere)
        message = entry.message or faults.message(f"`{operator}` {entry.case}".strip(), everywhere, way_out)
        assumptions = [entry.assumes] if entry.assumes else []
        if not assumptions and not code.exporter:
            assumptions.append("your exporter and opset need it")
        edit = swap(reference, Helper(*entry.replacement.split(".")))
        fix = graded(entry.title or "Build a subclass that exports", assumptions, edit)
        harm = faults.worst(here)
        is_certain = is_shown and code.watched and (harm is not Harm.FAILS or code.failed())
        hint = entry.hint == "True" or not is_certain
        yield layer_report(Report(reference, message, fix, hint=hint, harm=harm, exporters=tuple(here)), operator, code)
        return


def _is_shown(entry: Swap, call: ast.Call | None, code: Code) -> bool:
    """Whether the source or the run shows that the layer is built as the entry describes."""
    if not entry.conditions:
        return True
    if call is None:
        return False
    given = entry.bind(call.args, {str(each.arg): each.value for each in call.keywords})
    return given is not None and unproven(entry, given, code, call) is not None


def _is_worth_a_try(entry: Swap, code: Code) -> bool:
    """A subclass tests its own settings, so after a failed export it may be built where those cannot be read."""
    if entry.message or not code.failed():
        return False
    if not entry.word:
        return True
    # The word has to be a string, a name or a keyword, and not just prose.
    spellings = (getattr(node, part, None) for node in ast.walk(code.module) for part in ("value", "id", "attr", "arg"))
    return entry.word in code.source.text and entry.word in spellings
