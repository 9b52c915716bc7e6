"""Makes a probe's inputs from the example's, keeping what a model may count on: ranges, ids, masks and lengths."""

from __future__ import annotations

import ast
import math
import re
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

ZERO_PADDED, ALL_PADDING = "zero-padded", "all-padding"
_SCALED = re.compile(r"inputs times (\S+)")
_SPECIAL = re.compile(r"(a row of )?(\S+) in input (\d+)")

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


def scaled(factor: float) -> str:
    """The name of a probe whose floats are so many times the example's."""
    return f"inputs times {factor:g}"


def special(number: float, index: int, whole_row: bool = False) -> str:
    """The name of a probe that has this number in one input: here and there, or as the last of a batch."""
    return f"{'a row of ' if whole_row else ''}{number!r} in input {index}"


def input_elements(call: ExportCall, sizes: Sizes) -> float:
    """The number of elements in the largest input, at these sizes."""
    counts, example = [float(tensor.numel()) for tensor in call.example], call.example_sizes
    for dimension in call.layout.dimensions():
        counts[dimension.tensor] *= dimension.at(sizes) / max(dimension.at(example), 1)
    return max(counts)


def make_inputs(call: ExportCall, sizes: Sizes, values: str) -> list[torch.Tensor]:
    """`values` is `example`, `stretched` (the example's, repeated), a sample's name, or one that this module has."""
    if values in (ZERO_PADDED, ALL_PADDING) or _SCALED.fullmatch(values) or _SPECIAL.fullmatch(values):
        tensors = [tensor.contiguous() for tensor in make_inputs(call, sizes, "redrawn")]
        for index, tensor in enumerate(tensors):
            if tensor.numel() and not tensor.is_complex():
                _move_to_edge(call, index, tensor, values)
        return tensors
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


def _move_to_edge(call: ExportCall, index: int, tensor: torch.Tensor, values: str) -> None:
    """Gives a tensor unusual values, in place.

    The first axis is taken for a batch, and the others that are dynamic, or else the longest, for time.
    """
    dynamic = [one.dim for one in call.layout.dimensions() if one.tensor == index]
    is_setting = tensor.is_floating_point() and tensor.dim() < 2 and not dynamic  # such as a temperature
    if match := _SPECIAL.fullmatch(values):
        if int(match[3]) == index:
            part = tensor[-1] if match[1] and tensor.dim() else tensor.view(-1)[min(1, tensor.numel() - 1) :: 3]
            part.fill_(-math.inf if match[2] == "-inf" else ast.literal_eval(match[2]))
    elif match := _SCALED.fullmatch(values):
        is_mask = bool(((tensor == 0) | (tensor == 1) | (tensor < -1e3)).all())
        if tensor.is_floating_point() and not is_mask and not is_setting:
            tensor.mul_(float(match[1]))
    elif is_setting or not tensor.dim():
        return
    elif values == ALL_PADDING:
        tensor[-1] = 0
    elif tensor.is_floating_point():
        longest = max(range(tensor.dim()), key=lambda dim: tensor.shape[dim])
        for dim in [dim for dim in dynamic if dim] or [longest]:
            start = tensor.shape[dim] // 2
            tensor.narrow(dim, start, tensor.shape[dim] - start).zero_()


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
    return _share_out_axis(call, index, tensor, sizes)


def _share_out_axis(call: ExportCall, index: int, tensor: torch.Tensor, sizes: Sizes) -> torch.Tensor | None:
    """Counts that add up to the size of another input's axis, as those of a split do, go on adding up to it."""
    example = call.example[index]
    if example.dim() != 1 or example.min() < 1 or example.max() < 2:
        return None
    for name, axis in call.axes.items():
        is_own = any(use.tensor == index for use in axis.uses)
        if not is_own and int(example.sum()) == axis.example and sizes[name] != int(tensor.sum()):
            ends = (tensor.double().cumsum(0) * sizes[name] / int(tensor.sum())).round()
            return ends.diff(prepend=ends.new_zeros(1)).to(tensor.dtype)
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
