"""Notices each call that a demo makes of a model's method, and keeps what an export of it would need."""

from __future__ import annotations

import collections
import contextlib
import functools
import inspect
import sys
import time
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, Callable, Iterator, NoReturn

import torch

from ...model import trees
from ...protocol.demos import Origin
from ...system.frames import is_installed, is_workers, user_path
from .calls import Arguments, arguments_of, method_running
from .expected import Expected
from .origins import Origins
from .spelling import Speller, Unspellable

_ENOUGH_CALLS = 16
_ENOUGH_SECONDS = 20  # of processor time, since the first call
_MOST_MODELS = 32  # of one class, since each is kept in memory
_MOST_SAMPLE_BYTES = 2**24
_BUILDING = ("__init__", "__setstate__")
_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_LOADING = ("load_state_dict", "_load_from_state_dict")
_PASS_CALLS_ON = (torch.nn.DataParallel, torch.nn.parallel.DistributedDataParallel)


@dataclass(eq=False)
class Target:
    """One method of one model."""

    model: torch.nn.Module
    function: Callable[..., Any]
    method: str
    caller: Target | None
    """The call inside which this was first called."""
    place: int
    """Which of the models that are called under this name, from 1."""
    calls: int = 0
    obstacle: str = ""
    """Why it cannot be exported."""
    arguments: Arguments | None = None
    samples: list[dict[str, torch.Tensor]] = field(default_factory=list)
    has_other_forms: bool = False
    """A later call had other constants, or other tensors."""
    origin: Origin | None = None
    expected: Expected | None = None
    result: Any = None
    token_steps: int = 0
    """How often it has called its own model's `forward` on token ids."""

    @property
    def name(self) -> str:
        return f"{type(self.model).__name__}.{self.method}"

    @property
    def label(self) -> str:
        """What `--call` takes."""
        return self.name if self.place == 1 else f"{self.name}#{self.place}"

    @property
    def is_decoding_loop(self) -> bool:
        return self.token_steps > 2

    def is_named(self, wanted: str) -> bool:
        return wanted in (self.label, type(self.model).__name__, self.method)


