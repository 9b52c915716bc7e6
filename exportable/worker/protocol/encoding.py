"""Writes the records of this protocol as JSON, and reads them back."""

from __future__ import annotations

import json
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any

from . import demos, jobs, verdicts
from .printing import FUNCTIONS
from .terms import Term


def to_json(value: object) -> str:
    """One line. A value that JSON lacks becomes `{"its type": content}`, so reading needs no annotations."""
    return json.dumps(_tagged(value))


def _tagged(value: Any) -> Any:
    if value is None or isinstance(value, (int, float, str)):
        return value
    if isinstance(value, Term):
        function = {"function": value.function.__name__} if callable(value.function) else value.function
        return {"Term": [function, _tagged(list(value.args)), value.value]}
    if is_dataclass(value) or hasattr(value, "_fields"):
        return {type(value).__name__: _tagged(list(value if isinstance(value, tuple) else vars(value).values()))}
    if isinstance(value, (tuple, frozenset, dict)):
        return {type(value).__name__: _tagged(list(value.items() if isinstance(value, dict) else value))}
    if isinstance(value, (Path, bytes)):
        return {"bytes": value.hex()} if isinstance(value, bytes) else {"Path": [str(value)]}
    return [_tagged(item) for item in value] if isinstance(value, list) else value


def from_json(text: str | bytes) -> Any:
    """Raises `ValueError` for what `to_json` did not write."""
    try:
        return json.loads(text, object_hook=lambda tagged: _built(*tagged.popitem()))
    except (KeyError, TypeError) as error:
        raise ValueError(f"not of this protocol: {error}") from None


def _built(name: str, content: Any) -> Any:
    if name == "function":
        return FUNCTIONS[content]
    plain: Any = {"tuple": tuple, "frozenset": frozenset, "dict": dict, "bytes": bytes.fromhex}.get(name)
    return plain(content) if plain else _RECORDS[name](*content)


_RECORDS = {
    name: value for name, value in {**vars(verdicts), **vars(demos), **vars(jobs)}.items() if isinstance(value, type)
}
_RECORDS["Term"] = Term
