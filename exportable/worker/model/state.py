"""The model's state: what a call changed, and how to put it back."""

from __future__ import annotations

import builtins
import collections
import itertools
import operator
import sys
import types
from functools import partial
from typing import Any, Callable

import numpy as np
import torch

from ..system.frames import is_installed, user_path
from .scripted import plain_version

_MOST_OBJECTS = 200_000
_SMALL_TENSOR = 4096
_ABSENT = object()


class Slot:
    """One thing that a call may change, with what it held at first."""

    def __init__(self, read: Callable[[], Any], write: Callable[[Any], Any], original: Any) -> None:
        self._read, self._write, self._original = read, write, original

    def restore(self) -> None:
        self._write(self._original)

    def copy(self) -> Any:
        value = self._read()
        return value.detach().clone() if isinstance(value, torch.Tensor) else value

    def mark(self) -> Any:
        """Quick to get, and different after a write."""
        value = self._read()
        if isinstance(value, torch.Tensor) and not value.is_inference():
            return id(value), value._version, value.numel() <= _SMALL_TENSOR and repr(value.tolist())
        if isinstance(value, np.ndarray):
            return value.tobytes()
        return list(map(id, value)) if isinstance(value, list) else id(value)

    def extrapolate(self, earlier: Any, steps: int) -> bool:
        """Repeat the change since `earlier` that many times. Returns whether there was one."""
        value = self._read()
        if type(value) in (int, float) and type(earlier) in (int, float):
            moves = value != earlier
        else:
            are_alike = torch.is_tensor(value) and torch.is_tensor(earlier) and value.shape == earlier.shape
            moves = are_alike and value.dtype != torch.bool and not torch.equal(value, earlier)
        if moves:
            self._write(value + (value - earlier) * steps)
        return bool(moves)


