"""Respells a write whose place only the graph knows.

The dynamo exporter takes such a number in a read, but not in a write, and it mistranslates such a slice:

    x[i, a:b] = y    ->    x[i][torch.arange(x.shape[1])[a:b]] = y

The TorchScript exporter takes both, but loses `x[a:b].copy_(y)`, so that becomes an assignment on either.
"""

from __future__ import annotations

import ast

from exportable.facts.dependence import Dependence
from exportable.syntax.nodes import index_parts, is_ellipsis, is_new_axis
from exportable_rules.graph.lowering.draft import Draft, expression_of, statements_of


def respelled(draft: Draft, statement: ast.stmt) -> ast.stmt:
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(ast.Subscript() as place, "copy_" | "fill_"), [value])):
            place.ctx = ast.Store()
            [statement] = statements_of("{place} = {value}", place=place, value=value)
    if draft.is_torchscript:
        return statement
    if isinstance(statement, ast.Assign):
        statement.targets = [_target(draft, target) for target in statement.targets]
    elif isinstance(statement, ast.AugAssign) and isinstance(statement.target, ast.Subscript):
        statement.target = _place(draft, statement.target)
    return statement


def _target(draft: Draft, target: ast.expr) -> ast.expr:
    if isinstance(target, ast.Tuple):
        target.elts = [_target(draft, each) for each in target.elts]
    return _place(draft, target) if isinstance(target, ast.Subscript) else target


def _moves(draft: Draft, part: ast.expr) -> bool:
    bounds = [each for each in (part.lower, part.upper) if each] if isinstance(part, ast.Slice) else [part]
    return any(draft.reads_unknown(each) or draft.dependence(each) is Dependence.VALUE for each in bounds)


def _is_position(draft: Draft, part: ast.expr) -> bool:
    """Whether a part of an index picks one row."""
    if isinstance(part, ast.Slice) or is_ellipsis(part) or is_new_axis(part):
        return False
    return draft.rank(part) == 0 if draft.types(part) == {"tensor"} else draft.types(part) <= {"int"}


def _place(draft: Draft, place: ast.Subscript) -> ast.Subscript:
    parts = index_parts(place)
    if draft.types(place.value) - {"tensor"} and not draft.is_tensor(place.value):
        return place
    positions = [part for part in parts if _is_position(draft, part)]
    windows = [part for part in parts if isinstance(part, ast.Slice) and _moves(draft, part)]
    rest = [part for part in parts if part not in positions]
    are_slices = all(isinstance(part, ast.Slice) or is_ellipsis(part) for part in rest)
    if not are_slices or not (windows or any(_moves(draft, part) for part in positions)):
        return place
    tensor = place.value
    if positions:
        picked = [part if part in positions or is_ellipsis(part) else ast.Slice() for part in parts]
        if not any(map(is_ellipsis, parts)):
            picked = picked[: parts.index(positions[-1]) + 1]
        tensor = _subscript(tensor, picked, ast.Load())
    places = [rest.index(window) for window in windows]
    if places and places[-1] - places[0] >= len(places):
        raise draft.obstacle(place)
    for number, window in enumerate(windows):
        at = parts.index(window)
        axis = at - len(parts) if any(map(is_ellipsis, parts[:at])) else at
        every = expression_of("{torch}.arange({x}.shape[{axis}])", x=place.value, axis=axis)
        later = [expression_of("None")] * (len(windows) - number - 1)
        rest[places[number]] = _subscript(every, [window, *later], ast.Load())
    return _subscript(tensor, rest or [expression_of("...")], ast.Store())


def _subscript(tensor: ast.expr, parts: list[ast.expr], use: ast.expr_context) -> ast.Subscript:
    return ast.Subscript(tensor, parts[0] if len(parts) == 1 else ast.Tuple(parts, ast.Load()), use)
