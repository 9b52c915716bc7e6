"""torchvision's transforms, without the Python that an export cannot follow."""
# mypy: disable-error-code="attr-defined, no-any-return, no-untyped-call"

from typing import Any

import torch

from .sampling import _interpolate_antialiased, _nearest_exact


def _normalize(image: torch.Tensor, mean: Any, std: Any) -> torch.Tensor:
    """torchvision's normalize for export, which cannot test `std` for zeros."""
    assert not torch.jit.is_scripting()  # so TorchScript compiles no further
    mean, std = [torch.as_tensor(each, dtype=image.dtype, device=image.device) for each in (mean, std)]
    mean, std = [each.view(-1, 1, 1) if each.dim() == 1 else each for each in (mean, std)]
    return torch.div(image - mean, std)


def _center_crop(image: torch.Tensor, size: Any) -> torch.Tensor:
    """torchvision's center_crop for export, at any size."""
    assert not torch.jit.is_scripting()  # so TorchScript compiles no further
    size = size if isinstance(size, (list, tuple)) else [size]
    for axis, wanted in (-2, size[0]), (-1, size[-1]):
        lacking = (abs(wanted - image.size(axis)) + wanted - image.size(axis)) // 2  # or 0
        image = torch.nn.functional.pad(image, [0, 0] * (-1 - axis) + [lacking // 2, lacking - lacking // 2])
        spare = image.size(axis) - wanted
        image = image.narrow(axis, (spare + spare // 2 % 2) // 2, wanted)  # a half goes to the even side
    return image


def _resize_image(image: torch.Tensor, size: Any, interpolation: Any = "bilinear") -> torch.Tensor:
    """torchvision's resize with antialiasing, for the TorchScript exporter."""
    mode = {0: "nearest", 2: "bilinear", 3: "bicubic"}.get(interpolation) or getattr(
        interpolation, "value", interpolation
    )
    size = list(size) if isinstance(size, (list, tuple)) else [size]
    if len(size) == 1:  # of the shorter side
        height, width = image.shape[-2:]
        size = [2 * size[0] * side // (height + width - abs(height - width)) for side in (height, width)]
    x = image.reshape(-1, 1, image.shape[-2], image.shape[-1]).to(torch.promote_types(image.dtype, torch.float))
    if mode.startswith("nearest"):
        x = torch.nn.functional.interpolate(x, size) if mode == "nearest" else _nearest_exact(x, size)
    else:
        x = _interpolate_antialiased(x, mode, size=size)
    x = x.clamp(0, 255) if image.dtype == torch.uint8 else x
    return (x if image.is_floating_point() else x.round()).to(image.dtype).reshape(list(image.shape[:-2]) + size)


def _apart_by_class(boxes: torch.Tensor, classes: torch.Tensor) -> torch.Tensor:
    """The boxes, moved so that those of different classes cannot overlap."""
    span = torch.cat([boxes.flatten(), boxes.new_zeros(1)]).max() + 1  # the zero is for when there are none
    return boxes + classes[:, None] * span


def _roi_pool(input: torch.Tensor, boxes: torch.Tensor, output_size: Any, spatial_scale: float = 1.0) -> torch.Tensor:
    """torchvision's roi_pool, which the dynamo exporter records as ONNX's own operator."""
    size = list(output_size) if isinstance(output_size, (list, tuple)) else [output_size] * 2
    if torch.jit.is_tracing() or not torch.onnx.is_in_onnx_export() or not hasattr(torch.onnx, "ops"):
        return torch.ops.torchvision.roi_pool(input, boxes, spatial_scale, *size)[0]
    options: Any = {"pooled_shape": size, "spatial_scale": float(spatial_scale)}
    shape = [boxes.shape[0], input.shape[1], *size]
    return torch.onnx.ops.symbolic("MaxRoiPool", [input, boxes], options, dtype=input.dtype, shape=shape)
