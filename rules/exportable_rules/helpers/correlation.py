"""The correlation layer of optical flow networks in standard operators."""

from typing import Any

import torch


def _patch_products(first: torch.Tensor, second: torch.Tensor, patch: Any, step: Any = 1) -> torch.Tensor:
    """Dot products of each pixel of `first` with a patch of `second`: N x patch x patch x H x W."""
    (rows, cols), (down, across) = torch.nn.modules.utils._pair(patch), torch.nn.modules.utils._pair(step)
    height, width, span_y, span_x = first.shape[2], first.shape[3], down * (rows - 1), across * (cols - 1)
    second = torch.nn.functional.pad(second, [span_x // 2, (span_x + 1) // 2, span_y // 2, (span_y + 1) // 2])
    # A whole row of shifts at once keeps the graph linear in the side of the patch.
    row = torch.stack([second[..., x * across : x * across + width] for x in range(cols)], 1)
    return torch.stack([(first[:, None] * row[..., y * down : y * down + height, :]).sum(2) for y in range(rows)], 1)


def _correlation_windows(maps: torch.Tensor, kernel: Any, stride: Any, padding: Any, dilation: Any) -> torch.Tensor:
    """Sums over sliding windows of the last two of five axes. `padding` is as for F.pad."""
    if any(padding):
        maps = torch.nn.functional.pad(maps, padding)
    if tuple(kernel) == (1, 1):
        return maps[..., :: stride[0], :: stride[1]]
    planes = maps.flatten(0, 2).unsqueeze(1)
    ones = torch.ones(1, 1, kernel[0], kernel[1], dtype=maps.dtype, device=maps.device)
    sums = torch.nn.functional.conv2d(planes, ones, None, stride, 0, dilation)
    return sums.reshape(maps.shape[0], maps.shape[1], maps.shape[2], sums.shape[2], sums.shape[3])


def _spatial_correlation(
    input1: torch.Tensor,
    input2: torch.Tensor,
    kernel_size: Any = 1,
    patch_size: Any = 1,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    dilation_patch: Any = 1,
) -> torch.Tensor:
    """spatial_correlation_sample: sums, not means, laid out as N x patch x patch x H x W."""
    pair = torch.nn.modules.utils._pair
    pad_y, pad_x = pair(padding)
    products = _patch_products(input1, input2, patch_size, dilation_patch)
    return _correlation_windows(products, pair(kernel_size), pair(stride), [pad_x, pad_x, pad_y, pad_y], pair(dilation))


def _flownet_correlation(
    input1: torch.Tensor,
    input2: torch.Tensor,
    pad_size: int,
    kernel_size: int,
    max_displacement: int,
    stride1: int,
    stride2: int,
) -> torch.Tensor:
    """FlowNet's correlation: means over channels and window, with one output channel for each displacement."""
    patch, radius, margin = max_displacement // stride2 * 2 + 1, (kernel_size - 1) // 2, pad_size - max_displacement
    products = _patch_products(input1, input2, patch, stride2)
    padding = [margin + radius, margin - radius] * 2  # the kernel centres its first window on the margin
    sums = _correlation_windows(products, (2 * radius + 1,) * 2, (stride1, stride1), padding, 1)
    return sums.flatten(1, 2) / (kernel_size * kernel_size * input1.shape[1])


def _correlation_layer(layer: Any, input1: torch.Tensor, input2: torch.Tensor) -> torch.Tensor:
    """The forward of SpatialCorrelationSampler and of mmcv's Correlation."""
    patch = layer.patch_size if hasattr(layer, "patch_size") else 2 * layer.max_displacement + 1
    geometry = layer.stride, layer.padding, layer.dilation, layer.dilation_patch
    return _spatial_correlation(input1, input2, layer.kernel_size, patch, *geometry)
