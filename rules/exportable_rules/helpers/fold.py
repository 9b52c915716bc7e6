"""Fold as a transposed convolution, for exporters and opsets that cannot translate it."""

from typing import Any

import torch
from torch.jit.annotations import BroadcastingList2

from .guard import _exporting


def _overlap_add(
    input: torch.Tensor, output_size: Any, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1
) -> torch.Tensor:
    """F.fold as a transposed convolution with one-hot filters, so that the output size can be dynamic."""
    pair = torch.nn.modules.utils._pair
    size = output_size if isinstance(output_size, (tuple, list)) else (output_size, output_size)
    kernel, gap, pad, step = pair(kernel_size), pair(dilation), pair(padding), pair(stride)
    rows, cols = ((size[i] + 2 * pad[i] - gap[i] * (kernel[i] - 1) - 1) // step[i] + 1 for i in (0, 1))
    taps = torch.arange(kernel[0] * kernel[1], device=input.device)
    filters = (taps.reshape(-1, 1, 1, 1) == taps.reshape(kernel)).to(input.dtype)
    planes = input.reshape(input.shape[:-1] + (rows, cols)).reshape(-1, kernel[0] * kernel[1], rows, cols)
    # The output padding covers the pixels beyond the last whole window.
    summed = torch.nn.functional.conv_transpose2d(planes, filters, None, step, 0, (step[0] - 1, step[1] - 1), 1, gap)
    summed = summed[:, :, pad[0] : pad[0] + size[0], pad[1] : pad[1] + size[1]]
    return summed.reshape(input.shape[:-2] + (-1, size[0], size[1]))


def _fold(
    input: torch.Tensor,
    output_size: BroadcastingList2[int],
    kernel_size: BroadcastingList2[int],
    dilation: BroadcastingList2[int] = 1,
    padding: BroadcastingList2[int] = 0,
    stride: BroadcastingList2[int] = 1,
) -> torch.Tensor:
    """F.fold, as a transposed convolution during export."""
    if not torch.jit.is_scripting() and _exporting():  # type: ignore[attr-defined]
        return _overlap_add(input, output_size, kernel_size, dilation, padding, stride)
    return torch.nn.functional.fold(input, output_size, kernel_size, dilation, padding, stride)


class _Fold(torch.nn.Fold):
    """nn.Fold, as a transposed convolution during export."""

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return _fold(input, self.output_size, self.kernel_size, self.dilation, self.padding, self.stride)
