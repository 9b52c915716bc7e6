"""Squeezes that export as a Reshape, where the source does not prove that the axis has size 1."""

import torch

from .guard import _exporting


def _squeeze(x: torch.Tensor, dim: int) -> torch.Tensor:
    """`x.squeeze(dim)`. The exported graph fails if that size is not 1."""
    if _exporting():
        (only,) = x.unbind(dim)  # checks the size: ONNX Runtime would turn a listed one into -1
        return x.reshape_as(only)
    return x.squeeze(dim)


def _squeeze_batched(x: torch.Tensor, dim: int, rank: int) -> torch.Tensor:
    """`x.squeeze(dim)`, where that size is 1 whenever `x` has `rank` axes."""
    if (torch.jit.is_scripting() or _exporting()) and x.dim() == rank:  # type: ignore[attr-defined]
        return x.reshape(x.shape[:dim] + x.shape[dim + 1 :])
    return x.squeeze(dim)


def _squeeze_slice(x: torch.Tensor, dim: int) -> torch.Tensor:
    """`x.squeeze(dim)`, where that axis is a slice of length 1. The exported graph fails if the slice is empty."""
    if torch.jit.is_scripting() or _exporting():  # type: ignore[attr-defined]
        return x.select(dim, 0)
    return x.squeeze(dim)
