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
        error, text, share = _difference(as_array(ours), theirs)
        if error > worst.error:
            worst = Difference(error, f"{'the output' if len(want) == 1 else f'output {index}'} {text}", share)
    return worst


def is_typed_alike(got: Any, want: Any) -> bool:
    """A Python number has no width."""
    dtype = as_array(want).dtype
    return bool(got.dtype == dtype or (not isinstance(want, torch.Tensor) and got.dtype.kind == dtype.kind))


def errors(got: Any, want: Any) -> Any:
    """For two arrays of one shape: each difference as a share of the value plus a typical value.

    It is 1 where whole numbers or truth values differ, or where only one has a NaN or an infinity.
    """
    if want.dtype.kind != "f" or not want.size:
        return np.asarray(got != want, np.float32)
    wide, shape = np.promote_types(want.dtype, np.float32), want.shape
    got, want = np.atleast_1d(got.astype(wide)), np.atleast_1d(want.astype(wide))
    finite = np.isfinite(want) & np.isfinite(got)
    is_odd = ~finite & (got != want) & ~(np.isnan(got) & np.isnan(want))
    if not finite.all():
        got, want = np.where(finite, got, 0), np.where(np.isfinite(want), want, 0)
    sizes = np.abs(want)
    return np.where(finite, np.abs(got - want) / (sizes + _scales(sizes)), is_odd).reshape(shape)


def _difference(got: Any, wanted: Any) -> Difference:
    want = as_array(wanted)
    if got.shape != want.shape:
        return Difference(np.inf, f"has the shape {list(got.shape)}, not {list(want.shape)}")
    if not is_typed_alike(got, wanted):
        return Difference(np.inf, f"has the type {got.dtype}, not {want.dtype}")
    if np.array_equal(got, want):  # as two eager runs mostly are
        return Difference(0.0)
    found = errors(got, want)
    if not found.any():
        return Difference(0.0)
    at = int(found.argmax())
    text = f"has {got.flat[at]:.5g} where the model gives {want.flat[at]:.5g}"
    if want.dtype.kind != "f":
        text = f"differs in {np.count_nonzero(found)} of {want.size} values"
    elif not (np.isfinite(got.flat[at]) and np.isfinite(want.flat[at])):
        text = "has NaN or infinity in other places"
    return Difference(float(found.flat[at]), text, float(np.mean(found > TOLERANCE)))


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
