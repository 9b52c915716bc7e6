"""Sizes that never change, made into the constants that some operators need."""
# mypy: disable-error-code="attr-defined"

import warnings
from typing import Any, Tuple

import torch

from .guard import _exporting


def _constant(size: int) -> int:
    """A size that is the same for every input, as a constant of the exported graph."""
    if not torch.jit.is_scripting() and _exporting():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", torch.jit.TracerWarning)
            return int(size)
    return size


def _constant_shape(x: torch.Tensor) -> torch.Tensor:
    """x, with a shape that the exporter knows. The graph fails if the number of elements changes."""
    return x.reshape([_constant(size) for size in x.shape]) if _exporting() else x


def _constant_channels(x: torch.Tensor) -> torch.Tensor:
    """x, with a second size that the exporter knows. The graph fails if that size changes."""
    if not _exporting():
        return x
    sizes = list(x.shape)
    sizes[1] = _constant(sizes[1])
    return x.reshape(sizes)


def _pass_constant_channels(layer: Any, inputs: Tuple[torch.Tensor]) -> Tuple[torch.Tensor]:
    """A forward pre-hook."""
    return (_constant_channels(inputs[0]),)


def _with_constant_channels(layer: torch.nn.Module) -> torch.nn.Module:
    """The same layer, which from now on tells the exporter its input's number of channels."""
    layer.register_forward_pre_hook(_pass_constant_channels)
    return layer
