"""Window functions of signal processing."""
# mypy: disable-error-code="no-any-return"

import math
from typing import Any

import torch

from .bessel import _bessel_i


def _window_places(length: int, periodic: bool, dtype: Any, device: Any) -> torch.Tensor:
    """Each sample's place in a window, from -1 to 1."""
    steps = torch.arange(length, device=device).to(dtype or torch.get_default_dtype())
    last = steps.flip(0)[:1]
    return ((2 * steps - last - int(periodic)) / (last + int(periodic))).masked_fill(last == 0, 0)


def _hamming_window(
    length: int, periodic: bool = True, alpha: float = 0.54, beta: float = 0.46, dtype: Any = None, device: Any = None
) -> torch.Tensor:
    """torch.hamming_window."""
    places = _window_places(length, periodic, dtype, device)
    return (alpha + beta * (math.pi * places).cos()).masked_fill(places[:1] == 0, 1)


def _kaiser_window(
    length: int, periodic: bool = True, beta: float = 12.0, dtype: Any = None, device: Any = None
) -> torch.Tensor:
    """torch.kaiser_window."""
    places = _window_places(length, periodic, dtype, device)
    return _bessel_i(beta * (1 - places * places).sqrt(), 0) / _bessel_i(torch.full_like(places[:1], beta), 0)
