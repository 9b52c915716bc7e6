"""Compares outputs: their number, shapes, types and values."""

from __future__ import annotations

from typing import Any, NamedTuple, Sequence

import numpy as np
import torch

TOLERANCE = 1e-3
HALF_PRECISION_TOLERANCE = 3e-2
EAGER_SHARE = 0.1
"""Two eager runs must agree more closely than an eager run and ONNX Runtime."""


class Difference(NamedTuple):
    error: float
    """The largest, as a share of the value plus a typical value. Infinite where the outputs are not comparable."""
    text: str = ""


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


def has_content(outputs: Sequence[Any]) -> bool:
    """Outputs that are empty, zero or NaN throughout would match almost any graph."""
    return any(np.any(np.isfinite(array) & (array != 0)) for array in map(as_array, outputs))


def difference(got: Sequence[Any], want: Sequence[Any]) -> Difference:
    if len(got) != len(want):
        return Difference(np.inf, f"there are {len(got)} outputs, not {len(want)}")
    worst = Difference(0.0)
    for index, (ours, theirs) in enumerate(zip(got, want)):
        error, text = _difference(as_array(ours), as_array(theirs), isinstance(theirs, torch.Tensor))
        if error > worst.error:
            worst = Difference(error, f"{'the output' if len(want) == 1 else f'output {index}'} {text}")
    return worst


def _difference(got: Any, want: Any, typed: bool) -> Difference:
    if got.shape != want.shape:
        return Difference(np.inf, f"has the shape {list(got.shape)}, not {list(want.shape)}")
    if got.dtype != want.dtype and (typed or got.dtype.kind != want.dtype.kind):
        return Difference(np.inf, f"has the type {got.dtype}, not {want.dtype}")
    if want.dtype.kind != "f":
        count = np.count_nonzero(got != want)
        return Difference(1.0, f"differs in {count} of {want.size} values") if count else Difference(0.0)
    finite = np.isfinite(want)
    if not finite.all() or not np.isfinite(got).all():
        if not np.array_equal(np.where(np.isfinite(got), 0, got), np.where(finite, 0, want), equal_nan=True):
            return Difference(1.0, "has NaN or infinity in other places")
        got, want = got[finite], want[finite]
    if not want.size:
        return Difference(0.0)
    wide = np.promote_types(want.dtype, np.float32)
    got, want = got.astype(wide).ravel(), want.astype(wide).ravel()
    sizes = np.abs(want)
    shares = np.abs(got - want) / (sizes + _typical(sizes))
    at = int(shares.argmax())
    return Difference(float(shares[at]), f"has {got[at]:.5g} where the model gives {want[at]:.5g}")


def _typical(sizes: Any) -> float:
    """Rounding errors scale with the values around. The median keeps a sentinel such as -1e9 from setting that."""
    ordinary = sizes[(sizes > 0) & (sizes < 1e4)]
    sizes = ordinary if ordinary.size * 100 >= sizes.size else sizes[sizes > 0]
    return float(min(sizes.max(), 10 * np.median(sizes))) if sizes.size else 1e-3
