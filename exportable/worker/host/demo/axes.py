"""Finds which dimensions of its inputs the eager model lets vary, and which of them only together."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import Iterator, Mapping

import torch

from .calls import free_name
from .trying_sizes import Dimension, Moves, Trier

_MOST_GROUPS = 24  # that are tried among the dimensions of one size
_SPATIAL_NAMES = {1: ["length"], 2: ["height", "width"], 3: ["depth", "height", "width"]}


@dataclass(eq=False)
class Axis:
    example: int
    factors: dict[Dimension, int]
    """By how much each dimension grows when the axis grows by one. The first has the axis's own size."""
    name: str = ""

    @property
    def leader(self) -> Dimension:
        return next(iter(self.factors))


def moves_for(trier: Trier, sizes: Mapping[Axis, int]) -> Moves:
    moves: Moves = {}
    for axis, size in sizes.items():
        for dimension, factor in axis.factors.items():
            moves[dimension] = moves.get(dimension, trier.sizes[dimension]) + factor * (size - axis.example)
    return moves


def find_axes(trier: Trier, samples: list[list[torch.Tensor]]) -> list[Axis]:
    """`samples` are all the inputs that the demo gave."""
    seen = {(at, dim): {sample[at].shape[dim] for sample in samples} for at, dim in trier.sizes}
    # Broadcasting lets many a dimension of size 1 grow, such as a channel. Those of batches and tokens are meant to.
    candidates = [
        (at, dim)
        for (at, dim), size in trier.sizes.items()
        if size > 1 or len(seen[at, dim]) > 1 or (size == 1 and (dim == 0 or not samples[0][at].is_floating_point()))
    ]
    axes: list[Axis] = []
    smaller: Moves = {}  # a large batch that can shrink stays small, which makes the later calls quick
    for size in dict.fromkeys(trier.sizes[dimension] for dimension in candidates):
        left = [dimension for dimension in candidates if trier.sizes[dimension] == size]
        for group in itertools.islice(_groups(list(left), [tensor.dim() for tensor in samples[0]]), _MOST_GROUPS):
            if not set(group) <= set(left):
                continue
            others = _other_sizes(size, seen[group[0]], is_first=group[0][1] == 0)
            other = next((one for one in others if trier.takes({**smaller, **dict.fromkeys(group, one)})), None)
            if other is not None:
                parts = _independent_parts(trier, group, other, size if size > 1 else other + 1)
                axes += [Axis(size, dict.fromkeys(part, 1)) for part in parts]
                left = [dimension for dimension in left if dimension not in group]
                if other < size and all(dim == 0 for _, dim in group):
                    smaller.update(dict.fromkeys(group, other))
    moving = {dimension for axis in axes for dimension in axis.factors}
    axes += _tied_axes(trier, [dimension for dimension in candidates if dimension not in moving])
    return sorted(axes, key=lambda axis: axis.leader)


def _groups(dimensions: list[Dimension], ranks: list[int]) -> Iterator[list[Dimension]]:
    """The sets of equal dimensions that may be one axis, the likeliest first."""
    from_start = [[other for other in dimensions if other[1] == dim] for _, dim in dimensions]
    from_end = [
        [(other, its) for other, its in dimensions if ranks[other] - its == ranks[at] - dim] for at, dim in dimensions
    ]
    subsets = (
        list(subset) for count in range(1, len(dimensions)) for subset in itertools.combinations(dimensions, count)
    )
    tried = set()
    for group in itertools.chain(from_start, from_end, [dimensions], subsets):
        if tuple(group) not in tried:
            tried.add(tuple(group))
            yield group


def _other_sizes(size: int, seen: set[int], is_first: bool) -> list[int]:
    """Halves and doubles keep the multiples that a model needs. A size of 1 would prove nothing: it broadcasts."""
    others = [*sorted(seen), size // 2, 2 * size, size - 1, size + 1]
    if is_first:
        others.insert(0, 2)
    return [other for other in dict.fromkeys(others) if other > 1 and other != size]


def _independent_parts(trier: Trier, group: list[Dimension], one: int, another: int) -> list[list[Dimension]]:
    """Splits dimensions that move together wherever the model takes one part at each size, both ways round."""
    subsets = (subset for count in range(1, len(group) // 2 + 1) for subset in itertools.combinations(group, count))
    for part in itertools.islice(subsets, _MOST_GROUPS):
        rest = [dimension for dimension in group if dimension not in part]
        if all(
            trier.takes({**dict.fromkeys(part, ours), **dict.fromkeys(rest, theirs)})
            for ours, theirs in ((one, another), (another, one))
        ):
            return [
                *_independent_parts(trier, list(part), one, another),
                *_independent_parts(trier, rest, one, another),
            ]
    return [group]


def _tied_axes(trier: Trier, stuck: list[Dimension]) -> list[Axis]:
    """Those with dimensions of unequal sizes, such as frames and samples, or a mask over past and new tokens."""
    axes: dict[Dimension, Axis] = {}
    for follower, terms in trier.ties(stuck).items():
        for leader, factor in terms.items():
            axes.setdefault(leader, Axis(trier.sizes[leader], {leader: 1})).factors[follower] = factor
    return list(axes.values())


def join_images(axes: list[Axis], samples: list[dict[str, torch.Tensor]]) -> list[str]:
    """Makes one axis of the same side of images that always had one shape, and returns the names of those inputs.

    A model for two frames may get through frames of different sizes, as by `grid_sample`, without being meant for them.
    """
    names, first = list(samples[0]), list(samples[0].values())
    kept: dict[tuple[int, tuple[torch.Size, ...]], Axis] = {}
    joined: set[int] = set()
    for axis in list(axes):
        at, dim = axis.leader
        if dim > 0 and first[at].dim() >= 4 and first[at].is_floating_point():
            twin = kept.setdefault((dim, tuple(sample[names[at]].shape for sample in samples)), axis)
            if twin is not axis and twin.factors.keys().isdisjoint(axis.factors):
                twin.factors.update(axis.factors)
                axes.remove(axis)
                joined.update((twin.leader[0], at))
    return [names[at] for at in sorted(joined)]


def name_axes(axes: list[Axis], inputs: Mapping[str, torch.Tensor]) -> None:
    """By their place in their first input, as is usual: `batch`, `height` and `width`, or `length`."""
    names, tensors = list(inputs), list(inputs.values())
    moving = {dimension for axis in axes for dimension in axis.factors}
    for axis in axes:
        at, dim = axis.leader
        inner = sorted(its for tensor, its in moving if tensor == at and its > 0)
        if dim == 0:
            wish = "batch" if tensors[at].dim() > 1 else "length"
        elif len(inner) == 1 or (len(inner) in _SPATIAL_NAMES and tensors[at].dim() > 2):
            wish = _SPATIAL_NAMES[len(inner)][inner.index(dim)]
        else:
            wish = f"{names[at]}_{dim}"
        axis.name = free_name([wish, f"{names[at]}_{wish}"], [other.name for other in axes])


def formulas(trier: Trier, axes: list[Axis]) -> dict[Dimension, str]:
    """For each dynamic dimension, its axis's name, or a formula such as `past + 2*length`."""
    found = {}
    for dimension, size in trier.sizes.items():
        terms = {axis: axis.factors[dimension] for axis in axes if dimension in axis.factors}
        text = " + ".join(axis.name if factor == 1 else f"{factor}*{axis.name}" for axis, factor in terms.items())
        offset = size - sum(factor * axis.example for axis, factor in terms.items())
        if terms:
            found[dimension] = f"{text} {'+' if offset > 0 else '-'} {abs(offset)}" if offset else text
    return found
