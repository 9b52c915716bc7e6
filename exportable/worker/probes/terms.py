"""Turns what a run did with sizes into terms, and evaluates those at thousands of sizes without running the model."""

from __future__ import annotations

import contextlib
import math
import operator
import warnings
from typing import Any, Callable, Iterator, KeysView, Sequence

import numpy as np
import torch

from ..protocol.formulas import Sizes, fit
from ..protocol.terms import FROM_VALUES, Point, Term, axis, constant, product, symbol
from ..watch.following import unknown
from ..watch.tape import COMPARISONS, SMALL, Node, Tape, is_small_array, pack

NOTABLE = 0.1
"""A number that changed by less may have hidden in the tolerance."""
RAISED, LARGE = object(), object()
MAKES_ARRAY = "makes an array"
"""The note on a term whose result was an array, which may be as long as a size."""
_LARGEST_EXPONENT = 4096
_LONGEST_RANGE = 4096
_FIRST_TRIAL, _TRIAL_FACTOR = 32, 64
_QUICK: set[Any] = {
    *COMPARISONS,
    operator.add,
    operator.sub,
    operator.mul,
    operator.floordiv,
    operator.truediv,
    operator.mod,
}
_QUICK |= {bool, int, float, min, max, pack}


def numbers_of(term: Term) -> Iterator[Term]:
    """The term, or else its items, where it is a sequence or a table."""
    if term.function is pack:
        yield from (number for arg in term.args for number in numbers_of(arg))
    elif term.axes:
        yield term
    else:
        yield from map(constant, numbers_in(term.value))


def numbers_in(value: Any) -> list[Any]:
    if isinstance(value, (np.ndarray, np.generic, torch.Tensor)):
        return numbers_in(value.reshape(-1)[:SMALL].tolist())
    if isinstance(value, range):
        return [value.start, value.stop]
    if isinstance(value, (list, tuple, dict, set, frozenset, KeysView)):
        return [number for item in list(value)[:SMALL] for number in numbers_in(item)]
    return [value] if type(value) in (int, float) else []


class Terms:
    """Turns the nodes of tapes into terms."""

    def __init__(self) -> None:
        self._tables: dict[Any, Term] = {}
        self._seen: dict[Any, list[tuple[Point, int]]] = {}
        self._of_node: dict[Node, Term] = {}
        self._of_size: dict[Any, Term] = {}

    def learn(self, point: Point, tape: Tape) -> None:
        for key, size in tape.sizes.items():
            self._seen.setdefault(key, []).append((point, size))
        self._of_node.clear()
        self._of_size.clear()

    def unmoved_axes(self, node: Node) -> set[int]:
        """The axes that had one size in all runs that read some size behind this node."""
        if node.function is not None:
            return {at for arg in node.args if type(arg) is Node for at in self.unmoved_axes(arg)}
        columns = zip(*(point for point, _ in self._seen[node.key]))
        return {at for at, column in enumerate(columns) if len(set(column)) == 1}

    def of(self, node: Any) -> Term:
        if type(node) is not Node:
            return self._constant(node)
        if node.function is None:
            if node.key not in self._of_size:
                self._of_size[node.key] = self._size(tuple(self._seen[node.key]))
            return self._of_size[node.key]
        if node not in self._of_node:
            args = [self.of(arg) for arg in node.args]
            is_constant = not any(arg.axes or arg.needs_values for arg in args)
            if is_constant:
                term = self._constant(node.value)
            elif node.function is unknown:
                term = symbol("compiled code", *args)
            else:
                makes_array = isinstance(node.value, (np.ndarray, torch.Tensor)) and node.value.ndim > 0
                term = Term(node.function, args, MAKES_ARRAY if makes_array else None)
            self._of_node[node] = term
        return self._of_node[node]

    def _size(self, seen: Sizes) -> Term:
        if all(size == seen[0][1] for _, size in seen):
            return constant(seen[0][1])
        for at in range(len(seen[0][0])):
            if all(point[at] == size for point, size in seen):
                return axis(at)
        if formula := fit(seen):
            return Term(_inner_size, map(axis, sorted(formula.axes)), formula)
        return Term(FROM_VALUES, (), seen)

    def _constant(self, value: Any) -> Term:
        """Equal tables and arrays give the same term."""
        if isinstance(value, (tuple, list, set)) or is_small_array(value):
            return self._tables.setdefault((type(value), repr(value)), constant(value))
        return constant(value)


def _inner_size() -> None:
    """Marks a term that is the size of a tensor inside the model. The term's value is the formula that was fitted.

    The numbers in that formula are no thresholds of the model's own code, so the term's arguments are only the axes.
    """


