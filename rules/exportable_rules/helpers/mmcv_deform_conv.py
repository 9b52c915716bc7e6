"""mmcv's deformable convolutions in standard operators, each with the signature of what it stands in for."""

from typing import Any, Optional

import torch

from .deform_conv import _deform_conv


def _mmcv_deform_conv2d(
    input: torch.Tensor,
    offset: torch.Tensor,
    weight: torch.Tensor,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    deform_groups: int = 1,
    bias: bool = False,
    im2col_step: int = 32,
) -> torch.Tensor:
    """mmcv.ops.deform_conv2d, which computes in the offset's type."""
    return _deform_conv(input, offset, weight.to(offset.dtype), None, stride, padding, dilation, None, deform_groups)


def _mmcv_modulated_deform_conv2d(
    input: torch.Tensor,
    offset: torch.Tensor,
    mask: torch.Tensor,
    weight: torch.Tensor,
    bias: Optional[torch.Tensor] = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    deform_groups: int = 1,
) -> torch.Tensor:
    """mmcv.ops.modulated_deform_conv2d, which computes in the offset's type."""
    weight = weight.to(offset.dtype)
    return _deform_conv(input, offset, weight, bias, stride, padding, dilation, mask, deform_groups, flat=True)


def _mmcv_deform_layer(layer: Any, x: torch.Tensor, offset: Optional[torch.Tensor] = None) -> torch.Tensor:
    """The forward of mmcv's DeformConv2d, and of DeformConv2dPack, which predicts its own offsets."""
    offset = layer.conv_offset(x) if offset is None else offset
    geometry = layer.stride, layer.padding, layer.dilation, layer.groups, layer.deform_groups
    return _mmcv_deform_conv2d(x, offset, layer.weight, *geometry)


def _mmcv_modulated_deform_layer(layer: Any, x: torch.Tensor, offset: Any = None, mask: Any = None) -> torch.Tensor:
    """The forward of mmcv's ModulatedDeformConv2d, and of its Pack, which predicts its own offsets and mask."""
    if offset is None:
        predicted = layer.conv_offset(x)
        cut = 2 * layer.deform_groups * layer.kernel_size[0] * layer.kernel_size[1]
        offset, mask = predicted[:, :cut], predicted[:, cut:].sigmoid()
    geometry = layer.stride, layer.padding, layer.dilation, layer.groups, layer.deform_groups
    return _mmcv_modulated_deform_conv2d(x, offset, mask, layer.weight, layer.bias, *geometry)
