"""Operators that move elements by amounts that ONNX export takes only as constants."""
# mypy: disable-error-code="attr-defined, no-any-return, return-value, arg-type, assignment"

from typing import Any, List

import torch

from .guard import _exporting
from .size_constants import _constant
from .size_math import _sym_min


def _roll(x: torch.Tensor, shifts: Any, dims: Any) -> torch.Tensor:
    """torch.roll for export, where a shift may be dynamic."""
    assert not torch.jit.is_scripting()  # so TorchScript compiles no further
    shifts, dims = [value if isinstance(value, (list, tuple)) else [value] for value in (shifts, dims)]
    for shift, dim in zip(shifts, dims):
        size = x.shape[dim]
        cut = -shift % size
        x = torch.cat([x.narrow(dim, cut, size - cut), x.narrow(dim, 0, cut)], dim)
    return x


def _unfold(x: torch.Tensor, dimension: int, size: int, step: int) -> torch.Tensor:
    """x.unfold(dimension, size, step), which exports at any length."""
    if not torch.jit.is_scripting() and _exporting():
        axis = dimension % x.dim()
        starts = torch.arange((x.shape[axis] - size) // step + 1, device=x.device) * step
        windows = x[(slice(None),) * axis + (starts[:, None] + torch.arange(size, device=x.device),)]
        return windows.permute(list(range(axis + 1)) + list(range(axis + 2, x.dim() + 1)) + [axis + 1])
    return x.unfold(dimension, size, step)


def _image_unfold(
    x: torch.Tensor, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1
) -> torch.Tensor:
    """F.unfold of a batch for export, where any of the numbers may be dynamic."""
    assert not torch.jit.is_scripting()  # so TorchScript compiles no further
    given = [
        value if isinstance(value, (list, tuple)) else [value] for value in (kernel_size, dilation, padding, stride)
    ]
    x = torch.nn.functional.pad(x, [given[2][-1], given[2][-1], given[2][0], given[2][0]])
    for axis, which in ((3, -1), (2, 0)):
        size, gap, _, step = [value[which] for value in given]
        starts = torch.arange((x.shape[axis] - gap * (size - 1) - 1) // step + 1, device=x.device) * step
        x = x[(slice(None),) * axis + (torch.arange(size, device=x.device)[:, None] * gap + starts,)]
    return x.transpose(3, 4).flatten(4).flatten(1, 3)


def _split(x: torch.Tensor, size: int, dim: int = 0) -> List[torch.Tensor]:
    """x.split(size, dim). An exported graph takes any size that gives as many pieces, and fails at others."""
    if not torch.jit.is_scripting() and _exporting():
        shape = list(x.shape)
        full = _constant((shape[dim] - 1) // size)
        rest = shape[dim] - size * full
        pieces = list(x.split([size] * full + [rest], dim))
        shape[dim] = _sym_min(size, rest)
        return tuple(pieces[:-1] + [pieces[-1].reshape(shape)])  # fails if the rest is more than one piece
    return x.split(size, dim)


def _chunk(x: torch.Tensor, chunks: int, dim: int = 0) -> List[torch.Tensor]:
    """x.chunk(chunks, dim). An exported graph takes any size that gives as many pieces."""
    if not torch.jit.is_scripting() and _exporting():
        return _split(x, (x.shape[dim] + chunks - 1) // chunks, dim)
    return x.chunk(chunks, dim)
