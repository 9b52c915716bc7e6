"""Sizes that are aimed at the comparisons and divisions that the model was seen to make."""

from __future__ import annotations

import itertools
import math
from typing import Iterator, NamedTuple

from ..model.axes import Sizes
from ..system import overlay
from .pool import LARGE_TENSOR, Pool, moved_axes, probe_key

_MOST_AIMED = 24
_SCANNED_SIZES = 33
_LARGEST_TENSOR = 2**25
_LIKELY_INPUT = 2**26


class Unreached(NamedTuple):
    """Why a test always went one way."""

    cause: str
    is_likely: bool = False
    """Inputs of a size that people do serve go the other way."""


class Aiming:
    def __init__(self, pool: Pool) -> None:
        self.pool, self.axes, self.example, self.sites = pool, pool.axes, pool.example, pool.sites
        self._too_large: dict[int, Sizes] = {}

    def aim(self, divisions: bool) -> None:
        """For each pair of numbers that the model compared or divided, look for sizes that reverse their order."""
        aimed = 0
        for number, turn in self._goals():
            site = self.sites[number]
            for sizes in itertools.islice(self._solutions(number, turn), 9 * (site.divides == divisions)):
                if aimed >= _MOST_AIMED:
                    break
                if self.pool.tried.get(probe_key(sizes, "redrawn")) not in self.pool.kept:
                    aimed += self._reach(number, sizes)

    def try_special_sizes(self) -> None:
        """An empty axis where the model asks for that, and every item of a compared shape equal at once."""
        equal: dict[int, Sizes] = {}
        for number, turn in self._goals():
            points = self._points(number, turn) if not self.sites[number].divides else []
            for name, axis in self.axes.items() if len({first for _, first, _ in points}) > 1 else ():
                if not axis.limited and all((first, second) == (sizes[name], 0) for sizes, first, second in points):
                    self.pool.try_values({**self.example, name: 0}, "redrawn", only_if_new=True)
            for sizes in [sizes for sizes, first, second in points if first == second][:1]:
                equal.setdefault(number, {}).update({name: sizes[name] for name in moved_axes(self.example, sizes)})
        for number, moved in equal.items():
            if len(moved) > 1 and self.pool.goes_one_way(self.pool.line(number)):
                self._reach(number, self.pool.fit(moved))

    def scan(self, groups: list[list[str]]) -> None:
        """Aiming follows comparisons and divisions. A test that gets its numbers in another way is met by trying."""
        for step, group in itertools.product(range(2, _SCANNED_SIZES), groups):
            if not self.pool.has_budget() or not self._has_one_way_test():
                return
            self.pool.try_values(
                self.pool.fit({name: self.example[name] + step for name in group}), "redrawn", only_if_new=True
            )

    def unreached(self) -> dict[tuple[str, str], Unreached]:
        """The tests that always went one way and might go the other, by file and text, since fixes move lines."""
        found: dict[tuple[str, str], Unreached] = {}
        for number in self.pool.kept[0].run.value_tests:
            if not {(number, True), (number, False)} <= self.pool.covered:
                found.setdefault(self._place(number), Unreached("no probe's values made this go the other way"))
        for number, sizes in self._too_large.items():
            if self.pool.goes_one_way(self.pool.line(number)):
                moved = " ".join(f"{name}={sizes[name]}" for name in moved_axes(self.example, sizes))
                growth = math.prod(sizes.values()) / max(1, math.prod(self.example.values()))
                is_likely = growth * max(tensor.numel() for tensor in self.pool.call.example) <= _LIKELY_INPUT
                cause = f"this should go the other way near {moved}, which is too large to probe"
                found[self._place(number)] = Unreached(cause, is_likely)
        return found

    def _place(self, number: int) -> tuple[str, str]:
        return self.pool.line(number)[0], overlay.text_at(self.pool.line(number))

    def _has_one_way_test(self) -> bool:
        """Whether a test has always gone one way, although a number in its statement follows the sizes."""
        moving = {self.pool.line(number) for number, axis in self.pool.changed if axis is None}
        tests = {self.pool.line(n) for n in self.pool.kept[0].run.decisions if self.sites[n].role == "test"}
        return any(map(self.pool.goes_one_way, moving & tests))

    def _reach(self, number: int, sizes: Sizes) -> bool:
        """Try sizes that are aimed at a site. Returns whether they were kept."""
        before, divides = len(self.pool.covered), self.sites[number].divides
        decides = not divides and self.pool.goes_one_way(self.pool.line(number))
        result = self.pool.approach(sizes, _LARGEST_TENSOR if decides else LARGE_TENSOR)
        if result is not None:
            result.plan.watched |= len(self.pool.covered) > before and not divides
        elif (
            decides
            and probe_key(sizes, "redrawn") not in self.pool.tried
            and any(sizes[n] > 2 * s for n, s in self.example.items())
        ):
            self._too_large.setdefault(number, sizes)
        return result is not None

    def _goals(self) -> list[tuple[int, int]]:
        found = {
            (n, turn)
            for result in self.pool.kept
            for n, pairs in result.run.pairs.items()
            for turn in range(len(pairs))
        }
        return sorted(found, key=lambda goal: (self.sites[goal[0]].divides, goal[1], goal[0]))

    def _points(self, number: int, turn: int) -> list[tuple[Sizes, float, float]]:
        return [
            (result.plan.sizes, *result.run.pairs[number][turn])
            for result in self.pool.tried.values()
            if result is not None and turn < len(result.run.pairs.get(number, ()))
        ]

    def _solutions(self, number: int, turn: int) -> Iterator[Sizes]:
        """Sizes at which the pair should be in an order not seen yet. It looks again after each."""
        divides = self.sites[number].divides
        reached = self._points(number, turn)[0][0]
        for name in reached if reached != self.example and not divides else ():
            # It lies behind another test, so only sizes near the ones that got there tell how it moves.
            if len({first - second for _, first, second in self._points(number, turn)}) < 2:
                yield self.pool.fit({**reached, name: reached[name] + (1 if self.pool.is_batch(name) else 32)})
        for wanted in (1, -1, 0):
            points = self._points(number, turn)
            if len({first - second for _, first, second in points}) < 2:
                return
            home, first, second = points[0]
            moving = [
                name
                for name in home
                if any(moved_axes(home, s) == [name] and a - b != first - second for s, a, b in points)
            ]
            for group in [[name] for name in moving] + ([moving] if len(moving) > 1 else []) or [list(home)]:
                if (number, turn, wanted) in self.pool.covered or (divides and wanted == -1):
                    break
                if divides and wanted == 0:
                    if isinstance(second, int) and second > 1 and all(b == second for _, _, b in points):
                        yield self.pool.fit({name: -(-home[name] // second) * second for name in moving or home})
                    break
                line = [(s, a - b) for s, a, b in self._points(number, turn) if moved_axes(home, s) == group]
                sizes = _extrapolate(home, first - second, line, wanted)
                if sizes is not None and self.pool.fit(sizes) != home:
                    yield self.pool.fit(sizes)


def _extrapolate(home: Sizes, gap: float, line: list[tuple[Sizes, float]], wanted: int) -> Sizes | None:
    """Sizes on a line through `home` at which the gap between two numbers has the sign that is wanted."""
    line = [(sizes, other) for sizes, other in line if other != gap and math.isfinite(other - gap)]
    if not line:
        return None
    sizes, other = max(line, key=lambda point: abs(point[1] - gap))
    share = gap / (gap - other)
    margin = wanted * (1 if other > gap else -1)  # towards `sizes`, or away
    goal = {}
    for name, size in home.items():
        exact = size + share * (sizes[name] - size)
        direction = margin * ((sizes[name] > size) - (sizes[name] < size))
        # A little beyond, and by a multiple of the example's own alignment, which the model may need.
        unit = math.gcd(size, sizes[name], 32) if direction else 1
        goal[name] = (round(exact * (1 + 0.05 * direction) / unit) + direction) * unit
    return goal if min(goal.values()) > -32 and max(goal.values()) < 2**31 else None
