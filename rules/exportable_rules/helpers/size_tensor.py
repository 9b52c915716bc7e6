"""Tensors whose elements are sizes."""
# mypy: disable-error-code="attr-defined"

from typing import Any, List, Optional

import torch

from .guard import _exporting


def _tensor_of(sizes: Any, dtype: Optional[torch.dtype] = None, device: Optional[torch.device] = None) -> torch.Tensor:
    """torch.tensor(sizes), whose elements stay dynamic during export."""
    if torch.jit.is_scripting():  # TorchScript compiles a call for each type
        if torch.jit.isinstance(sizes, List[int]):
            return torch.tensor(sizes, dtype=dtype, device=device)
        if torch.jit.isinstance(sizes, List[List[int]]):
            return torch.tensor(sizes, dtype=dtype, device=device)
        if torch.jit.isinstance(sizes, List[List[float]]):
            return torch.tensor(sizes, dtype=dtype, device=device)
        assert torch.jit.isinstance(sizes, List[float])
        return torch.tensor(sizes, dtype=dtype, device=device)
    if not _exporting():
        return torch.tensor(sizes, dtype=dtype, device=device)
    if isinstance(sizes, (list, tuple)) and sizes:
        parts = [_tensor_of(part, dtype, device) for part in sizes]
        for part in parts:
            dtype = part.dtype if dtype is None else torch.promote_types(dtype, part.dtype)
        return torch.stack([part.to(dtype) for part in parts])
    if isinstance(sizes, torch.Tensor):
        return sizes.detach().reshape(()).to(device=device, dtype=dtype)
    if isinstance(sizes, (int, float, torch.SymInt, torch.SymFloat)):
        return torch.full((), sizes, dtype=dtype, device=device)
    return torch.tensor(sizes, dtype=dtype, device=device)
