"""Walks nested inputs and outputs in the order in which the exporters flatten them."""

from __future__ import annotations

import copy
import dataclasses
from typing import Any, Callable, Iterator, Mapping

import torch
from torch.utils import _pytree


def is_leaf(value: Any) -> bool:
    """A tensor or a Python number. Neither exporter gives None or a string a place in the graph."""
    return isinstance(value, (torch.Tensor, bool, int, float))


def leaves(value: Any) -> Iterator[Any]:
    if is_leaf(value):
        yield value
    else:
        for child in children(value):
            yield from leaves(child)


def leaf_names(value: Any, name: str) -> Iterator[str]:
    """A name for each leaf, such as `past_0_key`, in the order of `leaves`."""
    if is_leaf(value):
        yield name
    else:
        inner = children(value)
        for key, child in zip(keys(value) or range(len(inner)), inner):
            yield from leaf_names(child, f"{name}_{key}")


def keys(value: Any) -> list[Any]:
    """The keys of a value's children. Empty where the children have only positions."""
    if dataclasses.is_dataclass(value) and not isinstance(value, Mapping):
        return [field.name for field in dataclasses.fields(value)]
    return list(value if isinstance(value, Mapping) else getattr(value, "_fields", ()))


def tensors(value: Any) -> list[torch.Tensor]:
    return [leaf for leaf in leaves(value) if isinstance(leaf, torch.Tensor)]


def map_tensors(value: Any, change: Callable[[torch.Tensor], Any]) -> Any:
    """A copy of the containers with each tensor changed, in the order of `tensors`."""
    return map_leaves(value, lambda leaf: change(leaf) if isinstance(leaf, torch.Tensor) else leaf)


def map_leaves(value: Any, change: Callable[[Any], Any]) -> Any:
    if is_leaf(value):
        return change(value)
    changed = [map_leaves(child, change) for child in children(value)]
    if not changed:
        return copy.copy(value) if isinstance(value, (list, dict)) else value
    if isinstance(value, (list, tuple)):
        return type(value)(*changed) if hasattr(value, "_fields") else type(value)(changed)
    if isinstance(value, Mapping):
        mapping: Any = copy.copy(value) if hasattr(value, "__setitem__") else {}
        for key, child in zip(value, changed):
            mapping[key] = child
        return mapping
    if dataclasses.is_dataclass(value):
        record = copy.copy(value)
        for field, child in zip(dataclasses.fields(value), changed):
            object.__setattr__(record, field.name, child)
        return record
    node = _pytree.SUPPORTED_NODES[type(value)]
    return node.unflatten_fn(changed, node.flatten_fn(value)[1])


def children(value: Any) -> list[Any]:
    if isinstance(value, (list, tuple)):
        return list(value)
    if isinstance(value, Mapping):
        return list(value.values())
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [getattr(value, field.name) for field in dataclasses.fields(value)]
    if type(value) in _pytree.SUPPORTED_NODES:
        return list(_pytree.SUPPORTED_NODES[type(value)].flatten_fn(value)[0])
    return []
