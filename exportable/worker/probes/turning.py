"""Searches the range that is served for the sizes at which a term takes another value."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from typing import Any, Iterator, Sequence

from ..model.axes import Axis
from ..protocol.terms import ZERO, Point, Term, constant
from ..watch.tape import pack
from .terms import RAISED, Grid, change, numbers_of

_DENSE = 1024
"""Every size up to here is evaluated. Beyond, a geometric series is, and all around each threshold."""
_RATIO = 1.03
_AROUND = 33
_MOST_PAIRS, _MOST_CORNERS, _MOST_ROWS = 32, 4096, 256
_EXACT = (operator.eq, operator.ne)


class Range:
    """The sizes that the axes may take."""

    def __init__(self, axes: Sequence[Axis], sides: Sequence[int]) -> None:
        """`sides` are the axes that are no batch."""
        self._axes, self._sides = axes, tuple(sides)
        self._line = functools.lru_cache(maxsize=64)(self._new_line)
        self._crossings = functools.lru_cache(maxsize=None)(self._find_crossings)

    def changes(self, term: Term, home: Point) -> dict[Point, float]:
        """The points at which the term differs from its value at `home`, and by how much."""
        if term.function in _EXACT and term.args[0] is term.args[1]:
            return {}
        (usual,) = Grid([home]).values(term)
        found = {point: amount for grid in self._grids(term, home) for point, amount in _changed(grid, term, usual)}
        if found:  # between two points of the geometric series lies the very size
            differs = Term(change, (term, constant(usual)))
            for group in [(axis,) for axis in term.axes if any(point[axis] > _DENSE for point in found)]:
                exact = [self._moved(home, group, size) for size in self._find_crossings(differs, ZERO, home, group)]
                found.update(_changed(Grid(exact), term, usual))
        return found

    def _grids(self, term: Term, home: Point) -> Iterator[Grid]:
        own = tuple(sorted(term.axes))
        alike = tuple(axis for axis, size in enumerate(home) if any(size == home[other] for other in own))
        tied = [group for group in (own, self._sides, alike) if len(group) > 1 and term.axes.intersection(group)]
        groups = list(dict.fromkeys([*((axis,) for axis in own), *tied]))
        yield from (self._line(home, group) for group in groups)
        marks: dict[int, set[int]] = {axis: {home[axis]} for axis in own}
        near: list[Point] = []
        for (first, second), group in itertools.product(_compared(term), groups):
            if (first.axes | second.axes).intersection(group):
                for size in self._crossings(first, second, home, group):
                    near += [self._moved(home, group, one) for one in _around(size, home[group[0]]) if one > _DENSE]
                    for axis in term.axes.intersection(group):
                        marks[axis] |= {self._axes[axis].nearest(size + step) for step in (-1, 0, 1)}
        if len(own) > 1:
            sizes = [sorted(marks[axis]) if axis in marks else [size] for axis, size in enumerate(home)]
            near += itertools.islice(itertools.product(*sizes), _MOST_CORNERS)
            near += self._off_the_lines(term, home)
        yield Grid(near)

    def _new_line(self, home: Point, group: tuple[int, ...]) -> Grid:
        most = min(self._axes[axis].most for axis in group)
        count = math.ceil(math.log(max(most / _DENSE, 1), _RATIO))
        far = (round(_DENSE * _RATIO**power / home[group[0]]) * home[group[0]] for power in range(count))
        sizes = (*range(1, min(most, _DENSE) + 1), *(far if home[group[0]] else ()), most)
        columns = [
            list(map(axis.nearest, sizes)) if at in group else [old] * len(sizes)
            for at, (axis, old) in enumerate(zip(self._axes, home))
        ]
        return Grid(sorted(set(zip(*columns))))

    def _moved(self, home: Point, group: Sequence[int], size: int) -> Point:
        return tuple(self._axes[axis].nearest(size) if axis in group else old for axis, old in enumerate(home))

    def _find_crossings(self, first: Term, second: Term, home: Point, group: tuple[int, ...]) -> list[int]:
        """The sizes along a line at which two numbers change their order, or at least the first few."""
        line = self._line(home, group)
        orders = _orders(line, first, second)
        turns = [at for at in range(1, len(orders)) if None is not orders[at - 1] != orders[at] is not None][:4]
        ends = [(line.points[at - 1][group[0]], line.points[at][group[0]]) for at in turns]
        return [point[group[0]] for point in self._bisect(first, second, group, [home] * len(ends), ends)]

    def _off_the_lines(self, term: Term, home: Point) -> Iterator[Point]:
        """`rows * columns == 1365` holds on no line through the example, so each of many columns is given its rows."""
        for part in term.subterms():
            if (
                part.function in _EXACT
                and pack not in (part.args[0].function, part.args[1].function)
                and part.args[0] is not part.args[1]
                and len(part.axes) > 1
            ):
                moving, other = sorted(part.axes)[-2:]
                sizes = {*range(1, _MOST_ROWS // 2), *range(_MOST_ROWS // 2, _DENSE, 2 * _DENSE // _MOST_ROWS)}
                homes = list(dict.fromkeys(self._moved(home, [other], size) for size in sorted(sizes)))
                ends = [(self._axes[moving].least, self._axes[moving].most)] * len(homes)
                yield from self._bisect(part.args[0], part.args[1], (moving,), homes, ends)

    def _bisect(
        self, first: Term, second: Term, group: tuple[int, ...], homes: list[Point], ends: list[tuple[int, int]]
    ) -> list[Point]:
        """For each home, the first point past its lower end at which the two are in another order than there."""

        def orders(sizes: list[int]) -> list[int | None]:
            return _orders(Grid([self._moved(home, group, size) for home, size in zip(homes, sizes)]), first, second)

        before = orders([low for low, _ in ends])
        while any(high - low > 1 for low, high in ends):
            middles = [(low + high) // 2 for low, high in ends]
            ends = [
                (middle, high) if order == usual else (low, middle)
                for (low, high), middle, order, usual in zip(ends, middles, orders(middles), before)
            ]
        return [self._moved(home, group, high) for home, (_, high) in zip(homes, ends)]


def _changed(grid: Grid, term: Term, usual: Any) -> Iterator[tuple[Point, float]]:
    for point, value in zip(grid.points, grid.values(term)):
        if value is not usual and value is not RAISED and (amount := change(value, usual)):
            yield point, amount


def _orders(grid: Grid, first: Term, second: Term) -> list[int | None]:
    return list(map(_order, grid.values(first), grid.values(second)))


def _order(one: Any, other: Any) -> int | None:
    if isinstance(one, (int, float)) and isinstance(other, (int, float)):
        return int(one > other) - int(one < other)  # NumPy cannot subtract its own bools
    return None


def _compared(term: Term) -> list[tuple[Term, Term]]:
    """Numbers that meet in one operation. A table's keys are among them."""
    pairs = []
    for part in term.subterms():
        if getattr(part.function, "__name__", "") not in ("add", "sub", "mul", "truediv", "pack"):
            sides = [list(numbers_of(arg)) for arg in part.args if part.function is not None]
            for ours, theirs in itertools.combinations(sides, 2):
                pairs += [(a, b) for a in ours for b in theirs if (a.axes or b.axes) and a is not b]
    return pairs[:_MOST_PAIRS]


def _around(size: int, example: int) -> list[int]:
    """A model may take only multiples of some stride."""
    strides = [stride for stride in (64, example) if stride]
    return [*range(size - _AROUND, size + _AROUND), *((size // one + up) * one for one in strides for up in (0, 1))]
