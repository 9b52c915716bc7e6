"""Layers whose ONNX operators take as constants what these take as dynamic sizes."""
# mypy: disable-error-code="attr-defined, no-any-return, return-value, arg-type, assignment"

from typing import Any, Optional

import torch

from .size_constants import _constant


def _layer_norm(
    x: torch.Tensor,
    normalized_shape: Any,
    weight: Optional[torch.Tensor] = None,
    bias: Optional[torch.Tensor] = None,
    eps: float = 1e-5,
) -> torch.Tensor:
    """F.layer_norm for export, over axes whose sizes are dynamic."""
    assert not torch.jit.is_scripting()  # so TorchScript compiles no further
    axes = list(range(-len(normalized_shape), 0))
    centred = x - x.mean(axes, keepdim=True)
    x = centred / ((centred * centred).mean(axes, keepdim=True) + eps).sqrt()
    x = x if weight is None else x * weight
    return x if bias is None else x + bias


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
