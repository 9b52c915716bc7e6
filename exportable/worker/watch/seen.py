"""Reduces the values that an expression took to a `Seen`."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple, Sequence

import numpy as np
import torch

from ..protocol.formulas import exact_fit
from ..protocol.terms import Point, Term
from ..protocol.verdicts import Seen

_SCALARS = {bool: "bool", int: "int", float: "float", str: "other"}
_LONGEST_SEQUENCE = 16
_MOST_ROWS = 4
_read_shape = torch.Tensor.shape.__get__  # type: ignore[attr-defined]
"""Torch's own, which is much quicker than the one that stands in for it while sizes are followed."""


class Sample(NamedTuple):
    """One value, without its data."""

    kind: str
    value: Any = None
    """Of a number, a truth value, a string or a sequence of numbers."""
    shape: tuple[int, ...] | None = None
    dtype: Any = None
    cls: type | None = None


def sample(value: Any) -> Sample:
    cls = type(value)
    if cls in _SCALARS:
        return Sample(_SCALARS[cls], value if value == value else None)
    if cls is torch.Tensor and not value.is_nested:
        return Sample("tensor", None, tuple(_read_shape(value)), value.dtype)
    if isinstance(value, torch.Tensor):
        return Sample("tensor", None, None if value.is_nested else tuple(value.shape), value.dtype)
    if value is None:
        return Sample("none")
    if cls is torch.Size:
        return Sample("shape", tuple(value), tuple(value))
    if isinstance(value, (list, tuple, range)):
        numbers = len(value) <= _LONGEST_SEQUENCE and all(type(item) in (int, float, bool) for item in value)
        # Of other sequences, only the length is compared between runs.
        return Sample("sequence", tuple(value)) if numbers else Sample("sequence", None, None, len(value))
    if isinstance(value, np.ndarray):
        return Sample("array", None, value.shape, value.dtype)
    if isinstance(value, np.generic) and type(value.item()) in _SCALARS:
        return sample(value.item())
    return Sample("module" if isinstance(value, torch.nn.Module) else "other", cls=cls)


def differ(runs: Sequence[Sequence[Any]]) -> bool:
    """Whether runs gave other values. Where one went round a loop more often, only which values came counts."""
    first = runs[0]
    return any(run != first if len(run) == len(first) else set(run) != set(first) for run in runs[1:])


def summarise(runs: list[list[Sample]], traced: bool, finite: bool) -> Seen:
    samples = list(dict.fromkeys(one for run in runs for one in run))
    kinds = {one.kind for one in samples}
    values = [one.value for one in samples if one.value is not None]
    numbers = [value for value in values if isinstance(value, (int, float))]
    shapes = [one.shape for one in samples if one.shape is not None]
    ranks = {len(shape) for shape in shapes}
    classes = [one.cls for one in samples if one.cls is not None]
    shared = [base for cls in classes[:1] for base in cls.__mro__[:-1] if all(base in c.__mro__ for c in classes)]
    sizes = tuple(sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*shapes))
    return Seen(
        types=frozenset(kinds),
        varies=bool(values) and differ([[one.value for one in run] for run in runs]),
        traced=traced and bool(values) and bool(numbers or kinds & {"shape", "sequence"}),
        values=tuple(values[:8]),
        minimum=min(numbers, default=None),
        ranks=frozenset(ranks),
        dtypes=frozenset(str(one.dtype).replace("torch.", "") for one in samples if one.kind in ("tensor", "array")),
        sizes=sizes if len(ranks) == 1 else None,
        dynamic_axes=frozenset(_dynamic_axes(runs) if len(samples) > 1 else ()),
        finite=finite,
        classes=tuple(f"{base.__module__}.{base.__qualname__}" for base in shared),
    )


def _dynamic_axes(runs: list[list[Sample]]) -> list[int]:
    rows = [[one.shape or (one.value if isinstance(one.value, tuple) else ()) for one in run] for run in runs]
    longest = max(len(row) for run in rows for row in run)
    return [axis for axis in range(longest) if differ([[row[axis : axis + 1] for row in run] for run in rows])]


def with_terms(seen: Seen, runs: list[list[Sample]], points: tuple[Point, ...]) -> Seen:
    """Adds how the numbers follow the dynamic axes. `points` has the sizes of those in each run."""
    if not (seen.varies or seen.dynamic_axes):
        return seen
    turns = zip(*(run[:_MOST_ROWS] for run in runs))
    return seen._replace(terms=tuple(_terms(points, tuple(map(_numbers, samples))) for samples in turns))


def _numbers(one: Sample) -> tuple[Any, ...]:
    if one.shape is not None:
        return one.shape
    return one.value if isinstance(one.value, tuple) else (one.value,)


@functools.lru_cache(maxsize=4096)
def _terms(points: tuple[Point, ...], rows: tuple[tuple[Any, ...], ...]) -> tuple[Term | None, ...]:
    if len(set(map(len, rows))) > 1:
        return ()
    return tuple(
        exact_fit(tuple(zip(points, column))) if all(type(number) is int for number in column) else None
        for column in zip(*rows)
    )


def is_finite(tensor: torch.Tensor) -> bool:
    if not tensor.is_floating_point() or tensor.layout != torch.strided or tensor.is_meta or tensor.is_nested:
        return True
    return math.isfinite(tensor.detach().sum(dtype=torch.float32).item())
