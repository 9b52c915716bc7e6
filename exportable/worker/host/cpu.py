"""On a machine with no GPU, runs a script that was written for one on the CPU."""

from __future__ import annotations

import contextlib
import functools
from typing import Any, Callable, Iterator

import torch
from torch.overrides import TorchFunctionMode

_TENSOR_TYPES = ("BFloat16", "Bool", "Byte", "Char", "Double", "Float", "Half", "Int", "Long", "Short")


def is_refusal(message: str) -> bool:
    """Whether the error may come from asking for a GPU that is not there."""
    return not torch.cuda.is_available() and any(word in message.lower() for word in ("cuda", "nvidia"))


@contextlib.contextmanager
def redirected() -> Iterator[None]:
    """Used only once a plain run has been refused, so that other scripts meet an unpatched torch."""
    plain_load = torch.load

    def load(file: Any, map_location: Any = None, *args: Any, **kwargs: Any) -> Any:
        return plain_load(file, "cpu", *args, **kwargs)

    replacements: list[tuple[Any, str, Any]] = [
        (torch, "load", load),
        (torch.nn.Module, "cuda", _stay),
        (torch.Tensor, "cuda", _stay),
        (torch.nn.Module, "to", _taking_devices(torch.nn.Module.to)),
        (torch.Tensor, "to", _taking_devices(torch.Tensor.to)),
        (torch.Tensor, "pin_memory", _stay),
        (torch.cuda, "device", lambda device: contextlib.nullcontext()),
        (torch.cuda, "get_device_name", _giving("cpu")),
        *((torch.cuda, name, _giving(0)) for name in ("set_device", "synchronize", "current_device")),
        *((torch.cuda, f"{kind}Tensor", getattr(torch, f"{kind}Tensor")) for kind in _TENSOR_TYPES),
    ]
    for owner, name in ((torch, "set_default_tensor_type"), (torch, "set_default_device"), (torch.jit, "load")):
        if hasattr(owner, name):  # not every version of torch has them
            replacements.append((owner, name, _taking_devices(getattr(owner, name))))
    for owner, name, replacement in replacements:
        setattr(owner, name, replacement)
    # Factories start CUDA while they parse their arguments, before any mode is asked.
    torch.cuda._lazy_init = lambda: None
    with _OnCpu():
        yield


def _giving(result: object) -> Callable[..., object]:
    return lambda *args, **kwargs: result


def _stay(value: Any, *args: Any, **kwargs: Any) -> Any:
    return value


def _on_cpu(value: Any) -> Any:
    if isinstance(value, torch.device) and value.type == "cuda":
        return torch.device("cpu")
    if isinstance(value, str) and value.split(":")[0] == "cuda":
        return "cpu"
    return value.replace("torch.cuda.", "torch.") if isinstance(value, str) else value


def _taking_devices(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if len(args) > 1 and type(args[1]) is int:  # `.to(0)` names the first GPU
            args = (args[0], "cpu", *args[2:])
        return function(*map(_on_cpu, args), **{name: _on_cpu(value) for name, value in kwargs.items()})

    return wrapper


class _OnCpu(TorchFunctionMode):
    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        if "device" in kwargs:
            kwargs["device"] = "cpu" if type(kwargs["device"]) is int else _on_cpu(kwargs["device"])
        if getattr(function, "__name__", "") == "type":
            args = tuple(map(_on_cpu, args))
        return function(*args, **kwargs)
