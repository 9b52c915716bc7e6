"""Names the attributes in which a model may keep tensors and counters from one call to the next."""

from __future__ import annotations

import types
from typing import Any, Iterator, NamedTuple

import torch

from ..system.frames import user_path
from . import trees

_OF_EVERY_MODULE = frozenset(vars(torch.nn.Module()))
ABSENT = object()


class Kept(NamedTuple):
    path: str
    """From the model, as in `layers.0.cache.keys`."""
    table: dict[str, Any]
    name: str

    def read(self) -> Any:
        return self.table.get(self.name, ABSENT)

    def write(self, value: Any) -> None:
        if value is ABSENT:
            self.table.pop(self.name, None)
        else:
            self.table[self.name] = trees.map_tensors(value, torch.clone)

    def mark(self) -> list[Any]:
        """Differs after a write, as long as the tensors that were there before are alive."""
        leaves = trees.leaves(self.read())
        return [(id(one), one.is_inference() or one._version) if torch.is_tensor(one) else one for one in leaves]


def kept_by(model: torch.nn.Module) -> dict[str, Kept]:
    return {one.path: one for one in _inside(model, "", set())}


def _inside(value: Any, prefix: str, seen: set[int]) -> Iterator[Kept]:
    if id(value) in seen:
        return
    seen.add(id(value))
    if isinstance(value, (list, tuple, dict)):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(key, str) or not isinstance(value, dict):
                yield from _inside(item, f"{prefix}{key}.", seen)
        return
    if isinstance(value, torch.nn.Module):
        tables: list[Any] = [vars(value), value._buffers, value._parameters, value._modules]
    else:
        tables = [vars(value)] if _is_plain_object(value) else []
    for table in tables:
        for name, item in list(table.items()):
            if name not in _OF_EVERY_MODULE:
                if _is_data(item):
                    yield Kept(prefix + name, table, name)
                else:
                    yield from _inside(item, f"{prefix}{name}.", seen)


def _is_data(value: Any) -> bool:
    if type(value) in (list, tuple, dict):
        return all(map(_is_data, trees.children(value)))
    return value is None or trees.is_leaf(value)


def _is_plain_object(value: Any) -> bool:
    """Whether a value is an object that only holds attributes, such as a cache class of the model's own."""
    methods = [item for item in vars(type(value)).values() if isinstance(item, types.FunctionType)]
    is_users = any(user_path(method.__code__.co_filename) for method in methods)
    is_record = isinstance(value, types.SimpleNamespace) or hasattr(value, "__dataclass_fields__")
    return hasattr(value, "__dict__") and not isinstance(value, type) and (is_users or is_record)
