"""Home-made activation checkpointing, without the autograd function that hides it from the tracer."""

from typing import Any

import torch

from .guard import _exporting


def _apply(function: Any, *args: Any) -> Any:
    """`function.apply(*args)`. An export has no backward pass, so there the function's `forward` runs directly."""
    if _exporting():
        return function.forward(torch.autograd.function.FunctionCtx(), *args)
    return function.apply(*args)
