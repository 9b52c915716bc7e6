"""Layers whose ONNX operators take as constants what these take as dynamic sizes."""
# mypy: disable-error-code="attr-defined, no-any-return, return-value, arg-type, assignment"

from typing import Any, Optional

import torch

from .size_constants import _constant


def _standardized(x: torch.Tensor, axes: int, eps: float = 1e-5) -> torch.Tensor:
    """F.layer_norm with no weights over the last `axes` axes, whose sizes may be dynamic."""
    centred = x - x.mean(list(range(-axes, 0)), keepdim=True)
    return centred / ((centred * centred).mean(list(range(-axes, 0)), keepdim=True) + eps).sqrt()


def _grouped_conv2d(
    x: torch.Tensor,
    weight: torch.Tensor,
    bias: Optional[torch.Tensor] = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: Any = 1,
) -> torch.Tensor:
    """F.conv2d for export, with a dynamic number of groups or filters. The kernel's height and width are fixed."""
    assert not torch.jit.is_scripting()  # so TorchScript compiles no further
    kernel = [_constant(size) for size in weight.shape[2:]]
    given = [value if isinstance(value, (list, tuple)) else [value] for value in (dilation, padding, stride)]
    dilation, padding, stride = [[_constant(value[0]), _constant(value[-1])] for value in given]
    rows = (x.shape[2] + 2 * padding[0] - dilation[0] * (kernel[0] - 1) - 1) // stride[0] + 1
    patches = torch.nn.functional.unfold(x, kernel, dilation, padding, stride)
    patches = patches.reshape(x.shape[0], groups, -1, patches.shape[2])
    result = (weight.reshape(groups, -1, patches.shape[2]) @ patches).reshape(x.shape[0], weight.shape[0], rows, -1)
    return result if bias is None else result + bias[:, None, None]
