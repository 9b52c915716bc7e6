"""Finds out what a faulty statement was given: each operand's type and rank, and how its sizes follow the axes."""

from __future__ import annotations

import ast
import contextlib
import inspect
import math
import sys
from types import FrameType
from typing import Any, Iterable, NamedTuple, Sequence

import numpy as np
import torch

from ..model import scripted
from ..model.call import ExportCall
from ..model.guard import Guard
from ..model.state import Snapshot
from ..probes.reference import Reference
from ..protocol.details import Operand
from ..protocol.formulas import exact_fit
from ..protocol.printing import with_axis_names
from ..protocol.terms import Point
from ..protocol.verdicts import Line
from ..system import overlay
from ..system.frames import user_path

_MOST_PROBES, _MOST_OPERANDS, _LONGEST_SEQUENCE = 14, 8, 8
_UNKNOWN = "?"


class _Value(NamedTuple):
    """An operand on one probe."""

    type: str
    shape: tuple[int, ...] | None = None
    numbers: tuple[float, ...] = ()
    is_sequence: bool = False


class _AllSeen(BaseException):
    """Ends a call of the model once it has come to every statement."""


def operands_at(call: ExportCall, reference: Reference, lines: Iterable[Line]) -> list[tuple[Line, list[Operand]]]:
    """For each of the lines that the example reaches, the operands of the statement there."""
    statements = {line: statement for line in lines if (statement := _statement_at(line))}
    numbers, snapshot, runs = small_probes(call, reference), Snapshot(call.model), []
    for number in numbers if statements else ():
        point = tuple(reference.plans[number].sizes[name] for name in call.axes)
        runs.append((point, _watched(call, reference.record(number).inputs, statements)))
        snapshot.restore()
        statements = {line: statement for line, statement in statements.items() if line in runs[0][1]}
    found = []
    for line in statements:
        operands = []
        for name in runs[0][1][line]:
            values = [(point, seen[line][name]) for point, seen in runs if name in seen.get(line, {})]
            operands.append(_operand(name, values, list(call.axes)))
        found.append((line, operands))
    return found


def small_probes(call: ExportCall, reference: Reference) -> list[int]:
    """The example, and some small probes of other sizes. Each axis has its share of those that move it alone."""
    example, plans = call.example_sizes, reference.plans
    by_sizes = {tuple(plans[number].sizes.values()): number for number in reversed(reference.accepted())}
    by_moved_axes: dict[tuple[str, ...], list[int]] = {}
    for number in sorted(by_sizes.values()):
        sizes = plans[number].sizes
        if math.prod(sizes.values()) <= 8 * math.prod(example.values()):
            by_moved_axes.setdefault(tuple(name for name in sizes if sizes[name] != example[name]), []).append(number)
    turns = [(turn, len(moved), n) for moved, numbers in by_moved_axes.items() for turn, n in enumerate(numbers)]
    return [number for _, _, number in sorted(turns)[:_MOST_PROBES]]


def _statement_at(line: Line) -> tuple[range, list[str]] | None:
    """The lines of the innermost statement there, without any block under it, and the names that they read."""
    try:
        tree = ast.parse(overlay.source_of(line[0]))
    except (OSError, SyntaxError, ValueError):
        return None
    statements = (node for node in ast.walk(tree) if isinstance(node, ast.stmt))
    around = [node for node in statements if node.lineno <= line[1] <= (node.end_lineno or 0)]
    if not around:
        return None
    statement = max(around, key=lambda node: (node.lineno, node.col_offset))
    parts = [part for part in ast.iter_child_nodes(statement) if isinstance(part, ast.expr)]
    nodes = [node for part in parts for node in ast.walk(part) if isinstance(node, (ast.Name, ast.Attribute))]
    nodes.sort(key=lambda node: (node.lineno, node.col_offset))
    is_update = isinstance(statement, ast.AugAssign)
    names = [_dotted(node) for node in nodes if is_update or isinstance(node.ctx, ast.Load)]
    last = max((part.end_lineno or 0 for part in parts), default=statement.lineno)
    return range(statement.lineno, last + 1), [name for name in dict.fromkeys(names) if name]


