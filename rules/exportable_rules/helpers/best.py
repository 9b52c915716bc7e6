"""A `topk` that takes a list of any length."""

from typing import Optional, Tuple

import torch


def _best(
    x: torch.Tensor, k: Optional[int], dim: int = -1, largest: bool = True, in_order: bool = False
) -> Tuple[torch.Tensor, torch.Tensor]:
    """`x.topk`, or all of a shorter `x`. With `in_order`, nothing is sorted."""
    assert not torch.jit.is_scripting()  # type: ignore[attr-defined]
    order = x.argsort(dim, largest) if in_order is False else torch.ones_like(x, dtype=torch.long).cumsum(dim) - 1
    if not isinstance(in_order, bool):
        order = torch.where(torch.scalar_tensor(in_order, dtype=torch.bool), order, x.argsort(dim, largest))
    order = order[(slice(None),) * (dim % x.dim()) + (slice(k),)]
    return torch.return_types.topk((x.gather(dim, order), order))
