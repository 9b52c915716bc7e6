"""Tells when the dynamo exporter falls back on its strict capture, in which `is_in_onnx_export()` is false."""

from __future__ import annotations

import contextlib
import importlib
import re
from typing import Any, Iterator, NamedTuple

from ..protocol.verdicts import Line
from ..system.frames import causes, describe, stack_in_text, traceback_stack
from ..system.isolation import patched

NEEDS_VALUE = r"DataDependent|[Dd]ata.dependent|unbacked"
"""In the message of a capture that stops where Python needs a tensor's value."""
NEEDS_ARRAY = r"numpy\(\) is not supported for tensor subclasses"
"""In the message of the usual capture where it stops at NumPy code, which the strict one follows."""


class Capture(NamedTuple):
    """One of the exporter's tries to capture the model."""

    is_strict: bool
    error: BaseException | None


@contextlib.contextmanager
def recorded_captures(captures: list[Capture]) -> Iterator[None]:
    """Appends each try. The hook is private: where it has changed, none is seen."""

    def recording(attempt: Any) -> Any:
        def attempt_and_record(strategy: Any, *args: Any, **kwargs: Any) -> Any:
            result = attempt(strategy, *args, **kwargs)
            has_failed = getattr(result, "exported_program", None) is None
            is_strict = type(strategy).__name__ == "TorchExportStrictStrategy"
            captures.append(Capture(is_strict, getattr(result, "exception", None) if has_failed else None))
            return result

        return attempt_and_record

    try:
        strategies = importlib.import_module("torch.onnx._internal.exporter._capture_strategies")
    except ImportError:
        strategies = None
    with patched(getattr(strategies, "CaptureStrategy", None), "__call__", recording):
        yield


def strict_got_further(captures: list[Capture]) -> bool:
    """Whether the strict capture gave the graph, or passed the line at which the usual one had stopped."""
    strict = next((capture for capture in captures if capture.is_strict), None)
    if strict is None or strict.error is None:
        return strict is not None
    usual = captures[0].error
    if usual is None or not re.search(NEEDS_ARRAY, describe(usual)):
        return False  # The two may differ only because a fix acts in the usual capture, and fails there.
    return re.search(NEEDS_VALUE, describe(strict.error)) is not None and _line(usual) != _line(strict.error)


def _line(error: BaseException) -> Line | None:
    """The line of the user's code at which a capture stopped. The strict one names it only in its message."""
    stacks = (stack for each in causes(error) for stack in (stack_in_text(str(each)), traceback_stack(each)))
    return next((stack[0] for stack in stacks if stack), None)
