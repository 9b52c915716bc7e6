"""Sizes that never change, made into the constants that some operators need.

`operator.index` reads a traced size as `int` does, but gives no TracerWarning.
"""
# mypy: disable-error-code="attr-defined"

import operator
from typing import Any, Tuple

import torch


def _constant(size: int) -> int:
    """A size that is the same for every input, as a constant of the exported graph."""
    if torch.jit.is_scripting():
        return size
    return operator.index(size) if torch.onnx.is_in_onnx_export() else size


def _constant_shape(x: torch.Tensor) -> torch.Tensor:
    """x, with a shape that the exporter knows. The graph fails if the number of elements changes."""
    if torch.jit.is_scripting():
        return x
    return x.reshape([operator.index(size) for size in x.shape]) if torch.onnx.is_in_onnx_export() else x


def _constant_channels(x: torch.Tensor) -> torch.Tensor:
    """x, with a second size that the exporter knows. The graph fails if that size changes."""
    if torch.jit.is_scripting():
        return x
    return x.reshape(x.shape[0], operator.index(x.shape[1]), *x.shape[2:]) if torch.onnx.is_in_onnx_export() else x


def _pass_constant_channels(layer: Any, inputs: Tuple[torch.Tensor]) -> Tuple[torch.Tensor]:
    """A forward pre-hook."""
    return (_constant_channels(inputs[0]),)


def _with_constant_channels(layer: torch.nn.Module) -> torch.nn.Module:
    """The same layer, which from now on tells the exporter its input's number of channels."""
    layer.register_forward_pre_hook(_pass_constant_channels)
    return layer
