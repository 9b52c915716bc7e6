"""`and` that stays in the graph."""

import torch


def _both(first: bool, second: bool) -> bool:
    """`first and second`, without reading a truth value that an export is recording."""
    if not torch.jit.is_scripting():  # type: ignore[attr-defined]
        if isinstance(second, bool):
            return second and first
        if not isinstance(first, bool):
            return first & second
    return first and second
