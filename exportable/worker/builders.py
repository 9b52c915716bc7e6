"""Remembers which call in the user's source built each module."""

from __future__ import annotations

import ast
import functools
import itertools
import sys
import weakref
from types import CodeType, FrameType
from typing import Any, ContextManager

import torch

from . import overlay
from .frames import user_path
from .instrument import Span
from .isolation import patched

_built: dict[int, tuple[weakref.ref[torch.nn.Module], CodeType, int, int]] = {}


def remember_builders() -> None:
    plain = torch.nn.Module.__init__

    @functools.wraps(plain)
    def remembering(self: torch.nn.Module, *args: Any, **kwargs: Any) -> None:
        plain(self, *args, **kwargs)
        frame: FrameType | None = sys._getframe(1)
        while frame and frame.f_code.co_name == "__init__" and _first_argument(frame) is self:
            frame = frame.f_back
        if frame and user_path(frame.f_code.co_filename):
            _built[id(self)] = (weakref.ref(self), frame.f_code, frame.f_lasti, frame.f_lineno)

    torch.nn.Module.__init__ = remembering  # type: ignore[method-assign]


def paused() -> ContextManager[None]:
    """The exporters must meet torch's own constructor."""
    return patched(torch.nn.Module, "__init__", lambda current: getattr(current, "__wrapped__", current))


def _first_argument(frame: FrameType) -> Any:
    return frame.f_locals.get(frame.f_code.co_varnames[0]) if frame.f_code.co_argcount else None


def builder_of(module: torch.nn.Module) -> tuple[str, Span] | None:
    reference, code, offset, line = _built.get(id(module), (None, None, 0, 0))
    if reference is None or code is None or reference() is not module:
        return None
    span = _span(code, offset, line, type(module).__name__)
    return span and (user_path(code.co_filename) or "", span)


@functools.lru_cache(maxsize=None)
def _span(code: CodeType, offset: int, line: int, class_name: str) -> Span | None:
    if hasattr(code, "co_positions"):
        _, end_line, _, end_column = next(itertools.islice(code.co_positions(), offset // 2, None))
        calls = [span for span, _ in _calls(code.co_filename) if span[2:] == (end_line, end_column)]
    else:  # before Python 3.11 only the line is known
        calls = [span for span, name in _calls(code.co_filename) if span[0] <= line <= span[2] and name == class_name]
    return calls[0] if len(calls) == 1 else None


@functools.lru_cache(maxsize=None)
def _calls(filename: str) -> list[tuple[Span, str]]:
    try:
        tree = ast.parse(overlay.source_of(filename))
    except (OSError, SyntaxError):
        return []
    return [
        (
            (node.lineno, node.col_offset, node.end_lineno or 0, node.end_col_offset or 0),
            getattr(node.func, "attr", None) or getattr(node.func, "id", ""),
        )
        for node in ast.walk(tree)
        if isinstance(node, ast.Call)
    ]
