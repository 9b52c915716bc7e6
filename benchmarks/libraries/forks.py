"""Runs a function in a fork, so that torch is imported once and a model can neither crash nor taint the next."""

from __future__ import annotations

import multiprocessing
import os
import resource
import signal
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any


class Failed(Exception):
    pass


class TimedOut(Failed):
    pass


def forked(function: Callable[[], Any], seconds: int = 3600) -> Any:
    """The limit is on processor time, so that a busy machine gives the same result."""

    def work(pipe: Connection) -> None:
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds + 5))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        warnings.simplefilter("ignore")
        for stream in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        try:
            pipe.send((True, function()))
        except Exception as error:
            pipe.send((False, gist(error.__cause__ or error)))

    ours, theirs = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.get_context("fork").Process(target=work, args=(theirs,))
    process.start()
    theirs.close()
    try:
        returned, value = ours.recv()
    except EOFError:
        process.join()
        raise (TimedOut if process.exitcode == -signal.SIGXCPU else Failed)(f"exit {process.exitcode}") from None
    process.join()
    if not returned:
        raise Failed(value)
    return value


def gist(error: BaseException) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())[:240]
