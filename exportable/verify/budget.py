"""What ends a run early: its budget, a script that takes too long, or Ctrl-C."""

from __future__ import annotations

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from exportable.errors import ExportableError

_interrupted = threading.Event()


class Stopped(ExportableError):
    """No further run of the script is to be made. Whoever holds a result keeps it."""


class Budget:
    def __init__(self, seconds: float | None = None) -> None:
        self._seconds, self._start = seconds, time.monotonic()

    def check(self, step: str) -> None:
        """Raises `Stopped` if the budget is spent, or the user has pressed Ctrl-C."""
        if _interrupted.is_set():
            raise Stopped(f"interrupted while {step}")
        if self._seconds is not None and time.monotonic() - self._start > self._seconds:
            raise Stopped(f"the budget of {self._seconds:g} s ran out while {step}; --budget sets it")


@contextmanager
def stopping_at_interrupt() -> Iterator[Callable[[], bool]]:
    """In the block, the first Ctrl-C only stops the runs. It gives a test of whether that has happened."""

    def stop(*_: object) -> None:
        _interrupted.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a second one ends the command at once

    is_ours = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    is_ours &= threading.current_thread() is threading.main_thread()
    if is_ours:
        signal.signal(signal.SIGINT, stop)
    try:
        yield _interrupted.is_set
    except Stopped:
        if _interrupted.is_set():  # before there was any result
            raise KeyboardInterrupt from None
        raise
    finally:
        if is_ours:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        _interrupted.clear()
