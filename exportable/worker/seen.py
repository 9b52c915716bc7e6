"""Reduces the values that an expression took to the fields of `exportable.facts.observed.Seen`."""

from __future__ import annotations

import math
from typing import Any, NamedTuple, Sequence

import numpy as np
import torch

_SCALARS = {bool: "bool", int: "int", float: "float", str: "other"}
_LONGEST_SEQUENCE = 16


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


def summarise(runs: list[list[Sample]], traced: bool, finite: bool) -> dict[str, Any]:
    """Only the fields that differ from their defaults."""
    samples = list(dict.fromkeys(one for run in runs for one in run))
    kinds = {one.kind for one in samples}
    values = [one.value for one in samples if one.value is not None]
    numbers = [value for value in values if isinstance(value, (int, float))]
    shapes = [one.shape for one in samples if one.shape is not None]
    ranks = {len(shape) for shape in shapes}
    classes = [one.cls for one in samples if one.cls is not None]
    seen: dict[str, Any] = {"types": sorted(kinds)}
    if values and differ([[one.value for one in run] for run in runs]):
        seen["varies"] = True
    if traced and (numbers or kinds & {"shape", "sequence"}) and values:
        seen["traced"] = True
    if values:
        seen["values"] = values[:8]
    if numbers:
        seen["minimum"] = min(numbers)
    if shapes:
        seen["ranks"] = sorted(ranks)
    if kinds & {"tensor", "array"}:
        dtypes = {str(one.dtype) for one in samples if one.kind in ("tensor", "array")}
        seen["dtypes"] = sorted(name.replace("torch.", "") for name in dtypes)
    if len(ranks) == 1:
        seen["sizes"] = [sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*shapes)]
    if len(samples) > 1:
        seen["dynamic_axes"] = _dynamic_axes(runs)
    if not finite:
        seen["finite"] = False
    if classes:
        shared = [base for base in classes[0].__mro__[:-1] if all(base in other.__mro__ for other in classes)]
        seen["classes"] = [f"{base.__module__}.{base.__qualname__}" for base in shared]
    return seen


def _dynamic_axes(runs: list[list[Sample]]) -> list[int]:
    rows = [[one.shape or (one.value if isinstance(one.value, tuple) else ()) for one in run] for run in runs]
    longest = max(len(row) for run in rows for row in run)
    return [axis for axis in range(longest) if differ([[row[axis : axis + 1] for row in run] for run in rows])]


def is_finite(tensor: torch.Tensor) -> bool:
    if not tensor.is_floating_point() or tensor.layout != torch.strided or tensor.is_meta or tensor.is_nested:
        return True
    return math.isfinite(tensor.detach().sum(dtype=torch.float32).item())
