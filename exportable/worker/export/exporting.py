"""Repeats the script's export call, and keeps every symptom with the user's lines behind it."""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import re
import sys
import traceback
import warnings
from dataclasses import dataclass, field
from typing import Any, Iterator

import torch
from torch.jit import TracerWarning  # type: ignore[attr-defined]

from ..model.builders import layer_places
from ..model.call import ExportCall, seed_everything
from ..model.state import Snapshot
from ..protocol.verdicts import Place, Stack
from ..system.frames import causes, current_stack, describe, distinct, stack_in_text, user_path
from ..system.isolation import Crashed, OutOfTime, cpu_limit, isolated, patched
from . import size_guards
from .fallback import NEEDS_VALUE, Capture, recorded_captures, strict_got_further
from .library_frames import library_frame
from .open_questions import Question, open_question

TIMED_OUT = "the export took too long"
_ALSO_NEEDS_VALUE = "Python needs a tensor's value here too"
_NOT_FOR_THE_GRAPH = ("report", "verify", "profile", "dump_exported_program", "export_params")
"""Options that write files of their own, or leave out the weights that a run of the graph needs."""
_CAUSES = (
    (NEEDS_VALUE, "Python needs a tensor's value here, which the exporter does not have"),
    (r"UnsupportedOperator|No ONNX function|DispatchError", "the exporter has no translation for this operation"),
    (r"Python operator", "this calls code that the exporter cannot see into"),
    (r"[Cc]omplex", "this makes complex numbers, which the exporter cannot store"),
    (r"not constant|not accessible|unknown|dynamic", "the exporter needs a constant or a known shape here"),
)


@dataclass
class Attempt:
    error: str = ""
    places: tuple[Place, ...] = ()
    """Where the error leads."""
    frozen: list[tuple[str, Stack]] = field(default_factory=list)
    """The tracer's warnings."""
    guards: list[size_guards.SizeGuard] = field(default_factory=list)
    captured_strictly: bool = False
    """The dynamo exporter's usual capture failed, and the strict one that it falls back on got further."""
    question: Question | None = None

    @property
    def needs_a_value(self) -> bool:
        return re.search(NEEDS_VALUE, self.error) is not None


@dataclass
class Symptoms:
    """What a capture or an export shows on its way, whether or not it fails."""

    frozen: list[tuple[str, Stack]] = field(default_factory=list)
    assumptions: list[size_guards.Assumption] = field(default_factory=list)
    captures: list[Capture] = field(default_factory=list)

    @contextlib.contextmanager
    def recorded(self, dynamo: bool) -> Iterator[None]:
        show = warnings.showwarning

        def note(message: Any, category: Any, *args: Any, **kwargs: Any) -> None:
            if category is not TracerWarning:
                show(message, category, *args, **kwargs)
            elif (entry := (str(message), current_stack()))[1] and entry not in self.frozen:
                self.frozen.append(entry)

        with warnings.catch_warnings(), _dynamo_hooks(self.assumptions) if dynamo else _quiet_tracer():
            warnings.simplefilter("always", TracerWarning)
            warnings.showwarning = note
            with recorded_captures(self.captures) if dynamo else contextlib.nullcontext():
                yield

    def attempt(self, call: ExportCall, error: BaseException | None) -> Attempt:
        attempt = Attempt(frozen=self.frozen, guards=size_guards.resolved(call, self.assumptions))
        attempt.captured_strictly = strict_got_further(self.captures)
        if isinstance(error, OutOfTime):
            attempt.error = TIMED_OUT
        elif error is not None:
            attempt.error, attempt.places = _explain(error, call.model)
            attempt.places = size_guards.refused(error, attempt.guards) or attempt.places
            attempt.question = open_question(error)
        return attempt


def attempt_export(call: ExportCall, path: str, options: dict[str, Any], seconds: float | None = None) -> Attempt:
    """Writes the graph to `path`. The first export with the call's own options is the script's, if that is waiting."""
    if call.scripts_export is not None and options is call.options:
        export, call.scripts_export = call.scripts_export, None
        attempt: Attempt = export(path, seconds)
        return attempt
    try:
        attempt = isolated(lambda: _export(call, path, options, seconds))
    except Crashed as crash:
        return Attempt(f"the exporter crashed the interpreter ({crash})")
    return with_later_faults(call, attempt, seconds) if options is call.options else attempt


