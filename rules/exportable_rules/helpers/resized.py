"""What a resize insists on, told to an exporter that cannot work it out."""
# mypy: disable-error-code="attr-defined, no-untyped-call"

import torch

from .guard import _exporting


def _never_empty(resized: torch.Tensor) -> torch.Tensor:
    """The result of a resize. An export learns that it is not empty."""
    if not torch.jit.is_scripting() and _exporting() and not torch.jit.is_tracing():
        torch._check(resized.numel() != 0)
    return resized
