"""Functions of numbers that keep a size dynamic. See size_rounding.py for the annotations."""
# mypy: disable-error-code="attr-defined, no-untyped-call, no-any-return, return-value, arg-type, union-attr"

import functools
import math
from typing import Any, List, Union

import torch


def _sym_max(a: int, b: int) -> int:
    """max(a, b), which stays dynamic during export."""
    if torch.jit.is_scripting():
        return max(a, b)
    return torch.where(b > a, b, a) if torch.onnx.is_in_onnx_export() and torch.is_tensor(b > a) else max(a, b)


def _sym_min(a: int, b: int) -> int:
    """min(a, b), which stays dynamic during export."""
    if torch.jit.is_scripting():
        return min(a, b)
    return torch.where(b < a, b, a) if torch.onnx.is_in_onnx_export() and torch.is_tensor(b < a) else min(a, b)


def _max_size(a: int, b: int) -> int:
    """max(a, b) as a size, which stays dynamic during export."""
    if torch.jit.is_scripting():
        return max(a, b)
    return torch.where(b > a, b, a).long() if torch.onnx.is_in_onnx_export() and torch.is_tensor(b > a) else max(a, b)


def _min_size(a: int, b: int) -> int:
    """min(a, b) as a size, which stays dynamic during export."""
    if torch.jit.is_scripting():
        return min(a, b)
    return torch.where(b < a, b, a).long() if torch.onnx.is_in_onnx_export() and torch.is_tensor(b < a) else min(a, b)


def _sym_fmax(a: Union[int, float], b: Union[int, float]) -> float:
    """max(a, b) where either may be a float, which stays dynamic during export."""
    if torch.jit.is_scripting():
        return max(float(a), float(b))
    pick = torch.sym_max if isinstance(a - b, torch.SymFloat) else max
    return torch.where(b > a, b, a) if torch.onnx.is_in_onnx_export() and torch.is_tensor(b > a) else pick(a, b)


def _sym_fmin(a: Union[int, float], b: Union[int, float]) -> float:
    """min(a, b) where either may be a float, which stays dynamic during export."""
    if torch.jit.is_scripting():
        return min(float(a), float(b))
    pick = torch.sym_min if isinstance(a - b, torch.SymFloat) else min
    return torch.where(b < a, b, a) if torch.onnx.is_in_onnx_export() and torch.is_tensor(b < a) else pick(a, b)


def _largest(sizes: List[int]) -> int:
    """max(sizes), which stays dynamic during export."""
    if torch.jit.is_scripting():
        return max(sizes)
    return functools.reduce(_sym_max, sizes) if torch.onnx.is_in_onnx_export() else max(sizes)


def _smallest(sizes: List[int]) -> int:
    """min(sizes), which stays dynamic during export."""
    if torch.jit.is_scripting():
        return min(sizes)
    return functools.reduce(_sym_min, sizes) if torch.onnx.is_in_onnx_export() else min(sizes)


def _product(sizes: List[int]) -> int:
    """The product of the sizes, which stays dynamic during export."""
    product = 1
    for size in sizes:
        product = product * size
    return product


def _traced_log(value: Union[int, float]) -> float:
    """math.log(value), which stays dynamic on the TorchScript exporter."""
    if torch.jit.is_scripting():
        return math.log(float(value))
    return (value * 1.0).log() if torch.is_tensor(value) and torch.onnx.is_in_onnx_export() else math.log(value)


def _sym_log(value: Union[int, float]) -> float:
    """math.log(value), which stays dynamic during export."""
    if torch.jit.is_scripting():
        return math.log(float(value))
    if torch.onnx.is_in_onnx_export() and not isinstance(value, (int, float)):
        result = torch.full((), value, dtype=torch.float32).log()
        return result if torch.jit.is_tracing() else result.item()
    return math.log(value)


def _sym_log2(value: Union[int, float]) -> float:
    """math.log2(value), which stays dynamic during export and is whole for a power of two."""
    if torch.jit.is_scripting():
        return math.log(float(value), 2)
    if torch.onnx.is_in_onnx_export() and not isinstance(value, (int, float)):
        result = torch.full((1,), value, dtype=torch.float64).log() / math.log(2)
        result = result.float().reshape(())  # rounds the error of the division away
        return result if torch.jit.is_tracing() else result.item()
    return math.log2(value)


def _is_traced_size(value: Any) -> bool:
    """Whether this is what an export makes of a size, which is an int at any other time."""
    if torch.jit.is_scripting():
        return False
    if torch.is_tensor(value) and torch.jit.is_tracing() and torch.onnx.is_in_onnx_export():
        return value.dim() == 0 and value.dtype == torch.int64
    return isinstance(value, torch.SymInt)


def _equal(a: int, b: int) -> int:
    """int(a == b), which stays dynamic during export."""
    assert not torch.jit.is_scripting()  # so TorchScript compiles no further
    return torch.sym_ite(a == b, 1, 0) if isinstance(a, torch.SymInt) else (a == b) * 1
