"""Does once, in the process that every job is forked from, what each job would otherwise pay for."""

from __future__ import annotations

import contextlib
import functools
import gc
import importlib
import inspect
import os
import re
import sys
import warnings
from typing import Iterator

from ..protocol.jobs import Model, Setup

_TRANSLATIONS = "onnxscript.function_libs.torch_lib.ops"
DYNAMO_EXPORTER = ("torch._dynamo", "torch.export._trace", "torch.onnx._internal.exporter._compat", _TRANSLATIONS)
_ASKS_FOR_DYNAMO = re.compile(r"dynamo\s*=\s*True|dynamic_shapes\s*=|torch\.export\.export\(")


@contextlib.contextmanager
def kept_for_good() -> Iterator[None]:
    """In the block, objects are made that the collector will never visit.

    Imports make no garbage worth looking for, and a later collection in a fork would copy their pages.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def preload(modules: list[str]) -> None:
    """Each is optional: a job imports whatever it finds missing."""
    with kept_for_good(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name in modules:
            if name not in sys.modules:
                with contextlib.suppress(Exception):
                    importlib.import_module(name)
        if _TRANSLATIONS in sys.modules:
            _keep_tables()


@functools.lru_cache(None)
def _keep_tables() -> None:
    """Each dynamo export parses the source of every translation again, which is half the time of a small one."""
    with contextlib.suppress(Exception):  # these are private, and only save time
        traced = importlib.import_module("onnxscript._internal.values").TracedOnnxFunction
        traced.function_ir = property(functools.lru_cache(None)(traced.function_ir.fget))
        schemas = importlib.import_module("torch.onnx._internal.exporter._schemas")
        schemas.op_signature_from_function = functools.lru_cache(None)(schemas.op_signature_from_function)  # type: ignore[attr-defined]
        importlib.import_module("torch.onnx._internal.exporter._registration").ONNXRegistry.from_torchlib()
        importlib.import_module("torch._export.utils")._collect_all_valid_cia_ops()


def expects_dynamo(setup: Setup) -> bool:
    """A guess from the command and the script's text. A wrong one costs only time."""
    import torch

    choice = inspect.signature(torch.onnx.export).parameters.get("dynamo")
    is_default = choice is not None and choice.default is True
    if isinstance(setup.program, Model):
        return setup.program.exporter == "dynamo" or (is_default and not setup.program.exporter)
    script, *arguments = setup.program.words
    text = ""
    with contextlib.suppress(OSError), open(os.path.join(setup.directory, script), "rb") as file:
        text = file.read().decode(errors="replace")
    if _ASKS_FOR_DYNAMO.search(text) or any(re.fullmatch(r"(--|.*=)?dynamo", word) for word in arguments):
        return True
    return is_default and "onnx.export(" in text and "dynamo" not in text
