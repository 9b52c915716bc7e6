"""A deep copy that the exporters can follow."""

import copy

import torch

from .guard import _exporting


def _deepcopy(value: object) -> object:
    """`copy.deepcopy(value)`. During export, the tensors in it and in its lists, tuples and dicts are cloned."""
    clones = {}
    pending, seen = [value] if _exporting() else [], set()
    while pending:
        item = pending.pop()
        if isinstance(item, torch.Tensor) and not isinstance(item, torch.nn.Parameter):
            clones[id(item)] = item.clone()
        elif isinstance(item, (list, tuple, dict)) and id(item) not in seen:
            seen.add(id(item))
            pending.extend(item.values() if isinstance(item, dict) else item)
    return copy.deepcopy(value, clones)