def _dotted(node: ast.AST) -> str:
    """A dotted name, such as `self.scale`. Empty for an attribute of anything but a name."""
    if isinstance(node, ast.Attribute):
        owner = _dotted(node.value)
        return f"{owner}.{node.attr}" if owner else ""
    return node.id if isinstance(node, ast.Name) else ""


def _watched(
    call: ExportCall, tensors: list[torch.Tensor], statements: dict[Line, tuple[range, list[str]]]
) -> dict[Line, dict[str, _Value]]:
    """Calls the model as during export, and notes the operands when each statement is first reached."""
    seen: dict[Line, dict[str, _Value]] = {}
    paths = {path for path, _ in statements}

    def trace(frame: FrameType, event: str, argument: Any) -> Any:
        path = user_path(frame.f_code.co_filename)
        if path not in paths:
            return None
        for line, (span, names) in statements.items() if event == "line" else ():
            if line not in seen and line[0] == path and frame.f_lineno in span:
                values = [(name, value) for name in names if (value := _described(_looked_up(name, frame)))]
                seen[line] = dict(values[:_MOST_OPERANDS])
        if len(seen) == len(statements):
            raise _AllSeen
        return trace

    previous = sys.gettrace()
    with scripted.transparent(), Guard().installed() as guard, contextlib.suppress(_AllSeen, Exception):
        guard.on = True
        sys.settrace(trace)
        try:
            call.run(tensors)
        finally:
            sys.settrace(previous)
    return seen


def _looked_up(name: str, frame: FrameType) -> Any:
    """Runs none of the user's properties. None for an attribute of a tensor, which is listed itself."""
    first, *attributes = name.split(".")
    value = frame.f_locals.get(first, frame.f_globals.get(first))
    for attribute in attributes:
        if isinstance(value, (torch.Tensor, np.ndarray)) or inspect.ismodule(value):
            return None
        held = {**getattr(value, "_parameters", {}), **getattr(value, "_buffers", {})}
        value = held.get(attribute, inspect.getattr_static(value, attribute, None))
    return value


def _described(value: Any) -> _Value | None:
    """A value's type and sizes, for a report. None for what is no data, such as a function or a layer."""
    if isinstance(value, (torch.Tensor, np.ndarray)) and not getattr(value, "is_nested", False):
        return _Value(str(value.dtype).replace("torch.", ""), tuple(value.shape))
    if isinstance(value, (bool, int, float)):
        return _Value(type(value).__name__, numbers=(value,))
    if isinstance(value, (list, tuple)):
        are_numbers = len(value) <= _LONGEST_SEQUENCE and all(isinstance(item, (int, float)) for item in value)
        return _Value(type(value).__name__, numbers=tuple(value) if are_numbers else (), is_sequence=True)
    return None


def _operand(name: str, values: list[tuple[Point, _Value]], axes: list[str]) -> Operand:
    first = values[0][1]
    if first.shape is not None:
        shapes = [(point, value.shape or ()) for point, value in values]
        return Operand(name, first.type, len(first.shape), _expressions(shapes, axes))
    texts = ", ".join(_expressions([(point, value.numbers) for point, value in values], axes))
    return Operand(name, first.type, value=f"({texts})" if first.is_sequence and texts else texts)


def _expressions(rows: Sequence[tuple[Point, Sequence[Any]]], axes: list[str]) -> tuple[str, ...]:
    """One for each column of the rows that are as long as the example's."""
    length = len(rows[0][1])
    columns = [tuple((point, row[at]) for point, row in rows if len(row) == length) for at in range(length)]
    return tuple(_expression(column, axes) for column in columns)


def _expression(seen: tuple[tuple[Point, Any], ...], axes: list[str]) -> str:
    values = [value for _, value in seen]
    if len(set(values)) == 1:
        return f"{values[0]:g}" if isinstance(values[0], float) else str(values[0])
    formula = exact_fit(seen) if all(type(value) is int for value in values) else None
    return with_axis_names(formula, axes) if formula else _UNKNOWN