class Grid:
    """Many points, at which terms are evaluated together."""

    def __init__(self, points: Sequence[Point]) -> None:
        self.points = points
        self._columns: dict[Term, list[Any]] = {}

    def values(self, term: Term) -> list[Any]:
        """A term's value at each point, with `RAISED` where Python would raise."""
        if term.function is None:
            return term.values_at(self.points)
        if term not in self._columns:
            if term.axis is not None:
                self._columns[term] = term.values_at(self.points)
            elif term.function is _inner_size:
                self._columns[term] = self._sizes(term.value)
            else:
                self._columns[term] = _evaluated(term, [self.values(arg) for arg in term.args])
        return self._columns[term]

    def _sizes(self, formula: Term) -> list[Any]:
        """A size at each point.

        It is `RAISED` where the input is too small: the size is negative, or a side that was flattened into it.
        """
        sides = [side for part in formula.subterms() for side in part.operands(product) or ()]
        sizes = formula.values_at(self.points)
        for column in [sizes, *(side.values_at(self.points) for side in sides)]:
            if min(column, default=0) < 0:
                sizes = [size if part >= 0 else RAISED for size, part in zip(sizes, column)]
        return sizes


def _evaluated(term: Term, columns: list[list[Any]]) -> list[Any]:
    function = term.function
    if function in _QUICK and not any(object in set(map(type, column)) for column in columns):
        with contextlib.suppress(Exception):  # perhaps only at some points
            return list(map(function, *columns))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if term.value == MAKES_ARRAY:
            return [_array_result(term, args) for args in zip(*columns)]
        return [_result(function, args) for args in zip(*columns)]


def _array_result(term: Term, args: tuple[Any, ...]) -> Any:
    """`np.arange(n)` takes gigabytes at the end of the range, so it is first tried with its sizes scaled down."""
    sizes = [arg for arg, part in zip(args, term.args) if part.axes]
    largest = max((abs(number) for number in numbers_in(sizes)), default=0)
    trial = _FIRST_TRIAL
    while trial < largest < math.inf:
        scaled = tuple(_scaled(arg, trial / largest) if part.axes else arg for arg, part in zip(args, term.args))
        if _result(term.function, scaled) is LARGE:
            return LARGE
        trial *= _TRIAL_FACTOR
    return _result(term.function, args)


def _scaled(value: Any, factor: float) -> Any:
    """A value with each large number in it times the factor. Small ones are often an axis, a step or a fixed size."""
    if isinstance(value, (list, tuple)):
        return type(value)(_scaled(item, factor) for item in value)
    if isinstance(value, np.ndarray):
        return np.array(_scaled(value.tolist(), factor), value.dtype)
    if isinstance(value, torch.Tensor):
        return torch.tensor(_scaled(value.tolist(), factor), dtype=value.dtype)
    if isinstance(value, range):
        return range(_scaled(value.start, factor), _scaled(value.stop, factor), value.step)
    if isinstance(value, (int, float, np.number)) and abs(value) > SMALL:  # type: ignore[operator]
        return type(value)(math.ceil(value * factor))
    return value


def _result(function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    for arg in args:
        if arg is RAISED or arg is LARGE:
            return arg
        if function is sum and type(arg) is range and arg[_LONGEST_RANGE:]:
            return LARGE
    try:
        if function in (pow, operator.pow, operator.lshift) and np.max(args[1]) > _LARGEST_EXPONENT:
            return LARGE
        result = function(*args)
    except Exception:
        return RAISED
    return LARGE if isinstance(result, (np.ndarray, torch.Tensor)) and not is_small_array(result) else result


def change(one: Any, other: Any) -> float:
    """0 for equal results, the relative difference for numbers, and else 1."""
    if one is other:
        return 0.0
    if isinstance(one, (np.ndarray, np.generic, torch.Tensor)) and isinstance(other, type(one)):
        if not (is_small_array(one) and is_small_array(other)):
            return float(one.shape != other.shape or not np.array_equal(one, other))
        return change(one.tolist(), other.tolist())
    if isinstance(one, (int, float, np.number)) and isinstance(other, (int, float, np.number)):
        if one == other or (one != one and other != other):
            return 0.0
        try:
            difference = abs(float(one) - float(other)) / max(abs(float(one)), abs(float(other)))
        except OverflowError:
            return 1.0
        return min(difference, 1.0) if math.isfinite(difference) else 1.0
    if isinstance(one, (list, tuple)) and isinstance(other, (list, tuple)):
        return max(map(change, one, other), default=0.0) if len(one) == len(other) else 1.0
    return float(not (isinstance(one, (str, range, dict, set)) and type(one) is type(other) and one == other))
