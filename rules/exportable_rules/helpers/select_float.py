"""A choice between two real numbers that stays in the graph."""

import torch

from .select_size import _select_size


def _select_float(condition: int, if_true: float, if_false: float) -> float:
    """`_select_size` with the types that TorchScript needs for real numbers."""
    if torch.jit.is_scripting():  # type: ignore[attr-defined]
        return if_true if condition else if_false
    else:  # TorchScript does not compile this arm
        return _select_size(condition, if_true, if_false)  # type: ignore[arg-type]
