"""Bessel functions of order 0 and 1, as integrals whose integrands are smooth enough for equal steps."""
# mypy: disable-error-code="no-any-return"

import math

import torch


def _bessel_i(input: torch.Tensor, order: int, scaled: bool = False) -> torch.Tensor:
    """The modified Bessel function I, times exp(-abs(input)) if scaled."""
    size = (input * 1.0).abs().clamp(max=1e30).unsqueeze(-1)
    span = (9 / size.sqrt()).clamp(max=math.pi)  # further on, the integrand is 0
    angle = span * (torch.arange(16, device=input.device) + 0.5) / 16
    terms = (-2 * size * (angle / 2).sin() ** 2).exp() * span / math.pi
    value = input.sign() * (size * angle.sin() ** 2 * terms).mean(-1) if order else terms.mean(-1)
    return value if scaled else value * (input.abs() / 2).exp() * (input.abs() / 2).exp()


def _bessel_k(input: torch.Tensor, order: int, scaled: bool = False) -> torch.Tensor:
    """The modified Bessel function K, times exp(input) if scaled."""
    x = (input * 1.0).clamp(max=1e30).unsqueeze(-1)
    span = (1 + 20 / x + (20 / x).sqrt() * (20 / x + 2).sqrt()).log()  # further on, the integrand is 0
    half = (span * (torch.arange(48, device=input.device) + 0.5) / 96).exp()
    rise = (half - 1 / half) ** 2 / 2  # cosh - 1
    value = ((-x * rise).exp() * (1 + order * rise) * span).mean(-1).masked_fill(input == 0, math.inf)
    return value if scaled else value * (-input).exp()


def _bessel_y(input: torch.Tensor, order: int, shift: float = 0.0) -> torch.Tensor:
    """The Bessel function Y, from Hankel's integral. A shift of the phase by pi / 2 gives J."""
    x = input.unsqueeze(-1)
    u = (torch.arange(80, device=input.device) * 0.45 - 32).exp()
    weights = 0.45 * (1 + order) * (-u).exp() * u ** (order + 0.5)
    radius = (1 + (u / (2 * x)) ** 2).sqrt()
    real = ((radius + 1) / 2).sqrt()  # of the square root of 1 + iu / 2x
    imag, phase = u / (4 * x * real), x + (shift - (2 * order + 1) * math.pi / 4)
    terms = real * phase.sin() + imag * phase.cos() if order else (real * phase.sin() - imag * phase.cos()) / radius
    return ((terms * weights).sum(-1) * (2 / input).sqrt() / math.pi).masked_fill(input == 0, -math.inf)


def _bessel_j(input: torch.Tensor, order: int) -> torch.Tensor:
    """The Bessel function J, and the start of its series near 0."""
    square, far = input * input, _bessel_y(input.abs(), order, math.pi / 2)
    near = input * (1 / 2 - square / 16 + square * square / 384) if order else 1 - square / 4 + square * square / 64
    return torch.where(square < 0.04, near, far * input.sign() if order else far)
