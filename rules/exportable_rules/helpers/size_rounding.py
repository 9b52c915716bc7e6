"""Rounding that keeps a size dynamic.

During export a size is a tensor (TorchScript exporter) or a SymInt (dynamo). The annotations name the types that the
callers see otherwise, because TorchScript compiles by them. Each function stands alone, to keep a patch short.
"""
# mypy: disable-error-code="attr-defined, no-untyped-call, no-any-return, return-value, arg-type, union-attr"
# ruff: noqa: SIM102

import math
from typing import Any, Union

import torch


def _sym_trunc(value: float) -> int:
    """int(value), which stays dynamic during export."""
    if torch.jit.is_scripting():
        return int(value)
    return value.long() if torch.is_tensor(value) and torch.onnx.is_in_onnx_export() else torch.sym_int(value)


def _sym_int(value: Union[int, float, torch.Tensor]) -> int:
    """int(value), which stays dynamic during export."""
    if torch.jit.is_scripting():
        return int(value.item() if isinstance(value, torch.Tensor) else value)
    if torch.is_tensor(value) and torch.onnx.is_in_onnx_export():
        return value.long().reshape(()).clone() if torch.jit.is_tracing() else value.long().item()
    return torch.sym_int(value.item() if torch.is_tensor(value) else value)


def _sym_item(value: torch.Tensor) -> Union[int, float, complex]:
    """value.item(), which stays dynamic during export."""
    if not torch.jit.is_scripting():
        if torch.is_tensor(value) and torch.jit.is_tracing() and torch.onnx.is_in_onnx_export():
            return value.detach().reshape(()).clone()
    return value.item()


def _sym_list(values: torch.Tensor) -> Any:
    """values.tolist(), whose items stay dynamic during export. Their number is the example's."""
    if torch.is_tensor(values) and torch.jit.is_tracing() and torch.onnx.is_in_onnx_export():
        return [_sym_list(part) for part in values.unbind()] if values.dim() else values.detach().clone()
    return values.tolist()


def _sym_floor(value: Union[int, float]) -> int:
    """math.floor(value), which stays dynamic during export."""
    if not torch.jit.is_scripting():
        if torch.is_tensor(value) and torch.onnx.is_in_onnx_export():
            whole = (value * 1.0).floor().long().reshape(())
            return whole if torch.jit.is_tracing() else whole.item()
    return math.floor(value)


def _sym_ceil(value: Union[int, float]) -> int:
    """math.ceil(value), which stays dynamic during export."""
    if not torch.jit.is_scripting():
        if torch.is_tensor(value) and torch.onnx.is_in_onnx_export():
            whole = (value * 1.0).ceil().long().reshape(())
            return whole if torch.jit.is_tracing() else whole.item()
    return math.ceil(value)


def _sym_round(value: Union[int, float]) -> int:
    """round(value), which stays dynamic during export."""
    if torch.jit.is_scripting():
        return int(round(float(value)))  # noqa: RUF046
    if torch.is_tensor(value) and torch.onnx.is_in_onnx_export():
        whole = (value * 1.0).round().long().reshape(())
        return whole if torch.jit.is_tracing() else whole.item()
    if isinstance(value, torch.SymFloat):
        up, down = math.floor(value + 0.5), math.ceil(value - 0.5)
        return up - (up - down) * (up % 2)  # they differ at a tie, which goes to the even one
    return round(value)


def _ceil_div(a: Union[int, float], b: Union[int, float]) -> int:
    """math.ceil(a / b), which stays dynamic and exact during export."""
    if torch.jit.is_scripting():
        return math.ceil(float(a) / float(b))
    if torch.is_tensor(a / b) and torch.onnx.is_in_onnx_export():
        return ((a / b).ceil() if isinstance(b, float) else (a + -a % b) // b).long()
    return (a + -a % b) // b if isinstance(a, torch.SymInt) and not isinstance(b, float) else math.ceil(a / b)


def _scaled_size(size: int, factor: Union[int, float]) -> int:
    """int(size * factor), which stays dynamic during export and rounds as Python does."""
    if torch.jit.is_scripting():
        return int(size * float(factor))
    if isinstance(size * factor, (int, float)) or not torch.onnx.is_in_onnx_export():
        return torch.sym_int(size * factor)
    exact = torch.full((1,), size, dtype=torch.float64, device="cpu")
    return (exact * factor).long()[0] if torch.jit.is_tracing() else (exact * exact.new_tensor(factor)).long().item()


def _float64(value: Any) -> torch.Tensor:
    """A number as a tensor. It has an axis, because both exporters compute with scalars in float32."""
    if isinstance(value, float) and not torch.jit.is_tracing():  # dynamo rounds a fill value to float32
        value = torch.tensor(value, dtype=torch.float64, device="cpu")
    return (value.double() if torch.is_tensor(value) else torch.scalar_tensor(value, dtype=torch.float64)).reshape(1)


def _exact_mul(a: Union[int, float], b: Union[int, float]) -> float:
    """a * b, to be rounded. An exported graph then computes it with Python's precision."""
    if torch.jit.is_scripting():
        return float(a) * float(b)
    is_dynamic = torch.onnx.is_in_onnx_export() and not isinstance(a * b, (int, float))
    return _float64(a) * _float64(b) if is_dynamic else a * b


def _exact_div(a: Union[int, float], b: Union[int, float]) -> float:
    """a / b, to be rounded. An exported graph then computes it with Python's precision."""
    if torch.jit.is_scripting():
        return float(a) / float(b)
    is_dynamic = torch.onnx.is_in_onnx_export() and not isinstance(a / b, float)
    return -_float64(a) / -_float64(b) if is_dynamic else a / b  # negated: ONNX Runtime turns 1 / b * c into c / b


def _exact_floordiv(a: Union[int, float], b: Union[int, float]) -> float:
    """a // b of floats. An exported graph then computes it as Python does, from the exact remainder."""
    if torch.jit.is_scripting():
        return float(a) // float(b)
    if not torch.onnx.is_in_onnx_export() or isinstance(a / b, float):
        return a // b
    rest = torch.fmod(_float64(a), _float64(b))
    return ((_float64(a) - rest) / _float64(b)).round() - (rest * _float64(b) < 0).double()
