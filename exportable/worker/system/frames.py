"""Finds the user's lines in stacks, tracebacks and messages."""

from __future__ import annotations

import functools
import os
import re
import sys
import sysconfig
import traceback
from typing import Iterable

from ..protocol.verdicts import Line, Place, Stack
from .paths import in_users_terms, real_path

_MACHINERY = ("torch", "numpy", "onnx", "onnx_ir", "onnxscript", "onnxruntime", "sympy", "typing_extensions.py")
_WORKER = os.path.dirname(os.path.dirname(os.path.realpath(__file__))) + os.sep
_STANDARD = os.path.realpath(sysconfig.get_path("stdlib")) + os.sep
_PYTHON_STYLE = re.compile(r'File "([^"]+)", line (\d+)')
_TRACER_STYLE = re.compile(r"^\s*(.+?\.py)\((\d+)\): ", re.MULTILINE)
_GRAPH_STYLE = re.compile(r"# (\S.*?\.py):(\d+):\d+")

unwritten: set[str] = set()
"""The files that a fix adds."""
outer_lines: set[Line] = set()
"""The script's lines that lead to the export call. They are in every stack and explain nothing."""


@functools.lru_cache(maxsize=None)
def user_path(filename: str) -> str | None:
    """The resolved path, unless the file is part of Python, torch, an exporter or this worker."""
    if not filename.endswith(".py") or filename.startswith("<"):
        return None
    path = real_path(filename)
    if not (os.path.exists(path) or path in unwritten):
        if not os.path.exists(filename):
            return None
        path = os.path.realpath(filename)  # the script has written it, in the scratch copy
    if path.startswith(_WORKER) or (path.startswith(_STANDARD) and not is_installed(path)):
        return None
    torch_folder = (
        os.path.dirname(os.path.realpath(getattr(sys.modules.get("torch"), "__file__", _WORKER + "-"))) + os.sep
    )
    package = re.split(r"(?:site|dist)-packages[\\/]", path)[-1].split(os.sep)[0]
    return None if package in _MACHINERY or path.startswith(torch_folder) else path


@functools.lru_cache(maxsize=None)
def is_workers(filename: str) -> bool:
    return os.path.realpath(filename).startswith(_WORKER)


def is_installed(path: str) -> bool:
    return "site-packages" in path or "dist-packages" in path


def own_files() -> list[str]:
    """The files of the modules that have been imported and are not installed."""
    files = [getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())]
    return [path for file in files if isinstance(file, str) and not is_installed(file) and (path := user_path(file))]


def respelled(filename: str) -> str:
    """Another name for the same file. Swapped code has it, so that its lines are not taken for `outer_lines`."""
    return os.path.join(os.path.dirname(filename), os.curdir, os.path.basename(filename))


def _is_outer(filename: str, line: Line) -> bool:
    return line in outer_lines and os.path.basename(os.path.dirname(filename)) != os.curdir


def user_lines(lines: Iterable[tuple[str, int | None]]) -> Stack:
    found = ((filename, user_path(filename), line) for filename, line in lines)
    return [(path, line) for filename, path, line in found if path and line and not _is_outer(filename, (path, line))]


def current_stack() -> Stack:
    return user_lines((frame.f_code.co_filename, line) for frame, line in traceback.walk_stack(sys._getframe()))


def own_stack() -> Stack:
    """The current stack, without the lines in installed packages."""
    return [line for line in current_stack() if not is_installed(line[0])]


def traceback_stack(error: BaseException) -> Stack:
    return user_lines((frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__))[::-1]


def stack_in_text(text: str) -> Stack:
    """The stack that a node's source range, a node's metadata or an error message spells out."""
    for pattern, order in ((_TRACER_STYLE, 1), (_PYTHON_STYLE, -1), (_GRAPH_STYLE, 1)):
        stack = user_lines((name, int(line)) for name, line in pattern.findall(text))
        if stack:
            # TorchScript marks its own listings, and puts the innermost frame first in those of the compiler.
            return stack if "<--- HERE" in text and "most recent call last" not in text else stack[::order]
    return []


def distinct(places: Iterable[Place]) -> tuple[Place, ...]:
    """The first place for each line, without those whose line is unknown."""
    places = [entry for place in places for entry in _with_own_line(place)]
    by_line = {place.stack[0]: place for place in reversed(places) if place.stack}
    return tuple(place for place in places if place.stack and by_line[place.stack[0]] is place)


def _with_own_line(place: Place) -> list[Place]:
    """A line in an installed package is followed by the user's own line that calls it."""
    own = next((at for at, (path, _) in enumerate(place.stack) if not is_installed(path)), 0)
    return [place, Place.at(place.stack[own:], "this calls into the installed package")] if own else [place]


def causes(error: BaseException) -> list[BaseException]:
    """The error and those behind it, the root cause last."""
    chain = [error]
    while True:
        behind = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
        if behind is None or behind in chain:
            return chain
        chain.append(behind)
        error = behind


def one_line(text: str, limit: int = 240) -> str:
    text = " ".join(re.sub(r"\x1b\[[\d;]*m", "", in_users_terms(text)).split())
    return text if len(text) <= limit else text[: limit - 3] + "..."


def describe(error: BaseException) -> str:
    """The type and the gist of the message."""
    text = str(error).strip()
    if "Traceback of TorchScript" in text:
        text = text.splitlines()[-1]
    text = re.split(r"\n\s*\n|\s*\[Caused by|\s*Please (?:feel free|report|open)", text)[0]
    return one_line(f"{type(error).__name__}: {text}" if text else type(error).__name__)
