"""Rounding that keeps a size dynamic.

During export a size is a tensor (TorchScript exporter) or a SymInt (dynamo). The annotations name the types
that the callers see otherwise, because TorchScript compiles by them.
"""
# mypy: disable-error-code="attr-defined, no-untyped-call, no-any-return, return-value, arg-type, assignment"

import math
from typing import Any, Union

import torch

from .guard import _exporting


def _sym_int(value: Union[int, float, torch.Tensor]) -> int:
    """int(value), which stays dynamic during export."""
    if not torch.jit.is_scripting() and _exporting():
        if isinstance(value, torch.Tensor):
            whole = value.detach().long().reshape(()).clone()
            return whole if torch.jit.is_tracing() else whole.item()
        return torch.sym_int(value)
    if isinstance(value, torch.Tensor):  # TorchScript compiles a call for each type
        return int(value)
    return int(value)


def _sym_item(value: torch.Tensor) -> Union[int, float, complex]:
    """value.item(), which stays dynamic during export."""
    if not torch.jit.is_scripting() and _exporting() and torch.jit.is_tracing() and isinstance(value, torch.Tensor):
        return value.detach().reshape(()).clone()
    return value.item()


def _sym_list(values: torch.Tensor) -> Any:
    """values.tolist(), whose items stay dynamic during export. Their number is the example's."""
    if _exporting() and torch.jit.is_tracing() and isinstance(values, torch.Tensor):
        return [_sym_list(part) for part in values.unbind()] if values.dim() else _sym_item(values)
    return values.tolist()


def _sym_floor(value: Union[int, float]) -> int:
    """math.floor(value), which stays dynamic during export."""
    if not torch.jit.is_scripting() and _exporting() and isinstance(value, torch.Tensor):
        return _sym_int(value.floor() if value.is_floating_point() else value)
    return math.floor(value)


def _sym_ceil(value: Union[int, float]) -> int:
    """math.ceil(value), which stays dynamic during export."""
    if not torch.jit.is_scripting() and _exporting() and isinstance(value, torch.Tensor):
        return _sym_int(value.ceil() if value.is_floating_point() else value)
    return math.ceil(value)


def _sym_round(value: Union[int, float]) -> int:
    """round(value), which stays dynamic during export."""
    if torch.jit.is_scripting():
        return _sym_int(round(float(value)))  # a float in TorchScript
    if _exporting() and isinstance(value, torch.Tensor):
        return _sym_int(value.round() if value.is_floating_point() else value)
    if _exporting() and isinstance(value, torch.SymFloat):
        up, down = math.floor(value + 0.5), math.ceil(value - 0.5)
        return up - (up - down) * (up % 2)  # they differ at a tie, which goes to the even one
    return round(value)


def _ceil_div(a: Union[int, float], b: Union[int, float]) -> int:
    """math.ceil(a / b), which stays dynamic and exact during export."""
    if torch.jit.is_scripting():
        return math.ceil(float(a) / float(b))
    if _exporting() and not isinstance(b, float):
        return _sym_int((a + -a % b) // b)  # an exported // is right for negative numbers only if nothing remains
    return _sym_ceil(a / b)


def _float64(value: Any) -> torch.Tensor:
    """A number as a tensor. It has an axis, because both exporters compute with scalars in float32."""
    if isinstance(value, torch.Tensor):
        return value.double().reshape(1)
    if isinstance(value, float) and not torch.jit.is_tracing():  # dynamo rounds a fill value to float32
        return torch.tensor([value], dtype=torch.float64, device="cpu")
    return torch.full((1,), value, dtype=torch.float64, device="cpu")


def _exact_mul(a: Union[int, float], b: Union[int, float]) -> float:
    """a * b, to be rounded. An exported graph then computes it with Python's precision."""
    if torch.jit.is_scripting():
        return float(a) * float(b)
    return _float64(a) * _float64(b) if _exporting() else a * b


def _exact_div(a: Union[int, float], b: Union[int, float]) -> float:
    """a / b, to be rounded. An exported graph then computes it with Python's precision."""
    if torch.jit.is_scripting():
        return float(a) / float(b)
    # Negated, because ONNX Runtime turns 1 / b * c into c / b, which rounds otherwise.
    return -_float64(a) / -_float64(b) if _exporting() else a / b
