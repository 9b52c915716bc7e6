"""Writes a value of the demo's as a Python expression, for the export script."""

from __future__ import annotations

import argparse
import dataclasses
import enum
import functools
import inspect
import json
import keyword
import math
import os
import re
import sys
import types
from pathlib import PurePath
from typing import Any, Callable

import numpy as np
import torch

from ...protocol.demos import Spelled, Value, secrets
from ...system.paths import in_users_terms, is_within

_MOST_PARTS = 300
_LONGEST_TEXT = 2000
_SCALARS = (type(None), bool, int, float, str, PurePath, torch.device, torch.dtype, np.number, np.bool_)


class Unspellable(Exception):
    """The message is the name of the type that no short expression gives."""


class Speller:
    def __init__(self, directory: str, root: str, on_cpu: bool) -> None:
        """`directory` is where the script will run, and `root` the project's. With `on_cpu`, CUDA is spelled `cpu`."""
        self._directory, self._root, self._on_cpu = directory, root, on_cpu
        self.main_module = ""
        """The name under which the demo's own file can be imported without running it, once that is known."""

    def spell(self, value: Any, name_tensor: Callable[[torch.Tensor, list[Any]], str] | None = None) -> Spelled:
        """`name_tensor` gets each tensor with the keys that lead to it. Raises `Unspellable`."""
        spelling = _Spelling(self, name_tensor)
        return Spelled(spelling.text(value, []), sorted(spelling.imports))

    def value(self, value: Any) -> Value:
        options = vars(value) if isinstance(value, argparse.Namespace) else {}
        spelled = {name: text for name, option in options.items() if (text := self._if_possible(option))}
        return Value(self._if_possible(value), isinstance(value, _SCALARS), spelled)

    def _if_possible(self, value: Any) -> Spelled | None:
        try:
            return self.spell(value)
        except Exception:  # the demo's objects may raise anything when they are looked at
            return None

    def string(self, text: str) -> Spelled:
        for secret, variable in secrets().items():  # the script is going to be committed
            if text == secret:
                return Spelled(f"os.environ[{_quoted(variable)}]", ["import os"])
            if secret in text:
                raise Unspellable("secret")
        if len(text) > _LONGEST_TEXT:
            raise Unspellable("long text")
        if self._on_cpu and re.fullmatch(r"cuda(:\d+)?", text):
            return Spelled('"cpu"', [])
        return Spelled(_quoted(self.portable(text)), [])

    def portable(self, text: str) -> str:
        """A path inside the project starts at the script's folder, so that the script works in any clone."""
        text = in_users_terms(text)
        if os.path.isabs(text) and is_within(text, self._root):
            relative = os.path.relpath(text, self._directory).replace(os.sep, "/")
            return relative + "/" if text.endswith(os.sep) else relative
        return text


def is_name(text: str) -> bool:
    return text.isidentifier() and not keyword.iskeyword(text)


def keyword_argument(name: str, expression: str) -> str:
    """It is passed in a dict where Python does not allow its name, as for the option `--lambda`."""
    return f"{name}={expression}" if is_name(name) else f"**{{{name!r}: {expression}}}"


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False) if text.isprintable() else repr(text)


class _Spelling:
    """Of one value."""

    def __init__(self, speller: Speller, name_tensor: Callable[[torch.Tensor, list[Any]], str] | None) -> None:
        self._speller, self._name_tensor = speller, name_tensor
        self.imports: set[str] = set()
        self._parts = 0

    def text(self, value: Any, keys: list[Any]) -> str:
        if isinstance(value, torch.Tensor) and self._name_tensor:
            return self._name_tensor(value, keys)
        self._parts += 1
        if self._parts > _MOST_PARTS or len(keys) > 20:
            raise Unspellable("long sequence")
        if isinstance(value, enum.Enum):
            return self._member(value, keys)
        if isinstance(value, _SCALARS):
            return self._scalar(value)
        if isinstance(value, types.ModuleType):
            self.imports.add(f"import {value.__name__}")
            return value.__name__
        if inspect.isclass(value) or inspect.isfunction(value):
            return self._imported(value)
        if isinstance(value, (argparse.Namespace, types.SimpleNamespace)):
            return self._record(value, vars(value), keys)
        if dataclasses.is_dataclass(value):
            names = [field.name for field in dataclasses.fields(value) if field.init]
            return self._record(value, {name: getattr(value, name) for name in names}, keys)
        if isinstance(value, tuple) and hasattr(value, "_asdict"):
            return self._record(value, value._asdict(), keys)
        if isinstance(value, dict):
            items = [f"{self.text(key, keys)}: {self.text(item, [*keys, key])}" for key, item in value.items()]
            literal = "{" + ", ".join(items) + "}"
            return literal if type(value) is dict else f"{self._imported(type(value))}({literal})"
        if isinstance(value, (list, tuple)):
            items = [self.text(item, [*keys, at]) for at, item in enumerate(value)]
            if isinstance(value, list):
                return f"[{', '.join(items)}]"
            return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"
        raise Unspellable("NumPy array" if isinstance(value, np.ndarray) else type(value).__name__)

    def _scalar(self, value: Any) -> str:
        if isinstance(value, (np.number, np.bool_)):
            value = value.item()
        if isinstance(value, str):
            spelled = self._speller.string(value)
            self.imports.update(spelled.imports)
            return spelled.text
        if isinstance(value, PurePath):
            self.imports.add("from pathlib import Path")
            return f"Path({self._scalar(str(value))})"
        if isinstance(value, torch.device):
            return f"torch.device({self._scalar(str(value))})"
        if isinstance(value, float) and not math.isfinite(value):
            return f'float("{value}")'
        return repr(value)

    def _member(self, value: enum.Enum, keys: list[Any]) -> str:
        """A member's name may be any text, such as a label from a file, or `A|B` for combined flags."""
        kind = self._imported(type(value))
        return f"{kind}.{value.name}" if is_name(value.name or "") else f"{kind}({self.text(value.value, keys)})"

    def _record(self, value: Any, fields: dict[str, Any], keys: list[Any]) -> str:
        arguments = [keyword_argument(name, self.text(item, [*keys, name])) for name, item in fields.items()]
        return f"{self._imported(type(value))}({', '.join(arguments)})"

    def _imported(self, definition: Any) -> str:
        """The name of a class or function, which is imported from where it is defined."""
        module, name = definition.__module__, definition.__qualname__
        found = functools.reduce(
            lambda owner, part: getattr(owner, part, None), name.split("."), sys.modules.get(module)
        )
        if module == "__main__":
            module = self._speller.main_module
        if found is not definition or not module:
            raise Unspellable(f"local {'class' if inspect.isclass(definition) else 'function'}")
        if module != "builtins":
            self.imports.add(f"from {module} import {name.partition('.')[0]}")
        return str(name)
