"""Functions of each element that take more than one expression."""
# mypy: disable-error-code="attr-defined, no-any-return, return-value, arg-type, assignment, name-defined"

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


def _erfcx(input: torch.Tensor) -> torch.Tensor:
    """torch.special.erfcx, by a continued fraction where 1 - erf has too few digits."""
    fraction = input
    for step in range(12, 0, -1):
        fraction = input + step / 2 / fraction
    return torch.where(input > 1.75, 1 / (math.sqrt(math.pi) * fraction), (input * input).exp() * (1 - input.erf()))


def _log_ndtr(input: torch.Tensor) -> torch.Tensor:
    """torch.special.log_ndtr, from the logarithm of the smaller tail."""
    tail = (_erfcx(input.abs() / math.sqrt(2)) / 2).log() - input * input / 2
    return torch.where(input < 0, tail, (1 - tail.exp()).log())


def _zeta(input: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
    """torch.special.zeta: 24 terms, and Euler and Maclaurin's estimate of the rest. NaN where `other` is below -16."""
    x, far = input * 1.0, other + 24.0
    head = ((other.unsqueeze(-1) + torch.arange(24.0, device=other.device)) ** -x.unsqueeze(-1)).sum(-1)
    value = head + far**-x * (far / (x - 1) + 0.5 + x / (12 * far))
    value = value.masked_fill((other <= 0) & (far == far.floor()), math.inf)
    return value.masked_fill((x < 1) | (other < -16), math.nan).masked_fill(x == 1, math.inf)


def _polygamma(input: torch.Tensor, n: int) -> torch.Tensor:
    """torch.polygamma."""
    if n == 0:
        return _digamma(input)
    return (-1) ** (n + 1) * float(math.factorial(n)) * _zeta(torch.ones_like(input) + n, input)


def _igamma(input: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
    """torch.igamma, by 128 terms of its series. NaN where `other` is above 64."""
    a, x = input.double(), other.double()
    ratios = x.log().unsqueeze(-1) - (a.unsqueeze(-1) + torch.arange(1, 129, device=a.device)).log()
    first = a * x.log() - x - _lgamma(a + 1)
    total = first.exp() + (first.unsqueeze(-1) + ratios.cumsum(-1)).exp().sum(-1)
    return total.masked_fill((a < 0) | (x > 64), math.nan).to(torch.result_type(input, other))


def _frexp(input: torch.Tensor) -> "torch.return_types.frexp":
    """torch.frexp, for types that are narrower than float64."""
    size = input.double().abs()
    size = size.masked_fill(~((size > 0) & (size < math.inf)), 0.5)
    exponent = size.log2().round()
    exponent = exponent + (size >= 2**exponent).double()
    return torch.return_types.frexp(((input.double() / 2**exponent).to(input.dtype), exponent.int()))


def _polynomial(x: torch.Tensor, n: "int | torch.Tensor", family: str) -> torch.Tensor:
    """An orthogonal polynomial of torch.special, by its recurrence. NaN for a tensor of degrees above 12."""
    degree = n.long() if isinstance(n, torch.Tensor) else torch.full((), int(n), device=x.device)
    before, last = x if family == "t" else {"v": 1, "w": -1}.get(family, 0), torch.ones_like(x * 1.0)
    value, steps = last * (degree == 0), 12 if isinstance(n, torch.Tensor) else max(int(n), 0)
    for k in range(steps):
        if family in ("l", "p"):
            following = ((2 * k + 1 - x if family == "l" else (2 * k + 1) * x) * last - k * before) / (k + 1)
        else:
            following = x * last * (1 if family == "he" else 2) - {"h": 2 * k, "he": k}.get(family, 1) * before
        before, last, value = last, following, torch.where(degree == k + 1, following, value)
    return value.masked_fill(degree > steps, math.nan)