def with_later_faults(call: ExportCall, attempt: Attempt, seconds: float | None) -> Attempt:
    """A capture stops at the first value that Python needs. Given real values, it goes on and shows the others."""
    if call.dynamo and attempt.needs_a_value:
        with contextlib.suppress(Crashed):
            attempt.places = distinct([*attempt.places, *isolated(lambda: _draft_faults(call, seconds))])
    return attempt


def keeping_lines(options: dict[str, Any], dynamo: bool) -> dict[str, Any]:
    """The TorchScript exporter writes each node's source lines into the graph only if it is verbose."""
    return options if dynamo else {**options, "verbose": True}


def _export(call: ExportCall, path: str, options: dict[str, Any], seconds: float | None) -> Attempt:
    symptoms, snapshot, failure = Symptoms(), Snapshot(call.model), None
    dynamo = call.dynamo if call.is_program else options.get("dynamo", call.dynamo)
    options = {name: value for name, value in options.items() if name not in _NOT_FOR_THE_GRAPH}
    try:
        with symptoms.recorded(dynamo), cpu_limit(seconds):
            seed_everything(0)
            call.export(call.model, call.fresh_args(), path, **keeping_lines(options, dynamo))
    except (Exception, OutOfTime) as error:
        failure = error
    attempt = symptoms.attempt(call, failure)
    snapshot.restore()
    return attempt


class _Captured(BaseException):
    """Ends an export once its capture is over, past the exporter's own handlers."""


def _draft_faults(call: ExportCall, seconds: float | None) -> list[Place]:
    """Captures as `torch.export.draft_export` does. The hooks are private: where they have changed, none is found."""
    places, snapshot = [], Snapshot(call.model)

    def noting(log: Any) -> Any:
        return lambda *args, **kwargs: places.append(Place.at(current_stack(), _ALSO_NEEDS_VALUE))

    def ending(capture: Any) -> Any:
        def capture_and_end(*args: Any, **kwargs: Any) -> None:
            try:
                capture(*args, **kwargs)
            except Exception as error:
                message, where = _explain(error, call.model)
                if not re.search(NEEDS_VALUE, message):
                    places.extend(
                        Place.at(one.stack, f"the export would stop here next: {message}") for one in where[:1]
                    )
            raise _Captured

        return capture_and_end

    with contextlib.suppress(_Captured, Exception, OutOfTime), contextlib.ExitStack() as hooks:
        shapes = importlib.import_module("torch.fx.experimental.symbolic_shapes")
        config = importlib.import_module("torch._functorch.config")
        hooks.enter_context(config.patch(fake_tensor_propagate_real_tensors=True))
        hooks.enter_context(patched(shapes.ShapeEnv, "_log_real_tensor_propagation", noting))
        hooks.enter_context(patched(importlib.import_module("torch.export._trace"), "_export", ending))
        with cpu_limit(seconds):
            call.export(call.model, call.fresh_args(), os.devnull, **call.options)
    snapshot.restore()
    return places


@contextlib.contextmanager
def _quiet_tracer() -> Iterator[None]:
    with patched(torch._C, "_jit_onnx_log", lambda _: lambda *args: None):
        yield


@contextlib.contextmanager
def _dynamo_hooks(assumptions: list[size_guards.Assumption]) -> Iterator[None]:
    def keep_helpers(plain: Any) -> Any:
        def keep(tracer: Any, stack: Any) -> Any:
            frames = [frame for frame in stack if user_path(frame.filename) or frame.name == "forward"]
            return traceback.StackSummary.from_list(frames)

        return keep

    whole_stacks = patched(torch.fx.proxy.TracerBase, "_filter_traceback_frames", keep_helpers)
    # torch lists all operators anew for each namespace, though none is added while it exports.
    one_listing = patched(sys.modules.get("torch._export.utils"), "_materialize_cpp_cia_ops", functools.lru_cache(None))
    with whole_stacks, one_listing, size_guards.recorded(assumptions):
        yield


