"""Stands in for `torch.onnx.export` while the user's script runs."""

from __future__ import annotations

import functools
import inspect
import os
import shutil
import sys
import time
from typing import Any, Callable

import torch

from ..export.keep import keep_graph
from ..model.call import ExportCall
from ..protocol import Stack
from ..system import frames
from .events import Event
from .journal import stamp
from .steps import Steps


class Interceptor:
    def __init__(self, handle: Callable[[ExportCall, str], tuple[int, str]], steps: Steps) -> None:
        """`handle` judges a call to write a file. It gives the call's number and a path, where a graph may be."""
        self._handle, self._steps = handle, steps
        self._busy = False
        self._public = torch.onnx.export
        self._captures: dict[int, tuple[Any, Callable[..., Any], dict[str, Any]]] = {}
        """What `torch.export.export` or `torch.jit.trace` gave or raised, the function and its arguments, by id."""

    def install(self) -> None:
        owner: Any
        for owner in (torch.onnx, getattr(torch.onnx, "utils", None)):
            if owner is not None and hasattr(owner, "export"):
                owner.export = self._standing_in(owner.export)
        for owner, name in (
            (getattr(torch, "export", None), "export"),
            (torch.jit, "trace"),
            (torch.jit, "trace_module"),
        ):
            if hasattr(owner, name):
                setattr(owner, name, self._remembering(getattr(owner, name)))

    def handle_failed_capture(self, error: BaseException) -> bool:
        """Where the script died in its own `torch.export.export`, judge that as the export."""
        if id(error) not in self._captures or "dynamo" not in inspect.signature(self._public).parameters:
            return False
        if self._captures[id(error)][1].__name__ != "export":
            return False
        stack = frames.traceback_stack(error)
        self._judge(self._public, {"model": error, "dynamo": True}, stack[-1:])
        return True

    def _remembering(self, capture: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(capture)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if self._busy:
                return capture(*args, **kwargs)
            given = _by_name(capture, args, kwargs)
            try:
                with self._steps.resting():
                    result = capture(*args, **kwargs)
            except Exception as error:
                self._captures[id(error)] = (error, capture, given)
                raise
            self._captures[id(result)] = (result, capture, given)
            return result

        return wrapper

    def _standing_in(self, export: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(export)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if self._busy:
                return export(*args, **kwargs)
            given = _by_name(export, args, kwargs)
            file = given.pop("f", None)
            is_path = isinstance(file, (str, os.PathLike))
            destination = os.path.realpath(file) if is_path else ""
            if os.path.exists(destination) and not os.path.isfile(destination):  # such as /dev/null
                destination = ""
            call, number, path = self._judge(export, given, frames.current_stack(), destination)
            is_there = os.path.exists(path)
            if destination and is_there:
                keep_graph(path, destination)
                # Clocks are coarse, and a change that follows at once must show in the time.
                os.utime(destination, (time.time() - 2,) * 2)
            elif is_there and file is not None and not is_path:
                with open(path, "rb") as graph:
                    shutil.copyfileobj(graph, file)
            self._steps.events.add(Event("exported", destination, stamp=stamp(destination), export=number))
            self._steps.follow()
            return _Program(path) if call.dynamo and is_there else None

        return wrapper

    def _judge(
        self, export: Callable[..., Any], given: dict[str, Any], stack: Stack, destination: str = ""
    ) -> tuple[ExportCall, int, str]:
        default = inspect.signature(export).parameters.get("dynamo")
        dynamo = given.get("dynamo", default is not None and default.default is True)
        if id(given["model"]) in self._captures:
            # What was captured is as frozen as the graph, so the module behind it is the reference.
            _, capture, captured = self._captures[id(given["model"])]
            export = _capturing_first(export, capture, captured)
            given["model"] = next(iter(captured.values()))
            if capture.__name__ == "export":
                dynamo = True
                given.update({name: captured.get(name) for name in ("args", "kwargs", "dynamic_shapes")})
        elif type(given["model"]).__name__ == "ExportedProgram":
            raise TypeError("an ExportedProgram can only be judged as torch.export.export gave it; pass the module")
        frames.outer_lines.update(stack)
        self._busy = True
        try:
            call = ExportCall(export, given, bool(dynamo), stack[0] if stack else None)
            with self._steps.resting():
                return (call, *self._handle(call, destination))
        finally:
            self._busy = False
            frames.outer_lines.clear()


def _by_name(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    signature = inspect.signature(function)
    given = dict(signature.bind(*args, **kwargs).arguments)
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            given.update(given.pop(name, {}))
    return given


def _capturing_first(export: Callable[..., Any], capture: Callable[..., Any], captured: dict[str, Any]) -> Any:
    def both(model: Any, args: Any, file: Any, **options: Any) -> Any:
        return export(capture(**captured), args, file, **options)

    return both


class _Program:
    """The `ONNXProgram` that the script expects. The export ran in a fork, so it is read back if it is used."""

    def __init__(self, path: str) -> None:
        self._path = path

    @functools.cached_property
    def _program(self) -> Any:
        import onnxscript

        return sys.modules["torch.onnx"].ONNXProgram(onnxscript.ir.load(self._path), None)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._program, name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._program(*args, **kwargs)
