"""Finds the source files whose code a model runs."""

from __future__ import annotations

import contextlib
import functools
import sys
from types import FrameType, FunctionType, MethodType
from typing import Any, Iterator

from ..system.frames import user_path


class FileFinder:
    """Tracing every call makes a run several times slower, so a run is traced only from where it meets something new.

    That is a site in a watched file, or a function or class that a site has not had before. The way into another
    file leads through one of those.
    """

    def __init__(self) -> None:
        self._filenames: set[str] = set()
        self._met: set[object] = set()
        self._is_looking = False

    @contextlib.contextmanager
    def looking(self) -> Iterator[None]:
        """Around one run of the model."""
        previous, self._is_looking = sys.gettrace(), True
        sys.settrace(None if self._met else self._note_call)
        try:
            yield
        finally:
            self._is_looking = False
            sys.settrace(previous)

    def paths(self) -> set[str]:
        return {path for path in map(user_path, self._filenames) if path}

    def meet(self, thing: object) -> None:
        if self._is_looking and thing not in self._met:
            self._met.add(thing)
            sys.settrace(self._note_call)

    def meet_object(self, site: int, value: Any) -> None:
        """For a value that may be called next, or whose methods may."""
        while type(value) in (MethodType, functools.partial):
            value = value.__func__ if type(value) is MethodType else value.func
        if type(value) is FunctionType:
            # A decorator's wrappers share their code, so the name tells them apart.
            self.meet((site, value.__module__, value.__qualname__))
        else:
            self.meet((site, value if issubclass(type(value), type) else type(value)))

    def _note_call(self, frame: FrameType, event: str, argument: Any) -> None:
        code = frame.f_code
        if code.co_name != "<module>":
            self._filenames.add(code.co_filename)
