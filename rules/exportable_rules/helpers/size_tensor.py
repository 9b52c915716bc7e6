"""Tensors whose elements are sizes."""
# mypy: disable-error-code="attr-defined"

from typing import Any

import torch


def _stacked_sizes(sizes: Any, dtype: torch.dtype) -> torch.Tensor:
    """torch.tensor(sizes) for export, whose elements stay dynamic."""
    assert not torch.jit.is_scripting()  # so TorchScript compiles no further
    if isinstance(sizes, (list, tuple)):
        return torch.stack([_stacked_sizes(part, dtype) for part in sizes]) if sizes else torch.zeros(0, dtype=dtype)
    return sizes.detach().to(dtype) if torch.is_tensor(sizes) else torch.scalar_tensor(sizes, dtype=dtype)
