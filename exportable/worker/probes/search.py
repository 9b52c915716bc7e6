"""Chooses the probes: fixed patterns of sizes and values first, then inputs aimed at the branches that were seen."""

from __future__ import annotations

from functools import partial
from typing import Any, Callable, Iterator, Sequence

from . import inputs
from .aiming import Aiming, Unreached
from .edges import try_edges
from .patterns import Patterns
from .pool import LARGE_TENSOR, Plan, Pool, moved_axes

# In the seconds of `Watcher.work`, for probes beyond those that every run needs. Later jobs pay for the kept again.
PATTERN_BUDGET = 1.2
AIMING_BUDGET = 10.0
_CHEAP_RUN = 0.05


def search(pool: Pool) -> list[Unreached]:
    """Fill the pool, and give what no probe made vary. Raises the model's error if it fails on the example."""
    patterns, aiming = Patterns(pool), Aiming(pool)
    singles, groups = [[name] for name in pool.axes], patterns.groups()
    pool.try_example()
    patterns.samples()
    for values in inputs.ORDINARY[: 2 if pool.axes else None]:
        pool.try_values(pool.fit(pool.example), values, watched=values == "negated")
    for group in singles + groups[:1]:
        patterns.grow(group)
        patterns.shrink(group)
        patterns.go_small(group)  # cheaper than the example, and where slices run empty
    patterns.mixed(slice(2))

    pool.allow(AIMING_BUDGET)
    aiming.try_listed_sizes()
    aiming.aim()
    _try_extreme_values(pool)
    try_edges(pool)
    spare = pool.allow(PATTERN_BUDGET)
    for step in _further_steps(patterns, aiming, singles, groups):
        if pool.has_budget():
            step()
    pool.allow(spare)
    aiming.aim()
    aiming.combine()
    aiming.try_empty_axes()
    pool.allow(min(pool.allow(0), PATTERN_BUDGET))
    aiming.scan(singles + groups[:1])

    pool.allow(AIMING_BUDGET)
    aiming.try_roundings()
    for name, axis in pool.axes.items():
        if axis.limited:
            patterns.first([name], lambda n: 0)
        if axis.is_bounded:
            patterns.go_to(name, axis.most, LARGE_TENSOR)
    aiming.aim()
    return aiming.unreached()


def search_again(pool: Pool, plans: Sequence[Plan]) -> list[Unreached]:
    """Like `search`, for source that has been rewritten since a search chose these plans."""
    aiming = Aiming(pool)
    pool.try_example()
    for plan in plans:
        if plan.sizes != pool.example or plan.watched:  # other values tell nothing new, unless they took a new path
            pool.try_values(plan.sizes, plan.values)
    pool.allow(AIMING_BUDGET)
    aiming.aim()
    return aiming.unreached()


def _further_steps(
    patterns: Patterns, aiming: Aiming, singles: list[list[str]], groups: list[list[str]]
) -> Iterator[Callable[[], Any]]:
    """The most telling first, since a slow model does not get through them."""
    pool = patterns.pool
    yield from (partial(pool.try_values, pool.fit(pool.example), values) for values in inputs.ORDINARY)
    yield from (partial(patterns.double, group) for group in groups[1:2] + singles)
    yield partial(patterns.mixed, slice(2, None))
    yield from (partial(step, group) for group in groups[1:] for step in (patterns.grow, patterns.shrink))
    yield partial(aiming.aim, suggestions=True)
    yield from (partial(patterns.double, group) for group in groups)
    yield from (partial(patterns.go_far, name) for name in pool.axes)


def _try_extreme_values(pool: Pool) -> None:
    """Tries extreme values, where they might take the model down a path, or to a result, that has not been seen."""
    is_promising = (
        any(result.run.reads_values or not result.has_content for result in pool.kept)
        or any(len(outcome) == 2 and outcome[1] == "differs" for outcome in pool.covered)
        or bool(pool.kept[0].run.decisions and pool.kept[0].work < _CHEAP_RUN)
    )
    for values in inputs.EXTREME if is_promising else ():
        if pool.has_budget() and pool.try_values(pool.fit(pool.example), values, only_if_new=True) in pool.kept:
            # What only these values bring out may be frozen to the example's size.
            kept = [result.plan.sizes for result in pool.kept[:20]]
            pool.try_values(max(kept, key=lambda sizes: len(moved_axes(pool.example, sizes))), values)
