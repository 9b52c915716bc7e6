"""Fits the user's own inputs to an export call."""

from __future__ import annotations

from typing import Any, Mapping

import numpy as np
import torch

from . import trees
from .axes import Sizes
from .call import ExportCall


class Misfit(Exception):
    """The message says why, to follow the sample's name."""


def fit(call: ExportCall, sample: Any) -> tuple[Sizes, list[torch.Tensor]]:
    """The sizes of the axes, and a tensor for each of the example's. Raises `Misfit`."""
    values = _by_input_name(call, sample) or _by_argument(call, sample)
    names = call.argument_names()
    tensors = [_as_tensor(call, index, value, names[index]) for index, value in enumerate(values)]
    sizes = {
        name: (tensors[use.tensor].shape[use.dim] - use.offset) // use.scale
        for name, axis in call.axes.items()
        for use in axis.uses[:1]
    }
    shapes = [list(tensor.shape) for tensor in call.example]
    for one in call.layout.dimensions():
        shapes[one.tensor][one.dim] = one.at(sizes)
    for name, tensor, shape in zip(names, tensors, shapes):
        if list(tensor.shape) != shape:
            raise Misfit(f"its {name} has the shape {list(tensor.shape)}, where the export's axes give {shape}")
    for name, axis in call.axes.items():
        if axis.limited and axis.nearest(sizes[name]) != sizes[name]:
            raise Misfit(f"it has {name}={sizes[name]}, outside {axis.limit()}")
    return sizes, tensors


def _by_input_name(call: ExportCall, sample: Any) -> list[Any] | None:
    """A sample's values, if it gives them by the names of the graph's inputs, as ONNX Runtime is fed."""
    names = {index: name for name, (index, _) in zip(call.feed.names, call.feed.sources) if index is not None}
    wanted = [names.get(index, name) for index, name in enumerate(call.argument_names())]
    return [sample[name] for name in wanted] if isinstance(sample, Mapping) and set(wanted) <= set(sample) else None


def _by_argument(call: ExportCall, sample: Any) -> list[Any]:
    """The values of a sample that is given like the export call's `args`.

    That is one value, or a tuple that may end in a dict of keywords.
    """
    example = {**dict(zip(call.positional_names(len(call.args)), call.args)), **call.kwargs}
    args = tuple(sample) if isinstance(sample, tuple) or (isinstance(sample, list) and len(example) > 1) else (sample,)
    keywords: Mapping[str, Any] = {}
    if args and isinstance(args[-1], Mapping) and set(args[-1]) & set(example):
        args, keywords = args[:-1], args[-1]
    given = {**dict(zip(call.positional_names(len(args)), args)), **keywords}
    if unknown := [name for name in given if name not in example]:
        raise Misfit(f"it has {unknown[0]}, which the export call does not pass")
    return [value for name in example for value in _matched(example[name], given.get(name), name)]


def _matched(example: Any, value: Any, name: str) -> list[Any]:
    """What `value` has in the places of the example's tensors."""
    if not trees.tensors(example):
        if value is not None and trees.is_leaf(example) and value != example:
            raise Misfit(f"its {name} is {value!r}, and the graph holds {example!r}")
        return []
    if value is None:
        raise Misfit(f"it has no {name}")
    if torch.is_tensor(example):
        return [value]
    ours, keys = trees.children(example), trees.keys(example)
    theirs = [value.get(key) for key in keys] if keys and isinstance(value, Mapping) else trees.children(value)
    if len(theirs) != len(ours):
        raise Misfit(f"its {name} has {len(theirs)} items, not {len(ours)}")
    inner = zip(ours, theirs, keys or range(len(ours)))
    return [found for one, other, key in inner for found in _matched(one, other, f"{name}_{key}")]


def _as_tensor(call: ExportCall, index: int, value: Any, name: str) -> torch.Tensor:
    example = call.example[index]
    if not (trees.is_leaf(value) or isinstance(value, (np.ndarray, np.generic))):
        raise Misfit(f"its {name} is a {type(value).__name__}, not a tensor")
    tensor = torch.as_tensor(value).detach().cpu()
    if index in call.lengths:
        if tensor.numel() != 1 or tensor.is_floating_point() or int(tensor) < 0:
            raise Misfit(f"its {name} is not a whole number from 0")
        return torch.empty(0, int(tensor))
    if tensor.dim() != example.dim():
        raise Misfit(f"its {name} has {tensor.dim()} dimensions, not {example.dim()}")
    if tensor.is_floating_point() and not example.is_floating_point():
        raise Misfit(f"its {name} has the type {tensor.dtype}, not {example.dtype}")
    return tensor.to(example.dtype).clone()
