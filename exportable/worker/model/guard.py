"""Turns on the test that rewritten code uses to act during export only, with no export under way."""

from __future__ import annotations

import contextlib
import sys
from typing import Any, Iterator

import torch

from ..system.isolation import patched


class Guard:
    def __init__(self) -> None:
        self.on = False
        self.consulted = False

    @contextlib.contextmanager
    def installed(self) -> Iterator[Guard]:
        def wrap(plain: Any) -> Any:
            def is_in_onnx_export() -> bool:
                # Other callers, in torch or in the model, may count on a tracer being there.
                if "_exporting" not in sys._getframe(1).f_code.co_name:
                    return bool(plain())
                self.consulted = True
                return self.on or bool(plain())

            return is_in_onnx_export

        with patched(torch.onnx, "is_in_onnx_export", wrap):
            yield self
