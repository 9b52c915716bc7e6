"""Layers of torch that would ask for a dynamic size as a number."""
# mypy: disable-error-code="attr-defined, no-any-return, misc, arg-type"

from typing import Any

import torch

from .guard import _exporting


def _transposed_to(layer: Any, x: torch.Tensor, size: Any) -> torch.Tensor:
    """Run a transposed convolution to its largest output, and cut that to a dynamic `output_size`."""
    axes, most = len(layer.stride), [stride - 1 for stride in layer.stride]
    convolve = getattr(torch.nn.functional, f"conv_transpose{axes}d")
    y = convolve(x, layer.weight, layer.bias, layer.stride, layer.padding, most, layer.groups, layer.dilation)
    return y[(..., *(slice(length) for length in size[-axes:]))]


def _max_pool1d(
    x: torch.Tensor, kernel_size: Any, stride: Any = None, padding: Any = 0, dilation: Any = 1, ceil_mode: bool = False
) -> torch.Tensor:
    """F.max_pool1d for export, at any length."""
    assert not torch.jit.is_scripting()  # so TorchScript compiles no further
    given = [
        each if isinstance(each, int) else each[0] for each in (kernel_size, stride or kernel_size, padding, dilation)
    ]
    return torch.max_pool2d(x.unsqueeze(-2), *zip((1, 1, 0, 1), given), ceil_mode=ceil_mode)[..., 0, :]


class _MaxPool1d(torch.nn.MaxPool1d):
    """nn.MaxPool1d that exports at any length."""

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        if _exporting():
            return _max_pool1d(input, self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode)
        return torch.max_pool1d(input, self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode)
