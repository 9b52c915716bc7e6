"""Functions of each element that take more than one expression."""
# mypy: disable-error-code="attr-defined, no-any-return, return-value, arg-type, assignment"

import math

import torch


def _asinh(input: torch.Tensor) -> torch.Tensor:
    """torch.asinh, in float64 so that small and large values keep their precision."""
    size = input.double().abs()
    return input.sign() * (size + (size * size + 1).sqrt()).log().to(torch.result_type(input, 1.0))


def _isclose(
    input: torch.Tensor, other: torch.Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> torch.Tensor:
    """torch.isclose."""
    gap = (input - other).abs().float()
    close = (input == other) | ((gap <= atol + rtol * other.abs()) & (gap < math.inf))
    return close | ((input != input) & (other != other)) if equal_nan else close


def _erfinv(input: torch.Tensor) -> torch.Tensor:
    """torch.erfinv: a closed form that is within 0.2%, then Newton's method where erf is steep enough for it."""
    log = ((1 - input) * (1 + input)).log()
    middle = 2 / (math.pi * 0.147) + log / 2
    guess = input.sign() * ((middle * middle - log / 0.147).sqrt() - middle).clamp(min=0).sqrt()
    better = guess
    for _ in range(2):
        better = better - (better.erf() - input) * (better * better).exp() * (math.sqrt(math.pi) / 2)
    return torch.where(input.abs() < 0.99999, better, guess)


def _lgamma(input: torch.Tensor) -> torch.Tensor:
    """torch.lgamma: Stirling's series six steps further on, mirrored for negative values."""
    x = input.double()
    near = torch.where(x < 0.5, 1 - x, x)
    far = near + 6
    series = (far - 0.5) * far.log() - far + math.log(2 * math.pi) / 2 + (1 / 12 - 1 / (360 * far * far)) / far
    value = series - sum((near + step).log() for step in range(6))
    mirrored = math.log(math.pi) - (math.pi * (x - x.floor())).sin().log() - value
    return (
        torch.where(x < 0.5, mirrored, value).masked_fill(x.abs() > 1e308, math.inf).to(torch.result_type(input, 1.0))
    )


def _mvlgamma(input: torch.Tensor, p: int) -> torch.Tensor:
    """torch.mvlgamma."""
    return sum(_lgamma(input - step / 2) for step in range(p)) + p * (p - 1) / 4 * math.log(math.pi)


def _digamma(input: torch.Tensor) -> torch.Tensor:
    """torch.digamma: its asymptotic series six steps further on, mirrored for negative values."""
    x = input.double()
    near = torch.where(x < 0, 1 - x, x)
    far = near + 6
    value = (
        far.log()
        - (0.5 + (1 / 12 - 1 / (120 * far * far)) / far) / far
        - 1 / near
        - sum(1 / (near + step) for step in range(1, 6))
    )
    angle = math.pi * (x - x.floor())
    mirrored = (value - math.pi * (math.pi / 2 - angle).sin() / angle.sin()).masked_fill(angle == 0, math.nan)
    return torch.where(x < 0, mirrored, value).to(torch.result_type(input, 1.0))
