"""Makes a probe's inputs from the example's, keeping what a model may count on: ranges, ids, masks and lengths."""

from __future__ import annotations

import zlib
from typing import Callable

import torch

from ..model.axes import Sizes
from ..model.call import ExportCall

Change = Callable[[torch.Tensor], torch.Tensor]

ORDINARY = ("negated", "partly zero", "redrawn", "shuffled")
EXTREME = (
    "much larger",
    "smaller",
    "positive",
    "negative",
    "zero",
    "raised",
    "lowered",
    "larger",
    "huge",
    "partly NaN",
)
"""Kept only where they take the model down another path."""

_FLOAT_CHANGES: dict[str, Change] = {
    "negated": lambda x: -x,
    "larger": lambda x: x * 4,
    "much larger": lambda x: x * 300,
    "huge": lambda x: x * 1e5,
    "smaller": lambda x: x * 0.01,
    "raised": lambda x: x + 2 * x.abs().max(),
    "lowered": lambda x: x - 2 * x.abs().max(),
    "positive": torch.abs,
    "negative": lambda x: -x.abs(),
    "zero": torch.zeros_like,
}


def make_inputs(call: ExportCall, sizes: Sizes, values: str) -> list[torch.Tensor]:
    """`values` is `example`, `stretched` (the example's, repeated), a sample's name, or in ORDINARY or EXTREME."""
    if values in call.samples:
        return [tensor.clone() for tensor in call.samples[values][1]]
    tensors = [tensor.detach().cpu().clone() for tensor in call.example]
    if values == "example":
        return tensors
    generator = torch.Generator().manual_seed(zlib.crc32(repr((sorted(sizes.items()), values)).encode()))
    for one in call.layout.dimensions():
        tensors[one.tensor] = _stretch(tensors[one.tensor], one.dim, one.at(sizes))
    for index, (tensor, example) in enumerate(zip(tensors, call.example)):
        if not tensor.numel():
            continue
        if tensor.is_floating_point() or tensor.is_complex():
            tensors[index] = tensor if values == "stretched" else _vary_floats(tensor, values, generator)
        else:
            followed = _follow_axis(call, index, tensor, sizes) if example.numel() else None
            varied = tensor if values == "stretched" else _vary_whole_numbers(tensor, values, generator)
            tensors[index] = varied if followed is None else followed
    return tensors


def _stretch(tensor: torch.Tensor, dim: int, size: int) -> torch.Tensor:
    old = tensor.shape[dim]
    if not tensor.numel():
        return tensor.new_zeros([size if at == dim else other for at, other in enumerate(tensor.shape)])
    return tensor.index_select(dim, torch.arange(size) * old // max(size, 1))


def _follow_axis(call: ExportCall, index: int, tensor: torch.Tensor, sizes: Sizes) -> torch.Tensor | None:
    """Lengths and positions reach up to the size of an axis, so they are rescaled with it."""
    if tensor.dtype in (torch.bool, torch.uint8):
        return None
    top = int(call.example[index].max())
    for gap in (0, 1):
        for name, axis in call.axes.items():
            if top > 1 and top == axis.example - gap and sizes[name] != axis.example:
                own = [use.dim for use in axis.uses if use.tensor == index]
                if own and not _counts_up(call.example[index], own[0]):
                    continue
                if own:
                    shape = [-1 if dim == own[0] else 1 for dim in range(tensor.dim())]
                    return (torch.arange(sizes[name]) + 1 - gap).view(shape).expand_as(tensor).to(tensor.dtype).clone()
                scaled = (tensor.double() * (sizes[name] - gap) / int(tensor.max().clamp(min=1))).round()
                return torch.where(tensor > 0, scaled.clamp(min=1 - gap).to(tensor.dtype), tensor)
    return None


def _counts_up(tensor: torch.Tensor, dim: int) -> bool:
    return bool((tensor.diff(dim=dim) == 1).all())


def _vary_floats(tensor: torch.Tensor, values: str, generator: torch.Generator) -> torch.Tensor:
    if tensor.is_complex():
        return torch.view_as_complex(_vary_floats(torch.view_as_real(tensor), values, generator))
    finite = tensor.isfinite()
    x = torch.where(finite, tensor, torch.zeros_like(tensor)).double()
    least, most = float(x.min()), float(x.max())
    uniform = torch.rand(x.shape, generator=generator, dtype=x.dtype)
    if least == most:  # a dummy of zeros or ones would hide every fault
        x = uniform if least == 0 else least * (1 - uniform / 2)
    elif bool((x == x.round()).all()):  # a mask, or pixels from 0 to 255
        x = _vary_whole_numbers(x, "redrawn" if most - least > 1 else "shuffled", generator)
    else:
        x = x + (uniform - 0.5) * min(2 * float(x.std()), most - least)
        x = most - (most - least - (x - least).abs()).abs()  # reflected into the range: clamping would make ties
    if values == "shuffled":
        x = _shuffled(x, generator)
    elif values == "partly zero":
        x = x * (torch.rand(x.shape, generator=generator) < 0.6)
    elif values == "partly NaN":
        x = x.masked_fill(uniform < 0.2, float("nan"))
    elif values in _FLOAT_CHANGES:
        x = _FLOAT_CHANGES[values](x)
    return torch.where(finite, x.to(tensor.dtype), tensor)


def _vary_whole_numbers(tensor: torch.Tensor, values: str, generator: torch.Generator) -> torch.Tensor:
    least, most = int(tensor.min()), int(tensor.max())
    if values in ("zero", "positive"):
        return torch.full_like(tensor, values == "positive")
    if values in EXTREME and tensor.dtype != torch.bool:
        return _FLOAT_CHANGES.get(values, torch.clone)(tensor.double() + (least == most == 0)).long().to(tensor.dtype)
    if values == "partly zero":  # as padding does: the end of the last axis
        padded = tensor.clone()
        if tensor.dim() > 1 and tensor.shape[-1] > 1:
            padded[..., -max(1, tensor.shape[-1] // 3) :] = int(least == most == 0)
        return padded
    if least == most:
        if values != "shuffled":
            return tensor
        least, most = min(least, most // 2), max(most, 1)
    elif values == "shuffled":
        return _shuffled(tensor, generator)
    elif most - least == 1:  # a mask keeps its pattern
        return tensor
    return torch.randint(least, most + 1, tensor.shape, generator=generator).to(tensor.dtype)


def _shuffled(tensor: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
    return tensor.flatten()[torch.randperm(tensor.numel(), generator=generator)].view(tensor.shape)


def with_rounding_noise(tensors: list[torch.Tensor], seed: int) -> list[torch.Tensor]:
    generator = torch.Generator().manual_seed(seed)
    return [
        x * (1 + 8 * torch.finfo(x.dtype).eps * torch.randn(x.shape, generator=generator)).to(x.dtype)
        if x.is_floating_point()
        else x
        for x in tensors
    ]
