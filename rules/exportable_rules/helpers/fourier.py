"""Fourier transforms and complex constants on real and imaginary parts, for the exporter with no complex type."""

import warnings
from typing import Any

import torch


def _dft(kind: str, real: Any, imag: Any, n: Any = None, dim: int = -1, norm: Any = None, bins: Any = None) -> Any:
    """The two parts of a Fourier transform, by matrix products."""
    inverse = kind.startswith("i")
    given = real.size(dim) if bins is None else bins
    n = (2 * given - 2 if kind == "irfft" else given) if n is None else n
    read = torch.arange(given, device=real.device).unsqueeze(1)
    written = torch.arange(n // 2 + 1 if kind == "rfft" else n, device=real.device)
    turn = (read * written % n).to(real.dtype) / n * (2 if inverse else -2)
    mirrored = (2 * read <= n).int() + ((read > 0) & (2 * read < n)).int()
    weight = (mirrored if kind == "irfft" else read < n).to(real.dtype)
    weight = weight / n ** (0.5 if norm == "ortho" else int(inverse != (norm == "forward")))
    cos = weight * (turn * torch.pi).cos()
    sin = weight * (turn * torch.pi).sin() * (turn.abs() != 1)  # real bins stay real
    a, b = (x if x is None else x.transpose(dim, -1) for x in (real, imag))
    parts = (a @ cos, a @ sin) if b is None else (a @ cos - b @ sin, a @ sin + b @ cos)
    return [part.transpose(dim, -1) for part in parts]


def _dftn(kind: str, real: Any, imag: Any, s: Any = None, dim: Any = None, norm: Any = None) -> Any:
    """The two parts of `torch.fft.<kind>n`, one axis after another."""
    every = range(-(real.dim() if s is None else len(s)), 0)
    axes = every if dim is None else [dim] if isinstance(dim, int) else dim
    lengths = [None if isinstance(n, int) and n < 0 else n for n in s or [None] * len(axes)]
    steps = [(kind.replace("r", ""), n, axis) for n, axis in zip(lengths, axes[:-1])]
    steps.insert(len(steps) if kind == "irfft" else 0, (kind, lengths[-1], axes[-1]))
    for step, n, axis in steps:
        real, imag = _dft(step, real, imag, n, axis, norm)
    return real, imag


def _overlap_add(frames: torch.Tensor, n_fft: int, hop: int) -> torch.Tensor:
    """The sum of frames, given as columns, that each start `hop` samples after the last."""
    hops, count = len(range(0, n_fft, hop)), frames.size(-1)  # a plain int, even if n_fft comes from a size
    blocks = torch.nn.functional.pad(frames, (0, 0, 0, hops * hop - n_fft)).reshape(-1, hops, hop, count)
    total = torch.conv_transpose2d(blocks, torch.eye(hops).to(frames).view(hops, 1, 1, hops))
    return total.transpose(2, 3).reshape(*frames.shape[:-2], -1)[..., : n_fft + hop * (count - 1)]


def _fftshift(x: Any, dim: Any = None, inverse: bool = False) -> Any:
    """`torch.fft.fftshift`, or its inverse."""
    for axis in range(x.dim()) if dim is None else [dim] if isinstance(dim, int) else dim:
        n = x.size(axis)
        order = torch.arange(n, device=x.device) + (n if inverse else n + 1) // 2
        x = x.index_select(axis % x.dim(), order % n)
    return x


def _constant_pair(z: torch.Tensor) -> Any:
    """The two parts of a stored complex tensor, as constants of the graph."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # leaving the trace is the purpose
        values = z.detach().cpu().resolve_conj().numpy()
        return [torch.tensor(part, device=z.device) for part in (values.real, values.imag)]
