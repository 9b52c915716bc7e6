"""A tensor made from a NumPy array that depends on the input: the export keeps the example's array."""

from __future__ import annotations

import ast

from exportable.authoring import (
    After,
    Code,
    Edit,
    Edited,
    Fix,
    Harm,
    Kind,
    Replace,
    Report,
    Reports,
    Rule,
    assumed,
    delete,
    safe,
)
from exportable.syntax.nodes import Function, blocks, same, start
from exportable_rules.graph._array_statements import Translation, source_of
from exportable_rules.graph._array_terms import Untranslatable, entered, template
from exportable_rules.graph._numpy_names import ENTRIES

rule = Rule("numpy-round-trip", Harm.WRONG)


@rule.on_call(*ENTRIES)
def back_from_numpy(call: ast.Call, code: Code) -> Reports:
    array, function = entered(code, call), code.function(call)
    if array is None or function is None or not (cause := source_of(code, array)):
        return
    on_values = code.value(cause).kind in (Kind.TENSOR, Kind.ARRAY)
    message = (
        f"NumPy computes this from {'a tensor' if on_values else 'a size'}, and the graph keeps the example's result"
    )
    fixes, advice = [], None
    # A tensor's own type is not known, and TensorRT has no float64.
    for in_place in (False,) if on_values or code.target.startswith("tensorrt") else (True, False):
        try:
            translation = _translation(code, function, array, in_place)
            fixes.append((_in_place if in_place else _during_export)(translation, function))
        except Untranslatable as obstacle:
            advice = f"Write it with torch. There is no translation for `{obstacle}`."
    # Dynamo traces through much of NumPy.
    hint = code.exporter == "dynamo" and not code.failed()
    yield Report(call, message, next(iter(fixes), None), None if fixes else advice, hint, fixes[1:])


def _translation(code: Code, function: Function, array: ast.expr, precise: bool) -> Translation:
    try:
        (translation := Translation(code, precise, constants=True)).run(function, [array])
    except Untranslatable:
        (translation := Translation(code, precise, constants=False)).run(function, [array])
    return translation


def _in_place(translation: Translation, function: Function) -> Fix:
    code = translation.code
    edits: list[Edit] = [
        delete(code.statement(old)) if _assigns_itself(code, old, translation.changes[old]) else edit
        for old, edit in _replacements(translation).items()
    ]
    edits += _twins(translation, function)
    doubts = list(dict.fromkeys(translation.doubts))
    title = "Compute it with torch"
    return assumed(title, ", and that ".join(doubts[:3]), *edits) if doubts else safe(title, *edits)


def _during_export(translation: Translation, function: Function) -> Fix:
    code, replacements = translation.code, _replacements(translation)
    runs: list[list[ast.stmt]] = []
    for statement in sorted({code.statement(node) for node in replacements}, key=start):
        if blocks(statement):
            raise translation.refuse(statement)
        later = code.after(runs[-1][-1]) if runs else []
        between = later[: later.index(statement)] if statement in later else None
        if between is not None and len(between) < 3 and not any(map(blocks, between)):
            runs[-1] += [*between, statement]
        else:
            runs.append([statement])
    text = "if {exporting}():\n    {torch_arm}\nelse:\n    {numpy_arm}"
    edits = []
    for run in runs:
        inside = [edit for node, edit in replacements.items() if code.statement(node) in run]
        edits.append(Replace(run, text, torch_arm=Edited(run, *inside), numpy_arm=run))
    assumption = "torch's operators and float32 are close enough to NumPy's and float64"
    return assumed("Compute it with torch during export", assumption, *edits, *_twins(translation, function))


def _replacements(translation: Translation) -> dict[ast.AST, Replace]:
    changes, code = translation.changes, translation.code
    return {
        old: Replace(old, template(new))
        for old, new in changes.items()
        if isinstance(old, ast.stmt) or (isinstance(old, ast.expr) and code.statement(old) not in changes)
    }


def _assigns_itself(code: Code, old: ast.AST, new: ast.AST) -> bool:
    statement = code.parent(old)
    return isinstance(statement, ast.Assign) and statement.value is old and same(statement.targets[0], new)


def _twins(translation: Translation, caller: Function) -> list[Edit]:
    """Each goes below its original, or below the caller where the original is in another file."""
    code = translation.code
    outermost = [caller, *code.ancestors(caller)][-2]
    assert isinstance(outermost, ast.stmt)
    return [
        After(
            original if is_here else outermost, "\n" * (1 if is_here and code.owner(original) else 2) + template(twin)
        )
        for original, (twin, is_here) in translation.twins.items()
    ]
