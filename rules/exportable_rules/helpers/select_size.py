"""A choice between two integers that stays in the graph."""

import torch


# TorchScript takes a bool or a tensor where an int is declared, so `condition` is one.
def _select_size(condition: int, if_true: int, if_false: int) -> int:
    """`if_true if condition else if_false`, in a form that an export records."""
    if not torch.jit.is_scripting():  # type: ignore[attr-defined]
        if isinstance(condition, torch.Tensor):
            return torch.where(condition, if_true, if_false)
        if isinstance(condition, torch.SymBool):
            return if_false + (if_true - if_false) * torch.sym_ite(condition, 1, 0)
    return if_true if condition else if_false
