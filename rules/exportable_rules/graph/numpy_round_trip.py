"""A tensor made from a NumPy array that depends on the input: the export keeps the example's array."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from exportable.authoring import Harm, Report, Rule, assumed, safe
from exportable.facts.aliases import history
from exportable.facts.code import Code
from exportable.facts.values import Kind, Value
from exportable.syntax.nodes import last_name
from exportable_rules.graph._numpy_names import ENTRIES
from exportable_rules.graph._translation import Translation, Untranslatable, entered

rule = Rule("numpy-round-trip", Harm.WRONG)
_TITLE = "Compute it with torch during export"


@rule.on_call(*ENTRIES)
def back_from_numpy(call: ast.Call, code: Code) -> Iterator[Report]:
    array = entered(code, call)
    if array is None or not (cause := _dependence(code, array)):
        return
    on_values = code.value(cause).kind in (Kind.TENSOR, Kind.ARRAY)
    message = (
        f"NumPy computes this from {'a tensor' if on_values else 'a size'}, and the graph keeps the example's result"
    )
    # Dynamo traces through much of NumPy.
    hint = code.exporter == "dynamo" and not code.error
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


def _dependence(code: Code, array: ast.expr) -> ast.expr | None:
    """The tensor or size that an array is worked out from."""
    pending, seen = [array], set()
    sizes = []
    while pending:
        node = pending.pop()
        if node in seen:
            continue
        seen.add(node)
        value = code.value(node)
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and last_name(node.func) == "numpy":
            if not code.value(node.func.value).weight:
                return node
        elif value.is_tensor and (value.proven or value.seen):
            if not value.weight:
                return node
        elif _holds_numbers(value) and (value.sized or value.valued):
            sizes += [node] if value.dynamic is not False or value.valued else []
        elif isinstance(node, ast.Name):
            pending += [found.value for found in history(code, node) if found.value]
            pending += _stored_into(code, node)
        elif not (isinstance(node, ast.Attribute) and node.attr in ("shape", "dtype", "device", "ndim")):
            pending += _operands(node)
    return sizes[0] if sizes else None


def _holds_numbers(value: Value) -> bool:
    if value.kind is Kind.SEQUENCE:
        return bool(value.seen.values) if value.seen else value.item().is_number
    return value.is_number or value.kind is Kind.SHAPE


def _operands(node: ast.expr) -> list[ast.expr]:
    keywords = [keyword.value for keyword in getattr(node, "keywords", ())]
    return [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)] + keywords


def _stored_into(code: Code, name: ast.Name) -> list[ast.expr]:
    """What assignments such as `array[i] = value` put into it."""
    found = []
    for definition in code.definitions(name):
        for use in code.uses(definition.node) if isinstance(definition.node, ast.Name) else ():
            target, statement = code.parent(use), code.statement(use)
            if isinstance(target, ast.Subscript) and isinstance(target.ctx, ast.Store) and target.value is use:
                found += [
                    target.slice,
                    *([statement.value] if isinstance(statement, (ast.Assign, ast.AugAssign)) else []),
                ]
    return found
