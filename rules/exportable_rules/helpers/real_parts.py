"""The last resort for complex tensors that cannot be rewritten in place: a stand-in that holds two real ones."""

# mypy: disable-error-code="attr-defined, no-untyped-call, return-value"

import math
from typing import Any, Callable, Optional

import torch

from .fourier import _constant_pair, _dftn, _fftshift
from .guard import _exporting


def _real_parts(x: torch.Tensor) -> torch.Tensor:
    """`x` itself; while the TorchScript exporter traces, a stand-in whose complex results are pairs of reals."""
    if not torch.jit.is_scripting() and _exporting() and torch.jit.is_tracing():
        return _parts(x)
    return x


def _constant_parts(x: torch.Tensor) -> torch.Tensor:
    """As `_real_parts`, for a stored complex tensor: its values become constants of the graph."""
    if not torch.jit.is_scripting() and _exporting() and torch.jit.is_tracing():
        if not isinstance(x, torch.Tensor) or not x.is_complex():
            return x
        return _Parts(*_constant_pair(x))
    return x


class _Parts:
    """A complex tensor as two real ones. An operation that is not listed here raises, and so stops the export."""

    def __init__(self, real: Any, imag: Any = None) -> None:
        self.real, self.given_imag = real, imag  # None spares the graph a product with zeros

    @property
    def imag(self) -> Any:
        return torch.zeros_like(self.real) if self.given_imag is None else self.given_imag

    def each(self, change: Callable[[Any], Any]) -> Any:
        """Apply a linear operation, which may return several tensors, to both parts."""
        real, imag = change(self.real), change(self.imag)
        return tuple(map(_Parts, real, imag)) if isinstance(real, (tuple, list)) else _Parts(real, imag)

    def __getattr__(self, name: str) -> Any:
        if name in ("shape", "size", "dim", "ndim", "numel", "device", "is_cuda"):
            return getattr(self.real, name)
        if _is_linear(name):
            return lambda *args, **kwargs: self.each(lambda part: getattr(part, name)(*args, **kwargs))
        raise AttributeError(f"{name} of a complex tensor cannot be exported with dynamo=False")

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = function.__name__.strip("_")
        if name.endswith("fftshift"):
            return _shift(name == "fft_ifftshift", *args, **(kwargs or {}))
        if name.startswith("fft_"):
            return _fourier(name[4:], *args, **(kwargs or {}))
        if _on_parts(name):
            return _on_parts(name)(*args, **(kwargs or {}))
        if _is_linear(name):
            return args[0].each(lambda part: function(part, *args[1:], **(kwargs or {})))
        if name in ("cat", "concat", "stack"):
            sides = zip(*((_parts(item).real, _parts(item).imag) for item in args[0]))
            return _Parts(*(function(side, *args[1:], **(kwargs or {})) for side in sides))
        raise TypeError(f"{name} of a complex tensor cannot be exported with dynamo=False")

    def __getitem__(self, index: Any) -> Any:
        return self.each(lambda part: part[index])

    def __neg__(self) -> Any:
        return self.each(torch.neg)

    def __add__(self, other: Any) -> Any:
        other = _parts(other)
        real = self.real + other.real
        return _Parts(real, (self.imag + (0 if other.given_imag is None else other.imag)).expand_as(real))

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __mul__(self, other: Any) -> Any:
        return _complex_product(lambda left, right: left * right, self, other)

    def __matmul__(self, other: Any) -> Any:
        return _complex_product(torch.matmul, self, other)

    def __truediv__(self, other: Any) -> Any:
        other = _parts(other)
        if other.given_imag is None:
            return self.each(lambda part: part / other.real)
        return self * other.conj() / (other.real * other.real + other.imag * other.imag)

    __radd__, __rmul__ = __add__, __mul__

    def conj(self) -> Any:
        return _Parts(self.real, -self.imag)

    def abs(self) -> Any:
        return (self.real * self.real + self.imag * self.imag).sqrt()

    def angle(self) -> Any:
        # The exporter's own atan2 divides 0 by 0, and is -pi on the negative real axis.
        slope = (self.imag / torch.where(self.real == 0, torch.full_like(self.real, 1e-30), self.real)).atan()
        return torch.where(self.real < 0, torch.where(self.imag < 0, slope - math.pi, slope + math.pi), slope)

    def exp(self) -> Any:
        return _polar(self.real.exp(), self.imag)

    def is_complex(self) -> bool:
        return True

    def to(self, *args: Any, **kwargs: Any) -> Any:
        if not all(isinstance(place, (str, torch.device)) for place in (*args, *kwargs.values())):
            raise TypeError("a cast of a complex tensor cannot be exported with dynamo=False")
        return self.each(lambda part: part.to(*args, **kwargs))


