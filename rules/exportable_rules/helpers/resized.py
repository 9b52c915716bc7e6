"""That a tensor is not empty, told to an exporter that cannot work it out."""
# mypy: disable-error-code="attr-defined, no-untyped-call"

import torch

from .guard import _exporting


def _never_empty(x: torch.Tensor) -> torch.Tensor:
    """The tensor itself. An export learns that it is not empty."""
    if not torch.jit.is_scripting() and _exporting() and not torch.jit.is_tracing():
        torch._check(x.numel() != 0)
    return x
