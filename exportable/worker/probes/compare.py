"""Compares outputs: their number, shapes, types and values."""

from __future__ import annotations

from typing import Any, NamedTuple, Sequence

import numpy as np
import torch

TOLERANCE = 1e-3
HALF_PRECISION_TOLERANCE = 3e-2
_SMALLEST_SLICE = 4
EAGER_SHARE = 0.1
"""Two eager runs must agree more closely than an eager run and ONNX Runtime."""


class Difference(NamedTuple):
    error: float
    """The largest, as a share of the value plus a typical value. Infinite where the outputs are not comparable."""
    text: str = ""
    share: float = 1.0
    """Of the values that differ."""


def default_tolerance(values: Sequence[Any]) -> float:
    half = any(getattr(value, "dtype", None) in (torch.float16, torch.bfloat16) for value in values)
    return HALF_PRECISION_TOLERANCE if half else TOLERANCE


def as_array(value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return np.asarray(value)
    value = value.detach().cpu()
    value = value.dequantize() if value.is_quantized else value.to_dense()
    if value.is_complex():  # as the dynamo exporter stores it
        value = torch.view_as_real(value.resolve_conj())
    return (value.float() if value.dtype == torch.bfloat16 else value).resolve_neg().numpy()


def with_content(outputs: Sequence[Any]) -> set[int]:
    """The numbers of the outputs that tell something. One that is empty, zero or NaN would match almost any graph."""
    return {number for number, array in enumerate(map(as_array, outputs)) if np.any(np.isfinite(array) & (array != 0))}


def difference(got: Sequence[Any], want: Sequence[Any]) -> Difference:
    if len(got) != len(want):
        return Difference(np.inf, f"there are {len(got)} outputs, not {len(want)}")
    worst = Difference(0.0)
    for index, (ours, theirs) in enumerate(zip(got, want)):
        error, text, share = _difference(as_array(ours), as_array(theirs), isinstance(theirs, torch.Tensor))
        if error > worst.error:
            worst = Difference(error, f"{'the output' if len(want) == 1 else f'output {index}'} {text}", share)
    return worst


def _difference(got: Any, want: Any, typed: bool) -> Difference:
    if got.shape != want.shape:
        return Difference(np.inf, f"has the shape {list(got.shape)}, not {list(want.shape)}")
    if got.dtype != want.dtype and (typed or got.dtype.kind != want.dtype.kind):
        return Difference(np.inf, f"has the type {got.dtype}, not {want.dtype}")
    if want.dtype.kind != "f":
        count = np.count_nonzero(got != want)
        text = f"differs in {count} of {want.size} values"
        return Difference(1.0, text, count / want.size) if count else Difference(0.0)
    finite = np.isfinite(want)
    if not finite.all() or not np.isfinite(got).all():
        if not np.array_equal(np.where(np.isfinite(got), 0, got), np.where(finite, 0, want), equal_nan=True):
            return Difference(1.0, "has NaN or infinity in other places")
        got, want = np.where(finite, got, 0), np.where(finite, want, 0)
    if not want.size:
        return Difference(0.0)
    wide = np.promote_types(want.dtype, np.float32)
    got, want = np.atleast_1d(got.astype(wide)), np.atleast_1d(want.astype(wide))
    sizes = np.abs(want)
    errors = np.abs(got - want) / (sizes + _scales(sizes))
    at = int(errors.argmax())
    text = f"has {got.flat[at]:.5g} where the model gives {want.flat[at]:.5g}"
    return Difference(float(errors.flat[at]), text, float(np.mean(errors > TOLERANCE)))


def _scales(sizes: Any) -> Any:
    """What each error is measured against. A column of scores beside boxes in pixels gets a scale of its own."""
    scales = typical = _typical(sizes)
    for axis, length in enumerate(sizes.shape):
        if length > 1 and sizes.size >= length * _SMALLEST_SLICE:
            largest = sizes.max(tuple(other for other in range(sizes.ndim) if other != axis), keepdims=True)
            scales = np.minimum(scales, np.maximum(4 * largest, typical / 100))
    return scales


def _typical(sizes: Any) -> float:
    """Rounding errors scale with the values around. The median keeps a sentinel such as -1e9 from setting that."""
    ordinary = sizes[(sizes > 0) & (sizes < 1e4)]
    sizes = ordinary if ordinary.size * 100 >= sizes.size else sizes[sizes > 0]
    return float(min(sizes.max(), 10 * np.median(sizes))) if sizes.size else 1e-3
