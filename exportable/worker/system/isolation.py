"""Runs a step in a fork, so that neither its side effects nor a crash reach the next step."""

from __future__ import annotations

import contextlib
import ctypes
import os
import pickle
import signal
import sys
import threading
import time
import traceback
from typing import Any, BinaryIO, Callable, ContextManager, Iterator, TypeVar

from .processes import IS_LINUX, exit_status

T = TypeVar("T")

# A fork of a process that has loaded macOS's system frameworks may crash.
CAN_FORK = IS_LINUX and not os.environ.get("EXPORTABLE_NO_FORK")

_GLANCE = 0.05  # seconds
_LIBRARIES = ("torch", "torchvision", "onnx", "onnx_ir", "onnxscript", "sympy", "scipy")
_loaded_in_forks: dict[str, None] = {}
_threads = 0
_to_parent: BinaryIO | None = None


class Crashed(Exception):
    """The fork died without an answer."""


class OutOfTime(BaseException):
    """A step ran past its limit. It is no `Exception`, so that the model's own handlers let it through."""


def can_fork() -> bool:
    """A fork of a process that has started CUDA cannot use it."""
    import torch

    return CAN_FORK and not torch.cuda.is_initialized()


def hold_threads() -> None:
    """OpenMP's threads do not survive a fork, so only the forks may start them."""
    global _threads
    import torch

    _threads = torch.get_num_threads()
    if CAN_FORK:
        torch.set_num_threads(1)
        # The first such call after a fork rebuilds torch's pool. Autograd's threads each make one, race, and abort.
        os.register_at_fork(after_in_child=lambda: torch.set_num_threads(torch.get_num_threads()))


def drop_dead_threads() -> None:
    """Makes a fork run on one thread. OpenMP's threads are gone there, and work for them would hang."""
    global _threads
    import torch

    if torch.get_num_threads() > 1:
        torch.set_num_threads(1)
        _threads = 1


def loaded_libraries() -> list[str]:
    """The modules of large installed libraries that this process and its forks have imported."""
    installed = [name for name in _LIBRARIES if "-packages" in (getattr(sys.modules.get(name), "__file__", "") or "")]
    return list(
        {**dict.fromkeys(name for name in list(sys.modules) if name.split(".")[0] in installed), **_loaded_in_forks}
    )


def isolated(step: Callable[[], T]) -> T:
    (result,) = isolated_stream(lambda: iter([step()]))
    return result


def isolated_stream(steps: Callable[[], Iterator[T]]) -> Iterator[T]:
    """What `steps` yields, up to a crash. Where a fork is unsafe it runs in this process."""
    import torch

    if not can_fork():
        if torch.get_num_threads() == 1 < _threads:
            torch.set_num_threads(_threads)  # no fork will follow
        yield from steps()
        return
    reader, writer = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            os.close(reader)
            drop_dead_threads()
            if _threads > 1:
                torch.set_num_threads(_threads)
            _produce(steps, writer)
        finally:
            os._exit(0)
    os.close(writer)
    kind, value = "", None
    try:
        with os.fdopen(reader, "rb") as pipe, contextlib.suppress(EOFError, pickle.UnpicklingError):
            while kind in ("", "item"):
                kind, value = pickle.load(pipe)
                if kind == "item":
                    yield value
    finally:
        os.kill(child, signal.SIGKILL)
        status = exit_status(os.waitpid(child, 0)[1])
    if kind == "bug":
        raise RuntimeError(value)
    if kind != "end":
        raise Crashed(signal.Signals(-status).name if status < 0 else f"exit status {status}")
    _loaded_in_forks.update(dict.fromkeys(value or ()))


def tell_parent(item: Any) -> None:
    """Add an item to the stream, from anywhere in a fork."""
    if _to_parent is not None:
        _to_parent.write(pickle.dumps(("item", item)))
        _to_parent.flush()


def _produce(steps: Callable[[], Iterator[Any]], writer: int) -> None:
    global _to_parent
    null = os.open(os.devnull, os.O_WRONLY)
    os.dup2(null, 1)
    os.dup2(null, 2)
    _to_parent = pipe = os.fdopen(writer, "wb")
    try:
        for item in steps():
            tell_parent(item)
        pipe.write(pickle.dumps(("end", loaded_libraries())))
    except BaseException:
        pipe.write(pickle.dumps(("bug", traceback.format_exc())))
    pipe.flush()


def cpu_limit(seconds: float | None) -> ContextManager[None]:
    """Raise `OutOfTime` in the block once it has used this much processor time. Compiled code must return first."""
    if seconds is None:
        return contextlib.nullcontext()
    has_signals = hasattr(signal, "setitimer") and threading.current_thread() is threading.main_thread()
    return _by_signal(seconds) if has_signals else _by_thread(seconds)


@contextlib.contextmanager
def _by_signal(seconds: float) -> Iterator[None]:
    def expire(*_: object) -> None:
        raise OutOfTime

    previous = signal.signal(signal.SIGPROF, expire)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous)


@contextlib.contextmanager
def _by_thread(seconds: float) -> Iterator[None]:
    end, done, watched = time.process_time() + seconds, threading.Event(), ctypes.c_ulong(threading.get_ident())

    def watch() -> None:
        while not done.wait(_GLANCE):
            if time.process_time() > end:
                ctypes.pythonapi.PyThreadState_SetAsyncExc(watched, ctypes.py_object(OutOfTime))
                return

    watchdog = threading.Thread(target=watch, daemon=True)
    watchdog.start()
    try:
        yield
    finally:
        done.set()
        watchdog.join()  # so that the exception cannot arrive after the block


@contextlib.contextmanager
def patched(owner: Any, name: str, wrap: Callable[[Any], Any]) -> Iterator[None]:
    """Replace an attribute by `wrap(attribute)` in the block. Private hooks come and go, so it may be absent."""
    if not hasattr(owner, name):
        yield
        return
    original = getattr(owner, name)
    restored = vars(owner).get(name, original)
    setattr(owner, name, wrap(original))
    try:
        yield
    finally:
        setattr(owner, name, restored)
