"""The model's state: put back between probes, carried from job to job, and perturbed where it hides faults."""

from __future__ import annotations

import collections
import pickle
import sys
import types
from typing import Any

import torch

from ..system.frames import is_installed, user_path
from .scripted import plain_version

NEGLIGIBLE = 1e-4  # a layer scale often starts at 1e-5 or 1e-6
_MOST_OBJECTS = 200_000


class Snapshot:
    """What a call may change: attributes, containers and tensors that the model or its source files can reach."""

    def __init__(self, model: Any) -> None:
        self._containers: list[tuple[Any, Any]] = []
        self._tensors: list[tuple[torch.Tensor, torch.Tensor]] = []
        self._compiled: list[tuple[Any, str, Any]] = []
        pending = [model, plain_version(model)]
        seen: set[int] = set()
        while pending and len(seen) < _MOST_OBJECTS:
            value = pending.pop()
            if id(value) not in seen:
                seen.add(id(value))
                pending.extend(self._keep(value))

    def restore(self) -> None:
        for container, content in self._containers:
            if isinstance(container, type):
                for name, value in content.items():
                    if vars(container).get(name) is not value:
                        setattr(container, name, value)
            elif isinstance(container, dict):
                if len(container) != len(content) or any(container.get(k, self) is not v for k, v in content):
                    container.clear()
                    container.update(content)
            else:
                container.clear()
                (container.update if isinstance(container, set) else container.extend)(content)
        for module, name, buffer in self._compiled:
            setattr(module, name, buffer)
        for tensor, content in self._tensors:
            if tensor.shape != content.shape or not torch.equal(tensor, content):
                tensor.data = content.clone()

    def _keep(self, value: Any) -> list[Any]:
        """Record one object, and give those that it holds."""
        if isinstance(value, torch.Tensor):
            # Parameters are left out for their size: a forward pass has no business writing to them.
            if type(value) is torch.Tensor and value.layout == torch.strided and not value.is_meta:
                self._tensors.append((value, value.detach().clone()))
            return []
        if type(value) in (dict, collections.OrderedDict, collections.defaultdict):
            self._containers.append((value, list(value.items())))
            return [item for key, item in value.items() if not str(key).startswith("__")]
        if type(value) in (list, set, collections.deque):
            self._containers.append((value, list(value)))
            return list(value)
        if type(value) is tuple:
            return list(value)
        if isinstance(value, type):
            if not _is_users(value):
                return []
            self._containers.append((value, {k: v for k, v in vars(value).items() if not k.startswith("_abc")}))
            shared = [item for name, item in vars(value).items() if not name.startswith("__")]
            return [*shared, *([] if value.__module__ == "__main__" else [vars(sys.modules[value.__module__])])]
        if isinstance(value, torch.jit.ScriptModule):
            buffers = dict(value.named_buffers(recurse=False))
            self._compiled += [(value, name, buffer) for name, buffer in buffers.items()]
            return [*buffers.values(), *value.children()]
        if isinstance(value, types.ModuleType) or not (isinstance(value, torch.nn.Module) or _is_users(type(value))):
            return []
        return [getattr(value, "__dict__", None), type(value)]


def _is_users(cls: type) -> bool:
    path = user_path(getattr(sys.modules.get(cls.__module__), "__file__", None) or "")
    return path is not None and not is_installed(path)


def _weights(model: Any) -> dict[str, torch.Tensor]:
    if not isinstance(model, torch.nn.Module):
        return {}
    return {name: value for name, value in model.state_dict(keep_vars=True).items() if torch.is_tensor(value)}


def save_weights(model: Any, path: str) -> None:
    with open(path, "wb") as file:
        for name, tensor in _weights(model).items():
            pickle.dump((name, tensor.detach().cpu().clone()), file, protocol=4)


def load_weights(model: Any, path: str) -> str:
    """Give the model the weights that the original had. Returns what differs in its `state_dict`, if anything does."""
    weights = _weights(model)
    with open(path, "rb") as file, torch.no_grad():
        while file.peek(1):
            name, saved = pickle.load(file)
            tensor = weights.pop(name, None)
            if tensor is None or tensor.shape != saved.shape:
                return f"the state_dict no longer has {name} as it was"
            if tensor.layout == torch.strided and not torch.equal(tensor.cpu(), saved):
                tensor.copy_(saved)
    return f"the state_dict has a new key, {next(iter(weights))}" if weights else ""


def zero_weights(model: Any) -> dict[str, torch.Tensor]:
    """Parameters that switch off whatever they multiply. A bias of zero hides nothing."""
    if not isinstance(model, torch.nn.Module):
        return {}
    return {
        name: weight
        for name, weight in model.named_parameters()
        if weight.is_floating_point()
        and weight.numel()
        and not (weight.dim() == 1 and "bias" in name.rpartition(".")[2])
        and float(weight.detach().abs().max()) < NEGLIGIBLE
    }


def perturb(weights: dict[str, torch.Tensor]) -> None:
    generator = torch.Generator().manual_seed(0)
    for weight in weights.values():
        spread = 0.5 * (weight[0].numel() if weight.dim() > 1 else 1) ** -0.5
        weight.data = (torch.randn(weight.shape, generator=generator) * spread).to(weight)
