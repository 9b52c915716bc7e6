"""Max unpooling as a scatter, for the exporter that cannot translate it."""

from typing import Any, List, Optional

import torch
from torch.jit.annotations import BroadcastingList1, BroadcastingList2, BroadcastingList3

from .guard import _exporting


def _unpool(
    axes: int,
    input: torch.Tensor,
    indices: torch.Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    output_size: Any = None,
) -> torch.Tensor:
    """F.max_unpool over the last `axes` axes, as a scatter into zeros."""
    if output_size is None:
        spread = torch.nn.modules.utils._ntuple(axes)
        settings = zip(input.shape[-axes:], spread(kernel_size), spread(stride or kernel_size), spread(padding))
        output_size = [(side - 1) * step + kernel - 2 * pad for side, kernel, step, pad in settings]
    leading, sides = list(input.shape[:-axes]), list(output_size)[-axes:]
    canvas = input.new_zeros(leading + sides).flatten(len(leading))
    filled = canvas.scatter(len(leading), indices.flatten(len(leading)), input.flatten(len(leading)))
    return filled.reshape(leading + sides)


def _max_unpool1d(
    input: torch.Tensor,
    indices: torch.Tensor,
    kernel_size: BroadcastingList1[int],  # type: ignore[valid-type]
    stride: Optional[BroadcastingList1[int]] = None,  # type: ignore[valid-type]
    padding: BroadcastingList1[int] = 0,  # type: ignore[valid-type]
    output_size: Optional[List[int]] = None,
) -> torch.Tensor:
    """F.max_unpool1d, as a scatter during export."""
    if not torch.jit.is_scripting() and _exporting():  # type: ignore[attr-defined]
        return _unpool(1, input, indices, kernel_size, stride, padding, output_size)
    return torch.nn.functional.max_unpool1d(input, indices, kernel_size, stride, padding, output_size)


class _MaxUnpool1d(torch.nn.MaxUnpool1d):
    """nn.MaxUnpool1d, as a scatter during export."""

    def forward(
        self, input: torch.Tensor, indices: torch.Tensor, output_size: Optional[List[int]] = None
    ) -> torch.Tensor:
        return _max_unpool1d(input, indices, self.kernel_size, self.stride, self.padding, output_size)


def _max_unpool2d(
    input: torch.Tensor,
    indices: torch.Tensor,
    kernel_size: BroadcastingList2[int],
    stride: Optional[BroadcastingList2[int]] = None,
    padding: BroadcastingList2[int] = 0,
    output_size: Optional[List[int]] = None,
) -> torch.Tensor:
    """F.max_unpool2d, as a scatter during export."""
    if not torch.jit.is_scripting() and _exporting():  # type: ignore[attr-defined]
        return _unpool(2, input, indices, kernel_size, stride, padding, output_size)
    return torch.nn.functional.max_unpool2d(input, indices, kernel_size, stride, padding, output_size)


class _MaxUnpool2d(torch.nn.MaxUnpool2d):
    """nn.MaxUnpool2d, as a scatter during export."""

    def forward(
        self, input: torch.Tensor, indices: torch.Tensor, output_size: Optional[List[int]] = None
    ) -> torch.Tensor:
        return _max_unpool2d(input, indices, self.kernel_size, self.stride, self.padding, output_size)


def _max_unpool3d(
    input: torch.Tensor,
    indices: torch.Tensor,
    kernel_size: BroadcastingList3[int],
    stride: Optional[BroadcastingList3[int]] = None,
    padding: BroadcastingList3[int] = 0,
    output_size: Optional[List[int]] = None,
) -> torch.Tensor:
    """F.max_unpool3d, as a scatter during export."""
    if not torch.jit.is_scripting() and _exporting():  # type: ignore[attr-defined]
        return _unpool(3, input, indices, kernel_size, stride, padding, output_size)
    return torch.nn.functional.max_unpool3d(input, indices, kernel_size, stride, padding, output_size)


class _MaxUnpool3d(torch.nn.MaxUnpool3d):
    """nn.MaxUnpool3d, as a scatter during export."""

    def forward(
        self, input: torch.Tensor, indices: torch.Tensor, output_size: Optional[List[int]] = None
    ) -> torch.Tensor:
        return _max_unpool3d(input, indices, self.kernel_size, self.stride, self.padding, output_size)
