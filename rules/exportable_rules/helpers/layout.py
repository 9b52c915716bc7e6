"""A layout that holds however an exporter decomposes the operator before it."""

import torch

from .guard import _exporting


def _laid_out(x: torch.Tensor) -> torch.Tensor:
    """x. During export a contiguous copy, which the exporter cannot leave out as it may `contiguous()`."""
    return x.clone(memory_format=torch.contiguous_format) if _exporting() else x
