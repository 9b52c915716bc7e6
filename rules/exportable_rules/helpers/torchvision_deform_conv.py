"""torchvision's deformable convolution, with a path for export."""
# mypy: disable-error-code="no-any-return"

from typing import Optional, Tuple

import torch
import torchvision

from .deform_conv import _deform_conv
from .guard import _exporting


def _deform_conv2d(
    input: torch.Tensor,
    offset: torch.Tensor,
    weight: torch.Tensor,
    bias: Optional[torch.Tensor] = None,
    stride: Tuple[int, int] = (1, 1),
    padding: Tuple[int, int] = (0, 0),
    dilation: Tuple[int, int] = (1, 1),
    mask: Optional[torch.Tensor] = None,
) -> torch.Tensor:
    """torchvision.ops.deform_conv2d, in standard operators during export."""
    if not torch.jit.is_scripting() and _exporting():  # type: ignore[attr-defined]
        return _deform_conv(input, offset, weight, bias, stride, padding, dilation, mask)
    return torchvision.ops.deform_conv2d(input, offset, weight, bias, stride, padding, dilation, mask)


class _DeformConv2d(torchvision.ops.DeformConv2d):  # type: ignore[misc]
    """torchvision.ops.DeformConv2d, in standard operators during export."""

    def forward(self, input: torch.Tensor, offset: torch.Tensor, mask: Optional[torch.Tensor] = None) -> torch.Tensor:
        return _deform_conv2d(input, offset, self.weight, self.bias, self.stride, self.padding, self.dilation, mask)
