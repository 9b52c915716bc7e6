"""Starts the user's code: a script as Python would start it, or a model named on the command line."""

from __future__ import annotations

import builtins
import contextlib
import gc
import importlib
import io
import os
import runpy
import sys
import threading
import types
from typing import Any

import torch

from ..system import overlay


def run_script(words: list[str]) -> None:
    if words[0] == "-m":
        sys.argv = words[1:]
        sys.path.insert(0, os.getcwd())
        runpy.run_module(words[1], run_name="__main__", alter_sys=True)
        return
    path = os.path.abspath(words[0])
    sys.argv = list(words)
    sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    main = types.ModuleType("__main__")
    vars(main).update(__file__=path, __builtins__=builtins)
    sys.modules["_exportable_worker.main"], sys.modules["__main__"] = sys.modules["__main__"], main
    exec(overlay.compiled(path), vars(main))


def end_children(wait: bool) -> None:
    """What the interpreter does for threads and `multiprocessing` before it exits. Without `wait`, it does not."""
    multiprocessing: Any = sys.modules.get("multiprocessing.util")
    if wait:
        threading._shutdown()  # type: ignore[attr-defined]
    if wait and multiprocessing:
        multiprocessing._exit_function()
    elif multiprocessing:
        for child in multiprocessing.process.active_children():
            child.kill()


def flush_files() -> None:
    """The interpreter would close the files that the script has left open."""
    for thing in gc.get_objects():
        if type(thing) in (io.BufferedWriter, io.BufferedRandom):
            with contextlib.suppress(OSError, ValueError):
                thing.flush()


def evaluate(module: str, expression: str, directory: str) -> Any:
    """Evaluates an expression in a module that is named as an import or a file, from `directory`."""
    sys.path.insert(0, directory)
    if module.endswith(".py"):
        sys.path.insert(0, os.path.dirname(os.path.join(directory, module)))
        module = os.path.basename(module)[: -len(".py")]
    return eval(expression, {"torch": torch, **vars(importlib.import_module(module))})
