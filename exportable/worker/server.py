"""Imports torch once, then runs each job in a fork.

A job is one line on stdin, naming a folder that holds `job.json`. The answer goes to `result.json` there. Lines
of JSON on stdout tell the progress, and then `Ended`. What the user's code prints goes to stderr.
"""

from __future__ import annotations

import contextlib
import gc
import importlib
import os
import select
import shutil
import signal
import sys
import traceback
import warnings
from typing import NoReturn

from .host.journal import Journal
from .protocol import Ended, Job, KeepJob, Message, Missing, Result, Step, from_json, to_json, undo_folder
from .system.isolation import CAN_FORK, exit_status

REQUIRED = ("torch", "numpy", "onnx", "onnxruntime")


def serve(scratch: str) -> None:
    channel, jobs = os.dup(1), os.fdopen(os.dup(0))
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def send(message: Message) -> None:
        os.write(channel, to_json(message).encode() + b"\n")

    for name in REQUIRED:
        try:
            importlib.import_module(name)
        except Exception as error:
            send(Missing(name, f"{type(error).__name__}: {error}"))
            return
    from .job import run_job

    def work(folder: str, job: Job) -> NoReturn:
        try:
            result = run_job(job, folder, lambda text: send(Step(text)))
        except BaseException:
            result = Result(internal_error=traceback.format_exc())
        with open(os.path.join(folder, "result.json"), "w", encoding="utf-8") as file:
            file.write(to_json(result))
        os._exit(0)

    for line in jobs:
        folder = from_json(line)
        with open(os.path.join(folder, "job.json"), encoding="utf-8") as file:
            job, libraries = from_json(file.read())
        if not CAN_FORK:
            work(folder, job)  # the client starts another worker for the next job
        _import_quietly(libraries)
        gc.freeze()  # a collection in a fork would copy every page of torch
        child = os.fork()
        if child == 0:
            work(folder, job)
        while True:
            if select.select([jobs], [], [], 0.02)[0]:  # the client was killed
                _clean_up(scratch, job)
            ended, status = os.waitpid(child, os.WNOHANG)
            if ended:
                break
        with contextlib.suppress(OSError):
            send(Ended(exit_status(status)))
    _clean_up(scratch, None)


def _clean_up(scratch: str, job: Job | None) -> NoReturn:
    """Ends all that the script started, and only then puts the user's files back."""
    group = os.getpid()  # the client made this process the leader of a new one
    if CAN_FORK:
        if os.fork():
            os.wait()
            os._exit(1)
        os.setsid()
        os.killpg(group, signal.SIGKILL)
    with contextlib.suppress(OSError):  # the next run will try again
        if job is not None and not isinstance(job, KeepJob):
            Journal(undo_folder(job.setup.directory, scratch)).undo()
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)


def _import_quietly(names: list[str]) -> None:
    """Pay for the libraries that an earlier job loaded once more, so that no later job does."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name in names:
            if name not in sys.modules:
                with contextlib.suppress(Exception):
                    importlib.import_module(name)
