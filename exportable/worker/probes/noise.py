"""Tells a difference that rounding explains from one that it does not, value by value."""

from __future__ import annotations

import itertools
from typing import Any, Iterator, NamedTuple, Sequence

import numpy as np
import torch

from . import compare

MOST_RUNS = 16
_ROUNDINGS = 4  # how many last places a result is moved by
_MARGIN = 2
_VAGUE = 0.1
"""A value that noise moves by this share tells nothing about the graph."""


class Explained(NamedTuple):
    is_telling: bool
    """Most values of each output stand firm under noise, and are right."""
    error: float = 0.0
    """The largest among those that needed no excuse."""


class Noise:
    """Turns come in pairs of opposite sign, so that one of the two pushes a value across an edge that it lies on."""

    def __init__(self, turn: int, size: float = 0.0) -> None:
        self._generator = torch.Generator().manual_seed(turn // 2)
        self._sign, self._size = (-1) ** turn, size

    def like(self, x: torch.Tensor) -> torch.Tensor:
        """Noise in the shape of `x`, of the size of rounding errors in a value near 1."""
        size = self._size or torch.finfo(x.dtype).eps * (_ROUNDINGS if x.element_size() > 2 else 1)
        return torch.randn(x.shape, generator=self._generator).mul(self._sign * size).to(x)

    def moved(self, x: torch.Tensor) -> torch.Tensor:
        """Whole numbers, such as counts and masks, are exact in any runtime."""
        return torch.where(x == x.round(), x, x + x * self.like(x)) if x.is_floating_point() else x


def disturbed(tensors: list[torch.Tensor], turn: int, size: float = 0.0) -> list[torch.Tensor]:
    return list(map(Noise(turn, size).moved, tensors))


def explain(
    got: Sequence[Any], want: Sequence[Any], runs: Iterator[Sequence[Any]], tolerance: float
) -> Explained | None:
    """Tests whether rounding accounts for a difference.

    None unless each value that is off moves as far in `runs`, which give `want` again under noise.
    """
    if len(got) != len(want):
        return None
    outputs = [_Output(ours, theirs, tolerance) for ours, theirs in zip(got, want)]
    at_first = left = sum(output.unexplained() for output in outputs)
    for turn, run in enumerate(itertools.islice(runs, MOST_RUNS if left else 0), 1):
        for output, value in zip(outputs, run):
            output.add(compare.as_array(value))
        left = sum(output.unexplained() for output in outputs)
        if not left or (turn == 4 and left * 2 > at_first):
            break
    if left:
        return None
    return Explained(all(one.is_telling() for one in outputs), max((one.error() for one in outputs), default=0.0))


class _Output:
    def __init__(self, got: Any, want: Any, tolerance: float) -> None:
        self._got, self._want, self._tolerance = compare.as_array(got), compare.as_array(want), tolerance
        self._is_typed_alike = compare.is_typed_alike(self._got, want)
        self._errors = compare.errors(self._got, self._want) if self._got.shape == self._want.shape else None
        self._moves = np.zeros(self._want.shape)
        self._is_reshaped = False

    def add(self, noisy: Any) -> None:
        if noisy.shape == self._want.shape:
            self._moves = np.maximum(self._moves, compare.errors(noisy, self._want))
        else:  # as where a score lies on a threshold
            self._is_reshaped |= self._errors is not None or noisy.ndim == self._got.ndim

    def unexplained(self) -> int:
        if not self._is_typed_alike:
            return 1
        if self._errors is None:
            return int(not self._is_reshaped)
        return int(np.count_nonzero(self._errors > self._tolerance + _MARGIN * self._moves))

    def is_telling(self) -> bool:
        if self._errors is None:
            return False
        is_off = bool(np.any(self._errors > self._tolerance))
        return not is_off or 2 * int(np.count_nonzero(self._moves * _MARGIN > _VAGUE)) <= self._moves.size

    def error(self) -> float:
        firm = [] if self._errors is None else self._errors[self._moves * _MARGIN < self._errors]
        return float(min(np.max(firm, initial=0.0), self._tolerance))
