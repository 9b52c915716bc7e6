"""torchvision's transforms, without the Python that an export cannot follow."""
# mypy: disable-error-code="attr-defined"

from typing import Any

import torch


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
