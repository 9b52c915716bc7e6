"""A comparison of two shapes that stays in the graph."""

from typing import List

import torch


def _differ(first: List[int], second: List[int]) -> bool:
    """`first != second` for two shapes, in a form that an export records."""
    # A list never equals a tuple, whatever they hold.
    if not torch.jit.is_scripting() and isinstance(first, tuple) != isinstance(second, tuple):  # type: ignore[attr-defined]
        return True
    return len(first) != len(second) or sum([(a - b) * (a - b) for a, b in zip(first, second)]) != 0
