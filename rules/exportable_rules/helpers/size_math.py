"""Functions of numbers that keep a size dynamic. See size_rounding.py for the annotations."""
# mypy: disable-error-code="attr-defined, no-untyped-call, no-any-return, return-value, arg-type, assignment"

import functools
import math
from typing import Any, List, Union

import torch

from .guard import _exporting


def _sym_max(a: int, b: int) -> int:
    """max(a, b), which stays dynamic during export."""
    if not torch.jit.is_scripting() and _exporting() and (isinstance(a, torch.Tensor) or isinstance(b, torch.Tensor)):
        return torch.where(b > a, b, a)
    return max(a, b)


def _sym_min(a: int, b: int) -> int:
    """min(a, b), which stays dynamic during export."""
    if not torch.jit.is_scripting() and _exporting() and (isinstance(a, torch.Tensor) or isinstance(b, torch.Tensor)):
        return torch.where(b < a, b, a)
    return min(a, b)


def _sym_fmax(a: Union[int, float], b: Union[int, float]) -> float:
    """max(a, b) where either may be a float, which stays dynamic during export."""
    if torch.jit.is_scripting():
        return max(float(a), float(b))
    if _exporting() and (isinstance(a, torch.SymFloat) or isinstance(b, torch.SymFloat)):
        return torch.sym_max(a, b)
    return _sym_max(a, b)


def _sym_fmin(a: Union[int, float], b: Union[int, float]) -> float:
    """min(a, b) where either may be a float, which stays dynamic during export."""
    if torch.jit.is_scripting():
        return min(float(a), float(b))
    if _exporting() and (isinstance(a, torch.SymFloat) or isinstance(b, torch.SymFloat)):
        return torch.sym_min(a, b)
    return _sym_min(a, b)


def _largest(sizes: List[int]) -> int:
    """max(sizes), which stays dynamic during export."""
    if not torch.jit.is_scripting() and _exporting():
        return functools.reduce(_sym_max, sizes)
    return max(sizes)


def _smallest(sizes: List[int]) -> int:
    """min(sizes), which stays dynamic during export."""
    if not torch.jit.is_scripting() and _exporting():
        return functools.reduce(_sym_min, sizes)
    return min(sizes)


def _product(sizes: List[int]) -> int:
    """The product of the sizes, which stays dynamic during export."""
    product = 1
    for size in sizes:
        product = product * size
    return product


def _sym_log(value: Union[int, float]) -> float:
    """math.log(value), which stays dynamic during export."""
    if not torch.jit.is_scripting() and _exporting() and not isinstance(value, (int, float)):
        result = torch.full((), value, dtype=torch.float32).log()
        return result if torch.jit.is_tracing() else result.item()
    return math.log(float(value)) if torch.jit.is_scripting() else math.log(value)


def _sym_log2(value: Union[int, float]) -> float:
    """math.log2(value), which stays dynamic during export and is whole for a power of two."""
    if torch.jit.is_scripting():
        return math.log(float(value), 2)
    if _exporting() and not isinstance(value, (int, float)):
        result = torch.full((1,), value, dtype=torch.float64).log() / math.log(2)
        result = result.float().reshape(())  # rounds the error of the division away
        return result if torch.jit.is_tracing() else result.item()
    return math.log2(value)


def _is_traced_size(value: Any) -> bool:
    """Whether this is what an export makes of a size, which is an int at any other time."""
    if not torch.jit.is_scripting() and _exporting():
        if torch.jit.is_tracing() and isinstance(value, torch.Tensor):
            return value.dim() == 0 and value.dtype == torch.int64
        return isinstance(value, torch.SymInt)
    return False
