"""Finds the sizes at which the eager model takes each axis: the least, the most, and the step between them."""

from __future__ import annotations

import functools
import math
from typing import Callable

from ...protocol.demos import Range
from .axes import Axis, moves_for
from .trying_sizes import Moves, Trier

_SMALL = 2**16  # elements of an input
_SLOW = 0.25  # no upper limit is sought beyond a call that takes so long
_SLOW_EXAMPLE = 1.0  # seconds; each verdict makes dozens of calls of about the example's size
_FAR = 2**13  # nor beyond this size, which is more than the usual tables of positions hold
_USUAL_MULTIPLE = 32
_STEP_COUNTS = (1, 2, 3, 6, 11)  # strides that round up take a few neighbours of each multiple too


def find_ranges(trier: Trier, base: dict[Axis, int], seen: dict[Axis, set[int]]) -> dict[Axis, Range]:
    """The model takes the sizes `base`. `seen` has those that the demo gave each axis, which its range will hold."""
    ranges = {}
    for axis in seen:

        def takes(size: int, axis: Axis = axis) -> bool:
            return size > 0 and trier.takes(moves_for(trier, {**base, axis: size}))

        taken = {base[axis], *seen[axis]}
        step = _step(takes, base[axis], taken)
        least = _edge(takes, min(taken), (min(taken) - 1) % step + 1 - step, step)
        ranges[axis] = Range(least, _most(takes, trier, base[axis], max(taken), step), step)
    return ranges


def small_sizes(trier: Trier, axes: list[Axis]) -> dict[Axis, int]:
    """Sizes that the model takes and is quick at. The demo's input may be a large image or a long recording."""
    sizes = {axis: axis.example for axis in axes}
    shrinking = list(axes)
    while shrinking and is_costly(trier, moves_for(trier, sizes), _SMALL):
        axis = max(shrinking, key=lambda axis: sizes[axis] / _floor(axis))
        half = sizes[axis] // 2
        choices = [size for size in (half, half - half % _USUAL_MULTIPLE) if size >= _floor(axis)]
        smaller = next((size for size in choices if trier.takes(moves_for(trier, {**sizes, axis: size}))), None)
        if smaller is None:
            shrinking.remove(axis)
        else:
            sizes[axis] = smaller
    return sizes


def is_costly(trier: Trier, moves: Moves, most_elements: int) -> bool:
    """Whether an input is large at these sizes, or the model is slow at them."""
    return trier.elements(moves) > most_elements or (trier.takes(moves) and trier.seconds > _SLOW_EXAMPLE)


def _floor(axis: Axis) -> int:
    """A batch may get smaller than the sides of an image, which strides divide."""
    return 2 if axis.leader[1] == 0 else 2 * _USUAL_MULTIPLE


def _step(takes: Callable[[int], bool], start: int, taken: set[int]) -> int:
    """The least distance between sizes that are all taken. It leads from `start` to all in `taken`."""
    common = functools.reduce(math.gcd, (size - start for size in taken), 0)
    for step in range(1, start + 1):
        is_likely = start % step == 0 or step & (step - 1) == 0  # a patch size, or a power of two
        if is_likely and common % step == 0:
            above = [start + count * step for count in _STEP_COUNTS]
            below = [start - count * step for count in _STEP_COUNTS if count <= 3 or count * step <= start * 3 / 4]
            if all(map(takes, above)) or all(map(takes, below)):  # the model may have a limit on either side
                return step
    return common or 1


def _most(takes: Callable[[int], bool], trier: Trier, start: int, largest: int, step: int) -> int | None:
    """`largest` is known to be taken. None where no limit is met."""
    if not takes(largest + step):
        return largest
    size, largest = start, largest + step
    while size < _FAR and trier.seconds < _SLOW:
        size += max(size // step, 1) * step
        if size > largest and not takes(size):
            return _edge(takes, largest, size, step)
        largest = max(largest, size)
    return None


def _edge(takes: Callable[[int], bool], taken: int, refused: int, step: int) -> int:
    """The last size that is taken on the way from one that is to one that is not, by bisection."""
    while abs(refused - taken) > step:
        middle = taken + int((refused - taken) / step / 2) * step
        if takes(middle):
            taken = middle
        else:
            refused = middle
    return taken
