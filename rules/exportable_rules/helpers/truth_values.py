"""Operators that ONNX has for numbers and not for truth values."""

from typing import Any

import torch


def _as_truth(result: Any) -> Any:
    """The result of an operator on `.int()` masks, with its values as truth values again. Indices stay."""
    assert not torch.jit.is_scripting()  # type: ignore[attr-defined]
    if isinstance(result, tuple):
        return type(result)([_as_truth(part) for part in result])
    return result.bool() if result.dtype == torch.int32 else result
