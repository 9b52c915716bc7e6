"""Layers whose ONNX operators take as constants what these take as dynamic sizes."""
# mypy: disable-error-code="attr-defined, no-any-return, return-value, arg-type, assignment"

from typing import Any, Optional

import torch


def _standardized(x: torch.Tensor, axes: int, eps: float = 1e-5) -> torch.Tensor:
    """F.layer_norm with no weights over the last `axes` axes, whose sizes may be dynamic."""
    centred = x - x.mean(list(range(-axes, 0)), keepdim=True)
    return centred / ((centred * centred).mean(list(range(-axes, 0)), keepdim=True) + eps).sqrt()


def _grouped_conv(
    x: torch.Tensor,
    weight: torch.Tensor,
    bias: Optional[torch.Tensor] = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: Any = 1,
) -> torch.Tensor:
    """A convolution for export, where the number of groups and the kernel's shape may be dynamic."""
    assert not torch.jit.is_scripting()  # so TorchScript compiles no further
    axes = weight.dim() - 2
    for axis in range(axes):  # it becomes the places in the kernel, and the windows go to the end
        step, margin, gap = [
            n[axis % len(n)] if isinstance(n, (list, tuple)) else n for n in (stride, padding, dilation)
        ]
        x = torch.nn.functional.pad(x, [0, 0] * (axes - 1) + [margin, margin])
        places = gap * torch.arange(weight.shape[2 + axis], device=x.device)
        starts = torch.arange(0, x.shape[2 + axis] - gap * (weight.shape[2 + axis] - 1), step, device=x.device)
        x = x[(slice(None),) * (2 + axis) + (places[:, None] + starts,)].movedim(3 + axis, x.dim())
    filters = weight.reshape(groups, -1, weight[0].numel())
    result = (filters @ x.reshape(x.shape[0], groups, filters.shape[2], -1)).reshape(x.shape[0], -1, *x.shape[-axes:])
    return result if bias is None else result + bias.reshape([-1] + [1] * axes)


def _grouped_conv_transpose(
    x: torch.Tensor,
    weight: torch.Tensor,
    bias: Optional[torch.Tensor] = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: Any = 1,
    dilation: Any = 1,
) -> torch.Tensor:
    """A transposed convolution for export, as a plain one of the input with zeros between its values."""
    assert not torch.jit.is_scripting()  # so TorchScript compiles no further
    for axis in range(2, weight.dim()):
        settings = stride, padding, output_padding, dilation
        step, margin, extra, gap = [n[(axis - 2) % len(n)] if isinstance(n, (list, tuple)) else n for n in settings]
        x = torch.stack([x] + [torch.zeros_like(x)] * (step - 1), axis + 1).flatten(axis, axis + 1)
        before = gap * (weight.shape[axis] - 1) - margin
        x = torch.nn.functional.pad(x, [0, 0] * (x.dim() - 1 - axis) + [before, before + extra - step + 1])
        weight = weight.flip(axis)
    weight = weight.reshape(groups, -1, *weight.shape[1:]).transpose(1, 2).flatten(0, 1)
    return _grouped_conv(x, weight, bias, 1, 0, dilation, groups)
