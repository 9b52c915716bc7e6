"""Makes the tests by which code asks "am I being exported?" answer yes, with no export under way.

An eager run then takes the path that the exporter takes, so that it can be watched and compared. Only the user's code
gets that answer: torch's own code counts on a tracer being there.
"""

from __future__ import annotations

import contextlib
import sys
from types import FrameType, FunctionType
from typing import Any, Callable, Collection, Iterator, NamedTuple, Tuple

import torch

from ..protocol.verdicts import Line, Stack
from ..system import overlay
from ..system.frames import current_stack, is_installed, is_workers, user_path
from ..system.isolation import Crashed, isolated, patched
from .call import ExportCall
from .state import Snapshot

_MOST_TRACER_SITES = 8

Site = Tuple[Line, Line]
"""Where a test is made: its line, and the line that called that function, since many places may share one helper."""


class _Export(NamedTuple):
    """What `prepare_guard` has found out about the export that is being examined."""

    exporter: str = ""
    """`torchscript`, `dynamo`, or `program` for a plain `torch.export`. Empty while that is unknown."""
    needing_a_tracer: frozenset[Site] = frozenset()


_export = _Export()


class Guard:
    """While it is installed and `on`, the user's code is told that it is being exported."""

    def __init__(self, off: Collection[Site] = ()) -> None:
        """The tests at the sites in `off` go on answering no."""
        self.on, self._off = False, off
        self.consulted = False
        """Whether the user's code has asked, since this was last set to False."""
        self.latest: Site | None = None
        """The last place that was told yes."""
        self.told_yes: dict[Site, Stack] = {}
        """Each such place, with the user's lines that led to it."""

    @contextlib.contextmanager
    def installed(self) -> Iterator[Guard]:
        compiler = getattr(torch, "compiler", None)
        with contextlib.ExitStack() as stack:
            stack.enter_context(patched(ExportCall, "guard", lambda _: self))
            for owner, name in (
                (torch.onnx, "is_in_onnx_export"),
                (compiler, "is_exporting"),
                (compiler, "is_compiling"),
            ):
                stack.enter_context(self._answering(getattr(owner, name, None), name))
            # `torch.jit.is_tracing` must stay as it is, for TorchScript to compile. This is the function that it calls.
            stack.enter_context(patched(torch._C, "_is_tracing", lambda plain: self._answer("is_tracing", plain)))
            for name in ("symbolic", "symbolic_multi_out"):
                stack.enter_context(patched(sys.modules.get("torch.onnx.ops"), name, self._needing_a_tracer))
            yield self

    def _needing_a_tracer(self, operator: Callable[..., Any]) -> Callable[..., Any]:
        """ONNX's own operators give zeros in an eager call, which would pass for what the code for export computes."""

        def checked(*args: Any, **kwargs: Any) -> Any:
            if self.on and not getattr(torch.compiler, "_is_exporting_flag", False):
                raise RuntimeError("an operator of ONNX computes nothing outside an export")
            return operator(*args, **kwargs)

        return checked

    @contextlib.contextmanager
    def _answering(self, function: Any, name: str) -> Iterator[None]:
        """Changes the function itself, so that `from torch.onnx import is_in_onnx_export` is covered too."""
        if not isinstance(function, FunctionType) or function.__closure__:
            yield
            return
        code, defaults = function.__code__, function.__defaults__
        plain = FunctionType(code, function.__globals__, name, defaults)
        function.__code__, function.__defaults__ = _call_default.__code__, (self._answer(name, plain),)
        try:
            yield
        finally:
            function.__code__, function.__defaults__ = code, defaults

    def _answer(self, name: str, plain: Callable[[], Any]) -> Callable[[], bool]:
        def answer() -> bool:
            asker = _asker(sys._getframe(1), name)
            if asker and _is_true_during_export(name, asker):
                self.consulted = True
                site = _line(asker), _line(asker.f_back or asker)
                if self.on and site not in _export.needing_a_tracer and site not in self._off:
                    self.latest = site
                    if site not in self.told_yes:
                        is_helper = not asker.f_code.co_argcount  # such as `_exporting()`: its caller tells more
                        self.told_yes[site] = current_stack()[1:] if is_helper else current_stack()
                    return True
            return bool(plain())

        return answer


def _call_default(answer: Any = None) -> Any:
    return answer()


def _asker(frame: FrameType | None, name: str) -> FrameType | None:
    """The frame that calls one of torch's tests, if it is the user's code."""
    while frame and not user_path(frame.f_code.co_filename):
        if frame.f_code.co_name != name and not is_workers(frame.f_code.co_filename):
            return None
        frame = frame.f_back
    return frame


def _line(frame: FrameType) -> Line:
    return frame.f_code.co_filename, frame.f_lineno


def _is_true_during_export(name: str, asker: FrameType) -> bool:
    exporter, path = _export.exporter, asker.f_code.co_filename
    if name == "is_in_onnx_export":
        # The guard that fixes add also reads this private flag, which a plain `torch.export` sets.
        return exporter != "program" or "_is_exporting_flag" in asker.f_code.co_consts
    if name == "is_exporting":
        return exporter != "torchscript"
    if is_installed(path) and not overlay.holds(path):
        return False  # libraries ask the other two at every turn, mostly to skip logging
    if name == "is_tracing":
        return exporter == "torchscript"
    return exporter in ("dynamo", "program")


def prepare_guard(call: ExportCall) -> None:
    """Fits every later `Guard` to this export: to its exporter, and to the code in it that needs a real tracer.

    Such code, as in `if is_tracing(): n = x.shape[0].float()`, raises in an eager run. Its test goes on answering no,
    and only the graph judges it.
    """
    global _export
    exporter = "program" if call.is_program else "dynamo" if call.dynamo else "torchscript"
    if call.dynamo and not hasattr(torch.compiler, "is_exporting"):  # torch 2.6 does not set its ONNX flag for dynamo
        exporter = "program"
    _export = _Export(exporter)
    try:
        _export = isolated(lambda: _with_tracer_sites(call, exporter))
    except Crashed:
        _export = _Export(exporter)


def _with_tracer_sites(call: ExportCall, exporter: str) -> _Export:
    """Turns off the last test before each error, until the example runs."""
    global _export
    snapshot = Snapshot(call.model)
    for _ in range(_MOST_TRACER_SITES):
        with Guard().installed() as guard:
            guard.on = True
            try:
                call.run(call.example)
                return _export
            except Exception:
                if guard.latest is None:  # the guard is not what makes it fail
                    return _Export(exporter)
                _export = _Export(exporter, _export.needing_a_tracer | {guard.latest})
            finally:
                snapshot.restore()
    return _export


def guard_that_lets_it_run(call: ExportCall) -> Stack:
    """For a model that fails on its example: where it asks whether it is exported, if it runs when told that it is."""
    with Guard().installed() as guard, contextlib.suppress(Exception):
        guard.on = True
        call.run(call.example)
        return next(iter(guard.told_yes.values()), [])
    return []
