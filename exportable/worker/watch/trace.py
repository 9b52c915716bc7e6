"""Watches the TorchScript exporter trace the model. That shows which results the graph holds as constants."""

from __future__ import annotations

import builtins
import contextlib
import io
import sys
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import torch

from ..model import scripted, trees
from ..model.call import ExportCall
from ..protocol.verdicts import Line
from ..system.frames import user_lines
from ..system.isolation import patched
from .instrument import PROBE, Instrumenter
from .tape import Node

CONSTANT_MAKERS = ("tensor", "new_tensor", "Tensor", "FloatTensor", "DoubleTensor", "LongTensor", "IntTensor")
"""The tracer keeps what these make as a constant, although it is a tensor."""


class _Traced(BaseException):
    """Ends an export once the model has been traced."""


@dataclass
class Trace:
    statement_of: dict[Line, int]
    tensors: set[int] = field(default_factory=set)
    """The sites that held a tensor."""
    sites: set[tuple[int, Line | None]] = field(default_factory=set)
    """Each site that ran, with its caller: a shared function may see a size from one and a constant from another."""
    constants: set[tuple[int, Line | None]] = field(default_factory=set)
    statements: set[tuple[Line, Line | None]] = field(default_factory=set)

    def ran(self, stack: list[Line]) -> bool:
        (path, line), caller = stack[0], _caller(stack)
        return ((path, self.statement_of.get((path, line), line)), caller) in self.statements

    def froze(self, node: Node) -> bool:
        """Whether the graph holds the example's result for a node of an eager run."""
        stack = node.position.stack
        if node.site is not None and node.site >= 0:
            return (node.site, _caller(stack)) in (self.sites if node.decides else self.constants)
        tested = [arg for arg in node.args if type(arg) is Node and arg.site is not None and arg.site >= 0]
        operands_ran = all((arg.site, _caller(arg.position.stack)) in self.sites for arg in tested)
        return node.decides and operands_ran and self.ran(stack)


def _caller(stack: list[Line]) -> Line | None:
    return stack[1] if len(stack) > 1 else None


def watch_trace(call: ExportCall, instrumenter: Instrumenter) -> Trace:
    """Watches the model's Python while the exporter traces it. Empty where no tracer runs the model's Python."""
    trace = Trace(instrumenter.statement_of)
    if call.dynamo or scripted.plain_version(call.model) is not call.model:
        return trace
    if not isinstance(call.model, torch.nn.Module) or isinstance(call.model, torch.jit.ScriptModule):
        return trace

    def see(number: int, value: Any) -> Any:
        if not scripted.depth:
            site, caller = instrumenter.sites[number], _calling_line(sys._getframe(2))
            holds_tensor = isinstance(value, (torch.Tensor, list, tuple)) and trees.tensors(value)
            trace.tensors.add(number) if holds_tensor else trace.constants.add((number, caller))
            trace.sites.add((number, caller))
            trace.statements.add(((site.path, site.statement), caller))
        return value

    def stop(*_: Any) -> None:
        raise _Traced

    hook = call.model.register_forward_hook(stop)
    # What was traced before an error still counts.
    with patched(builtins, PROBE, lambda _: see), contextlib.suppress(_Traced, Exception):
        call.export(call.model, call.fresh_args(), io.BytesIO(), **call.options)
    hook.remove()
    return trace


def _calling_line(frame: FrameType | None) -> Line | None:
    while frame and frame.f_code is not watch_trace.__code__:
        for line in user_lines([(frame.f_code.co_filename, frame.f_lineno)]):
            return line
        frame = frame.f_back
    return None