class Watch:
    def __init__(self, speller: Speller, wanted: str, stop: Callable[[str], NoReturn]) -> None:
        """`stop` ends the demo once it only repeats itself. It is told after what."""
        self._speller, self._wanted, self._stop = speller, wanted, stop
        self._origins = Origins(speller)
        self.targets: dict[tuple[int, str], Target] = {}
        self.has_trained = False
        self.has_called_torchscript = False
        self.was_displaced = False
        """The demo has put a trace function of its own in place of this one."""
        self.failed: Target | None = None
        """The latest outermost call, if it raised."""
        self._open: list[Target] = []
        self._is_building = False
        self._outer_calls: collections.Counter[str] = collections.Counter()
        self._models: collections.Counter[str] = collections.Counter()
        """How many models have been called under each name."""
        self._first_call = 0.0

    @contextlib.contextmanager
    def installed(self, on_error: Callable[[Exception], NoReturn]) -> Iterator[None]:
        """`on_error` gets an error of the watch's own, which the demo would otherwise take for its own, or catch."""

        def reporting(trace: Any) -> Any:
            def wrapper(frame: FrameType, event: str, argument: Any) -> Any:
                try:
                    following = trace(frame, event, argument)
                except Exception as error:
                    on_error(error)
                return following and (wrapper if following is trace else reporting(following))

            return wrapper

        tracer = reporting(self._trace)
        sys.settrace(tracer)
        try:
            yield
        finally:
            self.was_displaced = sys.gettrace() is not tracer
            sys.settrace(None)

    def _trace(self, frame: FrameType, event: str, _: Any) -> Any:
        code = frame.f_code
        name, owner = code.co_name, _owner_of(code.co_filename)
        if owner == "library" and name != "forward" and not _mentions_torch(code.co_filename):
            return None  # a look at each frame's variables would slow a plotting library down many times
        if code.co_flags & _RESUMABLE:  # each resumption would pass for a call
            return None
        if owner == "torch" and name == "backward" and not self._open:
            self._forget_training()
        elif owner != "torch" or name in ("forward", "_call_impl", *_BUILDING, *_LOADING):
            subject = frame.f_locals.get(code.co_varnames[0]) if code.co_argcount else None
            if issubclass(type(subject), torch.nn.Module):
                return self._enter_method(subject, frame)
            if owner == "project" and not self._open and not self._is_building:
                return self._origins.follow(frame)
        return None

    def _forget_training(self) -> None:
        """The calls so far were for training, and the weights are about to change."""
        self.has_trained = True
        self.targets.clear()
        self._models.clear()

    def _enter_method(self, model: Any, frame: FrameType) -> Any:
        name = frame.f_code.co_name
        if name in _BUILDING:
            self._origins.note_construction(model)
            return None if self._is_building else self._until_built(frame)
        if name in _LOADING:
            self._origins.note_loading(model)
            return None
        if name == "_call_impl":
            self.has_called_torchscript |= isinstance(model, torch.jit.ScriptModule)
            return None
        if self._is_building or (name.startswith("_") and name != "__call__") or not self._is_of_interest(model, name):
            return None
        function = method_running(model, frame)
        if function is None or (name != "forward" and hasattr(torch.nn.Module, name) and name != "__call__"):
            return None
        return self._enter_call(model, function, frame)

    def _until_built(self, frame: FrameType) -> Any:
        def trace(frame: FrameType, event: str, _: Any) -> Any:
            self._is_building = event != "return"
            return trace

        self._is_building, frame.f_trace_lines = True, False
        return trace

    def _is_of_interest(self, model: torch.nn.Module, method: str) -> bool:
        """The outermost calls are, and those just inside them, and any that the user has named."""
        kind = type(model).__name__
        if isinstance(model, _PASS_CALLS_ON) or torch._C._get_tracing_state() or torch.onnx.is_in_onnx_export():
            return False
        if self.has_trained and model.training and torch.is_grad_enabled():
            return False
        if self._wanted.partition("#")[0] in (kind, f"{kind}.{method}"):
            return True
        depth = sum(target.method == "forward" for target in self._open)
        if depth > 1 or (self._models[f"{kind}.{method}"] >= _MOST_MODELS and (id(model), method) not in self.targets):
            return False
        owner = _owner_of(getattr(sys.modules.get(type(model).__module__), "__file__", None) or "")
        if owner == "library" and not has_weights(model):  # a transform or a loss
            return False
        return owner != "torch" or (depth == 0 and (not self._open or next(model.children(), None) is not None))

    def _enter_call(self, model: torch.nn.Module, function: Callable[..., Any], frame: FrameType) -> Any:
        target = self._target(model, function, frame.f_code.co_name)
        try:
            arguments = arguments_of(function, frame.f_locals, self._speller)
            obstacle = "" if arguments.inputs else "it takes no tensor"
        except Unspellable as error:
            arguments, obstacle = None, str(error)
        is_first = target.arguments is None and not obstacle
        if arguments is None or obstacle:
            target.obstacle = obstacle if target.arguments is None else target.obstacle
        else:
            self._count(target, arguments)
            self._record(target, arguments)
        self._open.append(target)
        has_raised = False

        def trace(frame: FrameType, event: str, result: Any) -> Any:
            nonlocal has_raised
            if event == "exception":
                has_raised = True
            elif event == "return":
                self._open.pop()
                has_failed = has_raised and result is None
                if not self._open:
                    self.failed = target if has_failed else None
                if is_first:
                    _note_result(target, result, has_failed)
            return trace

        frame.f_trace_lines = False
        return trace

    def _target(self, model: torch.nn.Module, function: Callable[..., Any], method: str) -> Target:
        key = id(model), method
        if key not in self.targets:
            name = f"{type(model).__name__}.{method}"
            self._models[name] += 1
            caller = self._open[-1] if self._open else None
            self.targets[key] = Target(model, function, method, caller, self._models[name])
        return self.targets[key]

    def _count(self, target: Target, arguments: Arguments) -> None:
        """Stops a demo that goes on through a whole data set, a video, or a long text."""
        self._origins.note_call()
        self._first_call = self._first_call or time.process_time()
        if target.method == "forward" and not next(iter(arguments.inputs.values())).is_floating_point():
            for caller in self._open:
                if caller.model is target.model and caller.method != "forward":
                    caller.token_steps += 1
        is_outermost = all(one.obstacle or one.is_decoding_loop for one in self._open)
        if self._wanted:
            counts = target.is_named(self._wanted) and not any(one.is_named(self._wanted) for one in self._open)
        else:
            counts = is_outermost and has_weights(target.model)
        if counts and not self.has_trained:
            made = self._outer_calls[target.name]
            if made >= _ENOUGH_CALLS or (made > 1 and time.process_time() - self._first_call > _ENOUGH_SECONDS):
                self._stop(f"{max(target.calls, made)} calls of {target.name}")
            self._outer_calls[target.name] += 1

    def _record(self, target: Target, arguments: Arguments) -> None:
        target.calls += 1
        if target.arguments is None:
            target.arguments, target.obstacle = arguments, ""
            target.origin, target.expected = self._origins.origin_of(target.model), Expected.before_call(target.model)
        elif not arguments.is_like(target.arguments):
            target.has_other_forms = True
            return
        kept = [tensor for sample in target.samples for tensor in sample.values()]
        has_room = sum(tensor.numel() * tensor.element_size() for tensor in kept) < _MOST_SAMPLE_BYTES
        is_due = target.calls >= 2 ** len(target.samples) and len(target.samples) < 5  # calls 1, 2, 4, 8 and 16
        if has_room and is_due:
            target.samples.append({name: _copy(tensor) for name, tensor in arguments.inputs.items()})


def _note_result(target: Target, result: Any, has_failed: bool) -> None:
    tensors = trees.tensors(result)
    if has_failed:  # the demo may catch that, and call it in another way
        target.arguments, target.samples, target.calls, target.obstacle = None, [], 0, "it raised an error"
    elif not tensors:
        target.obstacle = "it returns no tensor"
    elif target.expected:
        target.result = trees.map_tensors(result, lambda tensor: torch.empty(0))
        target.expected.outputs = [_copy(tensor) for tensor in tensors]


def _copy(tensor: torch.Tensor) -> torch.Tensor:
    """One that can be saved and used anywhere, although the demo may run in inference mode or on a GPU."""
    with torch.inference_mode(False):
        return tensor.detach().cpu().as_subclass(torch.Tensor).clone(memory_format=torch.contiguous_format)


def has_weights(model: torch.nn.Module) -> bool:
    return next(model.parameters(), None) is not None


@functools.lru_cache(maxsize=None)
def _mentions_torch(filename: str) -> bool:
    with open(filename, "rb") as file:
        return b"torch" in file.read()


@functools.lru_cache(maxsize=None)
def _owner_of(filename: str) -> str:
    """`project`, `library`, or `torch`, which includes Python itself and this worker."""
    path = user_path(filename)
    if path is None or is_workers(filename):
        return "torch"
    return "library" if is_installed(path) else "project"