def _parts(x: Any) -> "_Parts":
    """Any operand as a pair."""
    if isinstance(x, _Parts):
        return x
    if isinstance(x, complex) or (isinstance(x, torch.Tensor) and x.is_complex()):
        return _Parts(x.real, x.imag)
    return _Parts(x)


def _complex_product(times: Callable[[Any, Any], Any], left: Any, right: Any) -> "_Parts":
    """The complex form of a product that is linear in each operand."""
    left, right = _parts(left), _parts(right)
    if right.given_imag is None:
        return _Parts(times(left.real, right.real), times(left.imag, right.real))
    if left.given_imag is None:
        return _Parts(times(left.real, right.real), times(left.real, right.imag))
    real = times(left.real, right.real) - times(left.imag, right.imag)
    return _Parts(real, times(left.real, right.imag) + times(left.imag, right.real))


def _complex(real: Any, imag: Any) -> "_Parts":
    """torch.complex."""
    real, imag = _parts(real).real, _parts(imag).real
    return _Parts(real + torch.zeros_like(imag), imag + torch.zeros_like(real))


def _polar(abs: Any, angle: Any) -> "_Parts":
    """torch.polar."""
    length, angle = _parts(abs).real, _parts(angle).real
    return _Parts(length * angle.cos(), length * angle.sin())


def _fourier(
    name: str, input: Any, s: Any = None, dim: Any = None, norm: Optional[str] = None, n: Optional[int] = None
) -> Any:
    """The function of torch.fft with this name, one axis after another."""
    kind, x = name.rstrip("2n"), _parts(input)
    if kind not in ("fft", "ifft", "rfft", "irfft"):
        raise TypeError(f"{name} cannot be exported with dynamo=False")
    if kind == name:
        s, dim = [n if s is None else s], [-1 if dim is None else dim]
    elif dim is None and name.endswith("2"):
        dim = (-2, -1)
    real, imag = _dftn(kind, x.real, x.given_imag, s, dim, norm)
    return real if kind == "irfft" else _Parts(real, imag)


def _shift(inverse: bool, input: "_Parts", dim: Any = None) -> Any:
    """torch.fft.fftshift, or its inverse."""
    return _fftshift(input.real if input.given_imag is None else input, dim, inverse)


def _is_linear(name: str) -> bool:
    """Whether the operation of this name acts on each part alone."""
    return name in (
        *("view", "reshape", "flatten", "unflatten", "unsqueeze", "squeeze", "transpose", "permute", "expand"),
        *("repeat", "narrow", "select", "index_select", "split", "chunk", "unbind", "flip", "roll", "contiguous"),
        *("clone", "detach", "sum", "mean"),
    )


def _on_parts(name: str) -> Any:
    """The torch function of this name for pairs, or None."""
    return {
        "view_as_complex": lambda input: _Parts(*input.real.unbind(-1)),
        "view_as_real": lambda input: torch.stack([input.real, input.imag], -1),
        "complex": _complex,
        "polar": _polar,
        "real": lambda input: input.real,
        "imag": lambda input: input.imag,
        "abs": _Parts.abs,
        "angle": _Parts.angle,
        "conj": _Parts.conj,
        "exp": _Parts.exp,
        "add": lambda input, other: _parts(input) + other,
        "sub": lambda input, other: _parts(input) - other,
        "mul": lambda input, other: _parts(input) * other,
        "div": lambda input, other: _parts(input) / other,
        "matmul": lambda input, other: _parts(input) @ other,
        "einsum": lambda equation, left, right: _complex_product(
            lambda a, b: torch.einsum(equation, a, b), left, right
        ),
    }.get(name)
