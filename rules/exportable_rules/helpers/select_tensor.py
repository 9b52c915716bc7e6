"""A choice between two tensors, of equal or of different sizes, that stays in the graph."""

import torch

from .select_size import _select_size


def _select(condition: int, if_true: torch.Tensor, if_false: torch.Tensor) -> torch.Tensor:
    """`if_true if condition else if_false` for tensors of one rank, in a form that an export records."""
    if torch.jit.is_scripting():  # type: ignore[attr-defined]
        return if_true if condition else if_false
    else:  # TorchScript does not compile this arm
        if not isinstance(condition, (torch.Tensor, torch.SymBool)):
            return if_true if condition else if_false
        if if_true.dim() != if_false.dim():
            raise RuntimeError("an exported branch must give tensors of one rank")
        dtype = torch.promote_types(if_true.dtype, if_false.dtype)
        # ONNX Runtime has no Where for truth values.
        arms = [arm.to(torch.int32 if dtype == torch.bool else dtype) for arm in (if_true, if_false)]
        if isinstance(condition, torch.SymBool):
            chosen = torch.scalar_tensor(condition, dtype=torch.bool, device=if_true.device)
        else:
            chosen = condition.reshape(())
            condition = chosen if torch.jit.is_tracing() else chosen.item()
        # Bring both to the size of the chosen one; a negative amount crops.
        sizes = [_select_size(condition, a, b) for a, b in zip(if_true.shape, if_false.shape)]
        for index, arm in enumerate(arms if sizes else ()):
            amounts = [0] * (2 * len(sizes))
            amounts[1::2] = [want - has for want, has in zip(sizes, arm.shape)][::-1]
            arms[index] = torch.nn.functional.pad(arm, amounts)
        return torch.where(chosen, *arms).to(dtype)
