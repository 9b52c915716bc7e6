"""Sizes that are worth trying on any model."""

from __future__ import annotations

import operator
from functools import partial
from typing import Callable

from .pool import Pool

_FAR_TENSOR = 2**18
_FAR_FACTOR = 64
_WATCHED_SAMPLES = 3
_STEPS = (1, 2, 4, 8, 16, 32, 64)
_SMALL = (1, 2, 3, 4, 5, 8, 9, 16, 17, 32, 33, 64, 128)


class Patterns:
    def __init__(self, pool: Pool) -> None:
        self.pool, self.axes, self.example = pool, pool.axes, pool.example

    def samples(self) -> None:
        """Tries the user's own inputs."""
        for at, (name, (sizes, _)) in enumerate(self.pool.call.samples.items()):
            self.pool.try_values(sizes, name, watched=at < _WATCHED_SAMPLES)

    def groups(self) -> list[list[str]]:
        """Sets of axes that a model may need to move together: all, those of equal size, and all but the batch."""
        names = list(self.axes)
        groups = [names, [name for name in names if not self.pool.is_batch(name)]]
        groups += [[name for name in names if self.example[name] == size] for size in self.example.values()]
        return [list(group) for group in dict.fromkeys(map(tuple, groups)) if len(group) > 1]

    def first(self, group: list[str], *changes: Callable[[int], int], watched: bool = False) -> bool:
        """Keep the first change of the group's sizes that the model accepts."""
        for change in changes:
            sizes = self.pool.fit({name: self._moved_with(group, name, change(self.example[name])) for name in group})
            if sizes != self.pool.fit(self.example) and self.pool.try_sizes(sizes, watched=watched):
                return True
        return False

    def _moved_with(self, group: list[str], name: str, size: int) -> int:
        """Where the sides must grow by 32, a batch that grew as much would only cost time."""
        sides = [self.example[other] for other in group if not self.pool.is_batch(other)]
        is_apart = self.pool.is_batch(name) and sides and self.example[name] not in sides
        return min(size, self.example[name] + 1) if is_apart else size

    def _steps(self, group: list[str]) -> list[int]:
        """A model that takes no power of two as a step may take a divisor of its example, such as a patch of 14."""
        sides = [self.example[name] for name in group if not self.pool.is_batch(name)]
        divisors = [step for step in range(3, _STEPS[-1]) if sides and all(side % step == 0 for side in sides)]
        return list(dict.fromkeys([*_STEPS, *divisors]))

    def grow(self, group: list[str]) -> None:
        steps = [partial(operator.add, step) for step in self._steps(group)]
        multiples = [partial(operator.mul, factor) for factor in (2, 3, 4)]
        self.first(group, *steps, *multiples, watched=True)

    def shrink(self, group: list[str]) -> None:
        steps = [
            partial(operator.add, -step) for step in self._steps(group) if all(self.example[n] > step for n in group)
        ]
        self.first(group, lambda n: n * 2 // 3, lambda n: n // 2, *steps)

    def double(self, group: list[str]) -> None:
        self.first(group, lambda n: 2 * n, lambda n: 3 * n)

    def mixed(self, which: slice) -> None:
        """Sizes that differ in kind: odd, off every small multiple, on a large multiple, equal, and swapped."""
        sides = [name for name in self.axes if not self.pool.is_batch(name)] or list(self.axes)
        example = self.example
        candidates = [
            {**dict.fromkeys(example, 1), **{name: example[name] + 2 + 4 * at for at, name in enumerate(sides)}},
            {name: example[name] + 3 + 2 * at for at, name in enumerate(sides)},
            {name: example[name] - 1 for name in sides},
            {name: -(-example[name] // 32) * 32 for name in sides},
            {name: max(example[other] for other in sides) for name in sides},
            {name: example[other] for name, other in zip(sides, reversed(sides))},
            {name: example[name] * (2 if at % 2 else 1) // (1 if at % 2 else 2) for at, name in enumerate(sides)},
        ]
        for sizes in map(self.pool.fit, candidates[which]):
            if self.pool.affords(sizes):
                self.pool.try_sizes(sizes)

    def go_small(self, group: list[str]) -> None:
        sides = [name for name in group if not self.pool.is_batch(name)] or group
        smallest = min(self.example[name] for name in sides)
        stride = max(map(self.pool.stride, sides))
        for size in sorted({*_SMALL, stride, 2 * stride}) if stride & (stride - 1) else _SMALL:
            if size >= smallest or self.pool.try_sizes(
                self.pool.fit({**dict.fromkeys(group, 1), **dict.fromkeys(sides, size)})
            ):
                return

    def go_far(self, name: str) -> None:
        """Much larger, while that stays cheap."""
        factor = 8 if self.pool.is_batch(name) and len(self.axes) > 1 else _FAR_FACTOR
        self.go_to(name, self.example[name] * factor, _FAR_TENSOR)

    def go_to(self, name: str, size: int, most_elements: int) -> None:
        """Tries an input as near to this size as memory and the budget allow.

        Where that is costly, the other axes are small.
        """
        pool = self.pool
        small = pool.smallest_beside([name]) if pool.is_costly(pool.fit({name: size})) else None
        others = small.plan.sizes if small else self.example
        pool.approach(pool.fit({**others, name: size}), most_elements, settle=True)
