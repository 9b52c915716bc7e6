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
    Hole,
    Kind,
    Replace,
    Report,
    Reports,
    Rule,
    Template,
    always,
    block,
    during_export,
    graded,
)
from exportable.syntax.nodes import Function, blocks, same, start
from exportable_rules.graph._array_inputs import parameter_that_refuses_tensors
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
    for precise in (False,) if on_values or code.target.startswith("tensorrt") else (True, False):
        try:
            fixes.append(_fix(_translation(code, function, array, precise), function))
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


def _fix(translation: Translation, function: Function) -> Fix:
    """NumPy's functions and types differ from torch's in their last digits, so even an exact translation is guarded."""
    code, replacements = translation.code, _replacements(translation)
    edits: list[Edit] = [edit for node, edit in replacements.items() if blocks(code.statement(node))]
    for run in _runs(code, {code.statement(node) for node in replacements}):
        lines: list[Hole] = []
        for statement in run:
            inside = {old: edit for old, edit in replacements.items() if code.statement(old) is statement}
            if not any(_assigns_itself(code, old, translation.changes[old]) for old in inside):
                lines.append(Edited(statement, *inside.values()))
        edits.append(Replace(run, block(lines)))
    if translation.precise:
        doubts = list(dict.fromkeys(translation.doubts))[:3]
    else:
        doubts = ["torch's operators and float32 are close enough to NumPy's and float64"]
    # A function that raises on tensors may as well take them outside export too.
    if name := parameter_that_refuses_tensors(code, function):
        test = Template("{exporting}() or {torch}.is_tensor({x})", x=name)
        edits = [during_export(edit, test=test) for edit in edits]
    return graded("Compute it with torch during export", doubts, *edits, *map(always, _twins(translation, function)))


def _runs(code: Code, changed: set[ast.stmt]) -> list[list[ast.stmt]]:
    """The changed simple statements, in groups that share a guard. A short gap between two is taken along."""
    runs: list[list[ast.stmt]] = []
    for statement in sorted((each for each in changed if not blocks(each)), key=start):
        later = code.after(runs[-1][-1]) if runs else []
        between = later[: later.index(statement)] if statement in later else None
        if between is not None and len(between) < 3 and not any(map(blocks, between)):
            runs[-1] += [*between, statement]
        else:
            runs.append([statement])
    return runs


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
    """Edits that add each function's torch version below it, or below the caller if it is in another file."""
    code = translation.code
    outermost = [caller, *code.ancestors(caller)][-2]
    assert isinstance(outermost, ast.stmt)
    return [
        After(
            original if is_here else outermost, "\n" * (1 if is_here and code.owner(original) else 2) + template(twin)
        )
        for original, (twin, is_here) in translation.twins.items()
    ]
