"""The size of a tensor inside the model as a formula of the dynamic axes, fitted to what the probes showed.

Strides, padding to a multiple and upsampling give steps along one axis. Flattening multiplies those, and joining adds.
"""

from __future__ import annotations

import bisect
import functools
import math
from dataclasses import dataclass
from typing import Callable, Tuple

Point = Tuple[int, ...]
"""A size for each dynamic axis."""
_MOST_STRIDES = 512
_MOST_EXTRA = 16  # class and register tokens


@dataclass(frozen=True)
class _Steps:
    scale: int
    shift: int
    stride: int
    offset: int

    def __call__(self, size: int) -> int:
        return self.scale * ((size + self.shift) // self.stride) + self.offset


@dataclass(frozen=True)
class _Polyline:
    """For what follows no steps: straight lines through the sizes that were seen."""

    sizes: tuple[int, ...]
    values: tuple[int, ...]

    def __call__(self, size: int) -> int:
        at = min(max(bisect.bisect_left(self.sizes, size), 1), len(self.sizes) - 1)
        rise, run = self.values[at] - self.values[at - 1], self.sizes[at] - self.sizes[at - 1]
        return self.values[at - 1] + (size - self.sizes[at - 1]) * rise // run


@dataclass(frozen=True)
class Formula:
    axes: tuple[int, ...]
    along: tuple[Callable[[int], int], ...]
    """The size where only that axis moves."""
    base: int = 0
    """The size where none does."""
    extra: int | None = None
    """What is added to the product of the axes' parts. None for a sum."""

    def sizes(self, columns: list[list[int]]) -> list[int]:
        """For a column of sizes of each of its axes. Negative where the input is too small."""
        parts = [
            list(map({size: along(size) for size in set(column)}.__getitem__, column))
            for along, column in zip(self.along, columns)
        ]
        others, extra = len(parts) - 1, self.extra
        if not others:
            return parts[0]
        if extra is None:
            return [sum(row) - self.base * others for row in zip(*parts)]
        products = [part - extra for part in parts[0]]
        for column in parts[1:]:
            products = [
                product * (part - extra) if part >= 0 <= product else -1 for product, part in zip(products, column)
            ]
        divisor = (self.base - extra) ** others
        return [product // divisor + extra for product in products]


@functools.lru_cache(maxsize=4096)
def fit(seen: tuple[tuple[Point, int], ...]) -> Formula | None:
    """The formula that agrees best with sizes that are not all equal. None where the inputs' values decide them."""
    values = dict(seen)
    if any(values[point] != value for point, value in seen):
        return None
    home, base = seen[0]
    axes = range(len(home))
    alone = [(axis, _curve({point[axis]: value for point, value in seen})) for axis in axes if _decides(axis, seen)]
    candidates = [Formula((axis,), (curve,)) for axis, curve in alone if isinstance(curve, _Steps)]
    if not candidates:
        lines = {axis: {p[axis]: v for p, v in seen if _moves_only(axis, p, home)} for axis in axes}
        curves = {axis: _curve(line) for axis, line in lines.items() if len(set(line.values())) > 1}
        extras = [*range(min(base, _MOST_EXTRA + 1)), None] if len(curves) > 1 else [None] * len(curves)
        candidates = [Formula(tuple(curves), tuple(curves.values()), base, extra) for extra in extras]
        candidates += [Formula((axis,), (curve,)) for axis, curve in alone]
    return min(candidates, key=lambda formula: _error(formula, seen), default=None)


def _decides(axis: int, seen: tuple[tuple[Point, int], ...]) -> bool:
    return len({point[axis] for point, _ in seen}) == len({(point[axis], value) for point, value in seen})


def _moves_only(axis: int, point: Point, home: Point) -> bool:
    return point[:axis] == home[:axis] and point[axis + 1 :] == home[axis + 1 :]


def _error(formula: Formula, seen: tuple[tuple[Point, int], ...]) -> float:
    sizes = formula.sizes([[point[axis] for point, _ in seen] for axis in formula.axes])
    return sum(abs(size - value) / (value + 1) for size, (_, value) in zip(sizes, seen))


def _curve(values: dict[int, int]) -> Callable[[int], int]:
    sizes = sorted(values)
    least, span = values[sizes[0]], sizes[-1] - sizes[0]
    rise = values[sizes[-1]] - least
    if rise % span == 0 and all(values[size] == least + (size - sizes[0]) * (rise // span) for size in sizes):
        return _Steps(rise // span, 0, 1, least - sizes[0] * (rise // span))
    common = functools.reduce(math.gcd, (value - least for value in values.values()))
    factors = [one for one in range(1, math.isqrt(common) + 1) if common % one == 0]
    # The finest steps that fit: coarser ones would skip sizes that the model may test for.
    for scale in sorted({*factors, *(common // one for one in factors)}) if rise > 0 else ():
        count = rise // scale
        strides = range(max(1, span // (count + 1)), span // max(count - 1, 1) + 2)
        example = next(iter(values))
        for stride in sorted(strides[:_MOST_STRIDES], key=lambda one: (example % one > 0, one & (one - 1) > 0, -one)):
            lowest = [stride * ((values[size] - least) // scale) - size for size in sizes]
            shifts = range(max(lowest), min(lowest) + stride)
            if shifts:  # rounding down or up is likelier than any other
                shift = next((s for s in shifts if s % stride in (0, stride - 1)), shifts[len(shifts) // 2])
                return _Steps(scale, shift % stride, stride, least + scale * (shift // stride))
    return _Polyline(tuple(sizes), tuple(values[size] for size in sizes))