class Snapshot:
    """What a call may change: attributes, containers and tensors that the model or its source files can reach."""

    def __init__(self, model: Any) -> None:
        self._containers: list[tuple[Any, Any]] = []
        self._tensors: list[tuple[Any, Any]] = []
        self._attributes: list[tuple[Any, str, Any]] = []
        self._addresses: dict[int, int] = {}
        pending = [model, plain_version(model)]
        # The interpreter's own tables are no state of a model, though a library may hold a name for them.
        seen = {id(vars(builtins)), id(sys.modules)}
        while pending and len(seen) < _MOST_OBJECTS:
            value = pending.pop()
            if id(value) not in seen:
                seen.add(id(value))
                pending.extend(self._keep(value))
        # Live views, so that the usual case, in which no container has changed, takes one pass in C.
        self._views = [one.values() if isinstance(one, dict) else one for one, _ in self._containers]
        self._lengths = list(map(len, self._views))
        self._items = list(itertools.chain.from_iterable(self._views))

    def restore(self) -> bool:
        """Returns whether anything had changed."""
        slots = self.changed()
        for slot in slots:
            slot.restore()
        return bool(slots)

    def changed(self) -> list[Slot]:
        slots = []
        for container, content in () if self._are_containers_unchanged() else self._containers:
            if isinstance(container, dict):
                if len(container) != len(content) or not all(map(operator.is_, container.values(), content.values())):
                    keys = [
                        k for k in {**content, **container} if container.get(k, _ABSENT) is not content.get(k, _ABSENT)
                    ]
                    slots += [_item(container, key, content.get(key, _ABSENT)) for key in keys]
            elif len(container) != len(content) or not all(map(operator.is_, container, content)):
                slots.append(Slot(partial(list, container), partial(_refill, container), content))
        for owner, name, value in self._attributes:
            if _attribute(owner, name) is not value:
                slots.append(Slot(partial(_attribute, owner, name), partial(setattr, owner, name), value))
        for array, content in self._tensors:
            # A weight with other memory is being tried perturbed.
            is_swapped = id(array) in self._addresses and self._addresses[id(array)] != array.data_ptr()
            if not is_swapped and not _are_equal(array, content):
                slots.append(Slot(lambda array=array: array, partial(_overwrite, array), content))  # type: ignore[misc]
        return slots

    def _are_containers_unchanged(self) -> bool:
        items = itertools.chain.from_iterable(self._views)
        return list(map(len, self._views)) == self._lengths and all(map(operator.is_, items, self._items))

    def _keep(self, value: Any) -> list[Any]:
        """Record one object, and give those that it holds."""
        if isinstance(value, (torch.Tensor, np.ndarray)):
            self._keep_array(value)
            return []
        if type(value) in (dict, collections.OrderedDict, collections.defaultdict):
            self._containers.append((value, dict(value)))
            return [item for key, item in value.items() if not str(key).startswith("__")]
        if type(value) in (list, set, collections.deque):
            self._containers.append((value, list(value)))
            return list(value)
        if type(value) is tuple:
            return list(value)
        if isinstance(value, type):
            members = {k: v for k, v in vars(value).items() if not k.startswith("_abc")} if _is_own(value) else {}
            self._attributes += [(value, name, item) for name, item in members.items()]
            shared = [item for name, item in members.items() if not name.startswith("__") or name == "__call__"]
            return [*shared, *value.__bases__]
        if isinstance(value, (types.MethodType, staticmethod, classmethod)):
            return [value.__func__, getattr(value, "__self__", None)]
        if isinstance(value, types.FunctionType):
            return self._keep_function(value)
        if isinstance(value, torch.jit.ScriptModule):
            buffers = dict(value.named_buffers(recurse=False))
            self._attributes += [(value, name, buffer) for name, buffer in buffers.items()]
            return [*buffers.values(), *value.children()]
        if isinstance(value, types.ModuleType):
            is_users = value.__name__ != "__main__" and _is_own_file(vars(value).get("__file__") or "")
            return [vars(value)] if is_users else []
        if isinstance(value, (torch.nn.Module, types.SimpleNamespace)) or user_path(_file_of(type(value))):
            return [getattr(value, "__dict__", None), type(value)]
        return []

    def _keep_array(self, array: Any) -> None:
        if isinstance(array, np.ndarray):
            if array.size <= _SMALL_TENSOR and array.flags.writeable:
                self._tensors.append((array, array.copy()))
        elif type(array) in (torch.Tensor, torch.nn.Parameter) and array.layout == torch.strided and not array.is_meta:
            if type(array) is torch.nn.Parameter:
                # Large ones are left out for their size, unless they look like an empty cache.
                if array.numel() > _SMALL_TENSOR and (array.requires_grad or array.is_quantized or array.any()):
                    return
                self._addresses[id(array)] = array.data_ptr()
            self._tensors.append((array, array.detach().clone()))

    def _keep_function(self, function: types.FunctionType) -> list[Any]:
        if not _is_own_file(function.__code__.co_filename):
            return [getattr(function, "__wrapped__", None)]
        cells = [cell for cell in function.__closure__ or () if _attribute(cell, "cell_contents") is not _ABSENT]
        self._attributes += [(cell, "cell_contents", cell.cell_contents) for cell in cells]
        shared = function.__globals__
        held: list[Any] = [shared]
        if shared.get("__name__") == "__main__":  # the script's other variables may hold anything
            self._containers.append((shared, dict(shared)))
            held = [shared[name] for name in function.__code__.co_names if name in shared]
        return [*held, vars(function), function.__defaults__, *(cell.cell_contents for cell in cells)]


def _item(container: dict[Any, Any], key: Any, original: Any) -> Slot:
    def write(value: Any) -> None:
        container.pop(key, None) if value is _ABSENT else container.__setitem__(key, value)

    return Slot(partial(container.get, key, _ABSENT), write, original)


def _attribute(owner: Any, name: str) -> Any:
    try:
        return vars(owner)[name] if isinstance(owner, type) else getattr(owner, name)
    except (AttributeError, KeyError, ValueError):
        return _ABSENT


def _refill(container: Any, content: list[Any]) -> None:
    container.clear()
    (container.update if isinstance(container, set) else container.extend)(content)


def _overwrite(array: Any, content: Any) -> None:
    if isinstance(array, np.ndarray):
        array[...] = content
    elif isinstance(array, torch.nn.Parameter):
        array.data.copy_(content)
    else:
        array.data = content.clone()


def _are_equal(array: Any, content: Any) -> bool:
    if isinstance(array, np.ndarray):
        return bool(array.tobytes() == content.tobytes())
    return bool(array.shape == content.shape and torch.equal(array, content))


def _file_of(cls: type) -> str:
    """A class that `runpy` or `importlib.util` loaded has no module in `sys.modules`."""
    methods = (item.__code__.co_filename for item in vars(cls).values() if isinstance(item, types.FunctionType))
    return getattr(sys.modules.get(cls.__module__), "__file__", None) or next(methods, "")


def _is_own(cls: type) -> bool:
    return _is_own_file(_file_of(cls))


def _is_own_file(filename: str) -> bool:
    path = user_path(filename)
    return path is not None and not is_installed(path)
