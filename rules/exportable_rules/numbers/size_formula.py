"""A number follows the input's sizes, but got here by a way that no export can follow. The run knows its formula."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from exportable.authoring import (
    Code,
    Edit,
    Harm,
    Kind,
    Replace,
    Report,
    Reports,
    Rule,
    Template,
    assumed,
    delete,
    during_export,
)
from exportable.facts.sizes.formulas import Size, formula_for, sizes_in_scope
from exportable.facts.sizes.origins import were_all_sizes_probed
from exportable.syntax.nodes import called, children, contains, dotted, walk

rule = Rule("size-formula", Harm.WRONG)

_CONTAINERS = (Kind.ARRAY, Kind.TENSOR, Kind.OTHER, Kind.OBJECT, Kind.SEQUENCE)
_MOST_NESTED_CALLS = 3


class _Unfit(Exception):
    """The numbers cannot be rebuilt here."""


@rule.on(ast.Assign, ast.AnnAssign, ast.Return, watched=True)
def lost_size(statement: ast.Assign | ast.AnnAssign | ast.Return, code: Code) -> Reports:
    if not (statement.value and code.blamed(statement) and were_all_sizes_probed(code)):
        return
    try:
        numbers, skipped = _way_back(code, statement)
        skipped += _only_feeding(code, numbers, skipped)
        dropped: list[ast.expr | ast.stmt] = [*numbers, *skipped]
        settings = dict(_settings(code, dropped))
        formulas = {number: _formula(code, number, skipped) for number in numbers}
    except _Unfit:
        return
    if _is_fed_from_afar(code, dropped) and any(formula.has_constants for formula in formulas.values()):
        return
    edits: list[Edit] = [Replace(number, "{new}", new=Template(formula.text)) for number, formula in formulas.items()]
    edits += map(delete, skipped)
    # A formula holds for the settings that it was found with. With others the original code runs.
    conditions = [Template("{test}", test=f"{name} == {value!r}") for name, value in settings.items()]
    assumes = "the formula, which gave this number on every probe, gives it at all other sizes too"
    # TorchScript would refuse a variable that only one arm of the guard sets, and a list in the place of a tuple.
    scripts = not skipped and not any(formula.text.startswith("[") for formula in formulas.values())
    guarded = [during_export(edit, *conditions, scripts=scripts) for edit in edits]
    fix = assumed("Work it out from the sizes during export", assumes, *guarded)
    message = "this number follows the input's sizes by a way that the export cannot keep"
    yield Report(statement, message, fix, last_resort=True)


def _way_back(code: Code, statement: ast.stmt) -> tuple[list[ast.expr], list[ast.stmt]]:
    """Where the sizes that a statement takes away are plain numbers again, and the assignments on the way there."""
    if numbers := list(_lost_numbers(code, statement)):
        return numbers, []
    if not (isinstance(statement, ast.Assign) and code.value(statement.value).kind in _CONTAINERS):
        raise _Unfit
    name = statement.targets[0]
    uses = code.uses(name) if isinstance(name, ast.Name) and len(statement.targets) == 1 else []
    # A tensor that is as large as the input holds more than its sizes.
    if not uses or not all(map(code.definition, uses)) or getattr(code.seen(statement.value), "dynamic_axes", None):
        raise _Unfit
    skipped: list[ast.stmt] = [statement]
    for user in dict.fromkeys(map(code.statement, uses)):
        further, further_skipped = _way_back(code, user)
        numbers += further
        skipped += further_skipped
    if not all(any(contains(part, use) for part in (*numbers, *skipped)) for use in uses):
        raise _Unfit
    return list(dict.fromkeys(numbers)), list(dict.fromkeys(skipped))


def _lost_numbers(code: Code, node: ast.AST) -> Iterator[ast.expr]:
    """The outermost integers, or sequences of them, that a call or a container gives and that follow the sizes."""
    for part in children(node):
        if isinstance(part, ast.expr) and _is_lost(code, part):
            yield part
        elif not isinstance(part, ast.stmt):
            yield from _lost_numbers(code, part)


def _is_lost(code: Code, node: ast.expr) -> bool:
    seen = code.seen(node)
    if not (seen and seen.varies and seen.terms and all(row and all(row) for row in seen.terms)):
        return False
    if not (seen.types == {"int"} or seen.types == {"sequence"}) or (seen.traced and code.exporter == "torchscript"):
        return False
    if isinstance(node, ast.Subscript):
        return code.value(node.value).kind is not Kind.SHAPE
    return isinstance(node, ast.Call) and called(node) not in ("size", "numel")


def _only_feeding(code: Code, numbers: list[ast.expr], skipped: list[ast.stmt]) -> list[ast.stmt]:
    """The earlier assignments of arrays and tables that nothing reads once those are gone."""
    gone: list[ast.expr | ast.stmt] = [*numbers, *skipped]
    found: list[ast.stmt] = []
    for part in gone:
        for name in (node for node in walk(part) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)):
            definition = code.definition(name)
            if not (definition and definition.expression and isinstance(definition.node, ast.Name)):
                continue
            statement = code.statement(definition.node)
            is_unread = all(any(contains(each, use) for each in gone) for use in code.uses(definition.node))
            is_made_of_sizes = not code.value(name).is_tensor or called(definition.expression).endswith("tensor")
            if is_unread and is_made_of_sizes and code.value(name).kind in _CONTAINERS and statement not in gone:
                gone.append(statement)
                found.append(statement)
    return found


def _settings(code: Code, parts: Sequence[ast.AST], depth: int = 0) -> Iterator[tuple[str, object]]:
    """The constants that this code reads from its object and its variables, with their values in the run."""
    for node in walk(*parts):
        if isinstance(node, ast.Call):
            for other, function in code.callees(node):
                on_self = isinstance(node.func, ast.Attribute) and code.is_self(node.func.value)
                if depth == _MOST_NESTED_CALLS or (other.owner(function) and not on_self):
                    raise _Unfit
                yield from _settings(other, function.body, depth + 1)
        name, seen = dotted(node), code.seen(node) if isinstance(node, ast.expr) else None
        if not name or not seen or seen.varies or seen.dynamic_axes or code.meaning(node) or code.is_self(node):
            continue
        if _is_called(code, node):
            continue
        holder = code.parent(node)
        is_part_of_a_name = isinstance(holder, ast.Attribute) and not _is_called(code, holder)
        is_attribute = name.startswith("self.") and not is_part_of_a_name
        is_variable = depth == 0 and isinstance(node, ast.Name) and seen.values and _is_set_outside(code, node, parts)
        if is_attribute or is_variable:
            yield name, _only_value(seen.values)


def _is_called(code: Code, node: ast.AST) -> bool:
    return getattr(code.parent(node), "func", None) is node


def _is_set_outside(code: Code, name: ast.Name, parts: Sequence[ast.AST]) -> bool:
    return not any(contains(part, each.node) for part in parts for each in code.definitions(name))


def _only_value(values: tuple[object, ...]) -> object:
    if len(values) != 1 or isinstance(values[0], tuple):  # the run does not say whether it was a list or a tuple
        raise _Unfit
    return values[0]


def _is_fed_from_afar(code: Code, parts: Sequence[ast.AST]) -> bool:
    """Whether this code reads a container that was filled elsewhere, with settings that cannot be seen from here."""
    for name in (node for node in walk(*parts) if isinstance(node, ast.Name) and not code.is_self(node)):
        user = code.parent(name)
        is_only_measured = getattr(user, "attr", "") in ("shape", "size") or called(user) == "len"
        is_container = code.value(name).kind in _CONTAINERS and not is_only_measured
        if is_container and code.definitions(name) and _is_set_outside(code, name, parts):
            return True
    return False


class _Formula(NamedTuple):
    text: str
    has_constants: bool


def _formula(code: Code, number: ast.expr, skipped: list[ast.stmt]) -> _Formula:
    seen = code.seen(number)
    assert seen is not None
    sizes: list[Size] = sizes_in_scope(code, number, skipped)
    texts = [formula_for(column, sizes) for column in zip(*seen.terms, strict=True)]
    written = [text for text in texts if text is not None]
    if len(written) < len(texts):
        raise _Unfit
    plain = {"*", "+", *(size.text for size in sizes)}
    has_constants = not plain.issuperset(itertools.chain.from_iterable(text.split() for text in written))
    return _Formula(written[0] if seen.types == {"int"} else f"[{', '.join(written)}]", has_constants)
