"""Remembers what `torch.jit.script` compiled, so that a watched run can go through the Python instead."""

from __future__ import annotations

import contextlib
import functools
import sys
from typing import Any, Iterator

import torch

from ..system.isolation import patched

_pairs: dict[int, tuple[Any, Any]] = {}
depth = 0
"""How many calls that stand in for compiled code are under way."""


def remember_originals() -> None:
    script = getattr(torch.jit, "script", None)
    if script is None:
        return

    @functools.wraps(script)
    def remembering(obj: Any, optimize: Any = None, _frames_up: int = 0, *args: Any, **kwargs: Any) -> Any:
        compiled = script(obj, optimize, _frames_up + 1, *args, **kwargs)
        if compiled is not obj:
            _pairs[id(compiled)] = (compiled, obj)
        return compiled

    torch.jit.script = remembering


def plain_version(model: Any) -> Any:
    return _pairs.get(id(model), (model, model))[1]


def any_scripted() -> bool:
    return bool(_pairs)


@contextlib.contextmanager
def transparent() -> Iterator[None]:
    """In the block, calling a scripted function or module runs its Python source."""

    def through_python(call: Any) -> Any:
        def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
            global depth
            if id(self) not in _pairs:
                return call(self, *args, **kwargs)
            plain = plain_version(self)
            if isinstance(plain, torch.nn.Module):
                plain.train(getattr(self, "training", False))
            depth += 1
            try:
                return plain(*args, **kwargs)
            finally:
                depth -= 1

        return wrapper

    with contextlib.ExitStack() as stack:
        if _pairs:
            stack.enter_context(patched(torch.jit.ScriptFunction, "__call__", through_python))
            stack.enter_context(patched(torch.nn.Module, "__call__", through_python))
            stack.enter_context(patched(torch.jit, "is_scripting", _true_in_compiled_code))
        yield


def _true_in_compiled_code(is_scripting: Any) -> Any:
    return lambda: depth > 0 and not sys._getframe(1).f_globals.get("__name__", "").startswith("torch")