def _explain(error: BaseException, model: Any) -> tuple[str, tuple[Place, ...]]:
    chain = causes(error)
    # The dynamo exporter wraps the true error in advice on reporting bugs.
    telling = next((one for one in chain if not re.search(r"This is step \d|Next steps", str(one))), chain[-1])
    message = describe(chain[-1] if re.match(r"Error when |An error occurred when", str(telling)) else telling)
    cause = next((cause for pattern, cause in _CAUSES if re.search(pattern, message)), "the export stops here")
    for one in reversed(chain):
        node = _failing_node(one)
        raised_in = "".join(traceback.format_tb(one.__traceback__))
        for trace in (raised_in, _trace_of(node), str(one)):
            if stack_in_text(trace):
                cause += f", inside {frame}" if (frame := library_frame(trace)) else ""
                places = [*_wrong_rank(one, node), Place.at(stack_in_text(trace), cause), *layer_places(model, trace)]
                return message, distinct(places + (_operand_places(node) if "unknown" in message else []))
    return message, distinct([Place.at(_suspect_node(error), cause)])


def _locals(error: BaseException) -> Iterator[Any]:
    for frame, _ in reversed(list(traceback.walk_tb(error.__traceback__))):
        if not frame.f_globals.get("__name__", "").startswith(__name__.partition(".")[0]):
            yield from (frame.f_locals.get(name) for name in ("node", "n", "graph"))


def _failing_node(error: BaseException) -> Any:
    """The node that the exporter was translating, or None."""
    return next((value for value in _locals(error) if type(value).__name__ == "Node" and _trace_of(value)), None)


def _trace_of(node: Any) -> str:
    if isinstance(node, torch._C.Node):
        return str(node.sourceRange())
    if isinstance(node, torch.fx.Node):
        return str(node.meta.get("stack_trace") or "")
    return str(getattr(node, "metadata_props", {}).get("pkg.torch.onnx.stack_trace", ""))


def _operand_places(node: Any) -> list[Place]:
    """A shape that the exporter misses here was lost where an operand was made."""
    values = list(node.inputs()) if isinstance(node, torch._C.Node) else []
    makers = [value.node() for value in values if isinstance(value.type(), torch._C.TensorType)]
    cause = "an operand of that operation is made here"
    return [Place.at(stack_in_text(_trace_of(maker)), cause) for maker in makers if maker.kind() != "prim::Param"][:2]


def _wrong_rank(error: BaseException, node: Any) -> list[Place]:
    """The first value on the way to the failing node whose translation has another rank than the tracer saw."""
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    translations = next((frame.f_locals["env"] for frame in frames if "values_in_env" in frame.f_locals), None)
    if not isinstance(node, torch._C.Node) or not isinstance(translations, dict):
        return []
    sources, pending = set(), list(node.inputs())
    while pending:
        value = pending.pop()
        if value.unique() not in sources:
            sources.add(value.unique())
            pending += value.node().inputs()
    for traced, translated in translations.items():
        ours, theirs = _rank(traced), _rank(translated)
        if traced.unique() in sources and ours and theirs and ours != theirs:
            cause = f"this result has {ours} dimensions, and the exporter gives its translation {theirs}"
            return [Place.at(stack_in_text(_trace_of(traced.node())), cause)]
    return []


def _rank(value: Any) -> int | None:
    is_tensor = isinstance(value, torch._C.Value) and isinstance(value.type(), torch._C.TensorType)
    return value.type().dim() if is_tensor else None


def _suspect_node(error: BaseException) -> Stack:
    """An error from one of the tracer's C++ passes names no node, so look for the kind that it speaks of."""
    message = str(error)
    graph = next((value for value in _locals(error) if isinstance(value, torch._C.Graph)), None)
    for node in _script_nodes(graph) if graph is not None else ():
        types = [value.type() for value in node.outputs()]
        is_complex = any(isinstance(t, torch._C.TensorType) and "Complex" in (t.scalarType() or "") for t in types)
        named = node.kind() != "prim::Constant" and re.search(rf"\b{node.kind()}\b", message)
        foreign = node.kind() == "prim::PythonOp" and "ython" in message
        if named or foreign or (is_complex and "omplex" in message):
            stack = stack_in_text(node.sourceRange())
            if stack:
                return stack
    return []


def _script_nodes(block: Any) -> Iterator[Any]:
    for node in block.nodes():
        yield node
        for inner in node.blocks():
            yield from _script_nodes(inner)
