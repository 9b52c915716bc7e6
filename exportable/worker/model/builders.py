"""Remembers which call in the user's source built each module."""

from __future__ import annotations

import ast
import dis
import functools
import itertools
import os
import re
import sys
import weakref
from types import CodeType, FrameType
from typing import Any, ContextManager

import torch

from ..protocol.verdicts import Place, Span
from ..system import overlay
from ..system.frames import is_installed, is_workers, user_path
from ..system.isolation import patched
from .scripted import plain_version

BUILT_HERE = "layer is built here"
_FRAME = re.compile(r'(\w+\.py)(?:\(|", line )(\d+)')
_MOST_BUILDERS = 3  # more say nothing about which one it was

_built: dict[int, tuple[weakref.ref[torch.nn.Module], CodeType, int, int]] = {}


def remember_builders() -> None:
    torch.nn.Module.__init__ = _remembering(torch.nn.Module.__init__)  # type: ignore[method-assign]


def _remembering(plain: Any, is_watched: bool = False) -> Any:
    """In a watched call, one frame of the worker's may stand between the user's line and the constructor."""

    @functools.wraps(plain)
    def remembering(self: torch.nn.Module, *args: Any, **kwargs: Any) -> None:
        plain(self, *args, **kwargs)
        frame: FrameType | None = sys._getframe(1)
        while frame and frame.f_code.co_name == "__init__" and _first_argument(frame) is self:
            frame = frame.f_back
        if frame and is_watched and is_workers(frame.f_code.co_filename):
            frame = frame.f_back
        if frame and user_path(frame.f_code.co_filename):
            _built[id(self)] = (weakref.ref(self), frame.f_code, frame.f_lasti, frame.f_lineno)

    return remembering


def paused() -> ContextManager[None]:
    """The exporters must meet torch's own constructor."""
    return patched(torch.nn.Module, "__init__", lambda current: getattr(current, "__wrapped__", current))


def resumed() -> ContextManager[None]:
    """Undoes `paused` for an eager call, since a `forward` may build a layer each time that it runs."""
    return patched(torch.nn.Module, "__init__", functools.partial(_remembering, is_watched=True))


def _first_argument(frame: FrameType) -> Any:
    return frame.f_locals.get(frame.f_code.co_varnames[0]) if frame.f_code.co_argcount else None


def builder_of(module: torch.nn.Module) -> tuple[str, Span] | None:
    reference, code, offset, line = _built.get(id(module), (None, None, 0, 0))
    if reference is None or code is None or reference() is not module:
        return None
    span = _span(code, offset, line, type(module).__name__)
    if span is None:
        return None
    path, first = overlay.moved((user_path(code.co_filename) or "", span[0]))
    return path, (first, span[1], first + span[2] - span[0], span[3])


def layer_places(model: Any, trace: str) -> list[Place]:
    """Where a library's layer was built whose `forward` is in a stack trace. That is where it can be replaced."""
    model = plain_version(model)
    frames = {(name, int(line)) for name, line in _FRAME.findall(trace)}
    if not frames or not isinstance(model, torch.nn.Module):
        return []
    found = {}
    for module in model.modules():
        code = getattr(type(module).forward, "__code__", None)
        builder = builder_of(module)
        is_leaf = next(module.children(), None) is None
        if builder and code and is_leaf and (is_installed(code.co_filename) or not user_path(code.co_filename)):
            name = os.path.basename(code.co_filename)
            if any((name, line) in frames for _, line in dis.findlinestarts(code)):
                found[builder[0], builder[1][0]] = f"the {type(module).__name__} {BUILT_HERE}"
    return [Place.at([line], cause) for line, cause in found.items()] if len(found) <= _MOST_BUILDERS else []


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
        tree = ast.parse(overlay.loaded_source(filename))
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
