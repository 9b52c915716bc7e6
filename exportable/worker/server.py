"""Starts a process for each job, and sees to it that none of the script's processes outlives the run.

A job is one line on stdin, naming its folder. On Linux this process imports torch once, and each job is a fork of it.
"""

from __future__ import annotations

import contextlib
import gc
import importlib
import os
import queue
import shutil
import subprocess
import sys
import threading
import traceback
from typing import Iterable, NoReturn

from .protocol import folders
from .protocol.encoding import from_json
from .protocol.jobs import KeepJob, Result
from .system import processes
from .system.isolation import CAN_FORK
from .system.preloading import DYNAMO_EXPORTER, expects_dynamo, kept_for_good, preload

_REQUIRED = ("torch", "numpy", "onnx", "onnxruntime")
_ALLOCATIONS_PER_COLLECTION = 20_000  # Python's 700 has an exporter walk its graphs over and over
_START = os.path.join(os.path.dirname(os.path.abspath(__file__)), "start.py")


def serve(scratch: str) -> NoReturn:
    _Server(scratch).serve()


def work(folder: str) -> NoReturn:
    """Does one job, in a process of its own."""
    try:
        for stream in (sys.stdout, sys.stderr):  # on Windows a pipe gets the ANSI code page, which lacks most text
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
        if missing := _import_libraries():
            folders.post(os.path.join(folder, folders.RESULT), Result(bad_request=missing))
        else:
            from .job import run_job

            run_job(folders.read(os.path.join(folder, folders.JOB))[0], folder)
    except BaseException:
        folders.post(os.path.join(folder, folders.RESULT), Result(internal_error=traceback.format_exc()))
    finally:
        os._exit(0)


def _import_libraries() -> str:
    """Returns what is wrong if one of them is missing."""
    with kept_for_good():
        for name in _REQUIRED:
            try:
                importlib.import_module(name)
            except Exception as error:
                return (
                    f"{sys.executable} cannot import {name} ({type(error).__name__}: {error}). Install torch, onnx, "
                    "onnxruntime and onnxscript there, or name the model's environment with --python"
                )
        sys.modules["onnxruntime"].disable_telemetry_events()
        importlib.import_module(".job", __package__)
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    return ""


class _Server:
    def __init__(self, scratch: str) -> None:
        self._scratch = scratch
        self._requests: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._folders: dict[int, str] = {}
        """Of the jobs whose process runs, by its id."""
        self._interpreters: list[subprocess.Popen[bytes]] = []
        self._script_folder = ""
        self._children = threading.Lock()
        """Held while a child is started, waited for or killed."""

    def serve(self) -> NoReturn:
        processes.adopt_orphans()
        threading.Thread(target=self._listen, args=(os.dup(0),), daemon=True).start()
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        may_fork = CAN_FORK and not _import_libraries()
        while True:
            with contextlib.suppress(queue.Empty):
                self._start(self._requests.get(timeout=folders.LONGEST_PAUSE), may_fork)
            with self._children:
                if processes.IS_LINUX:
                    self._post_endings(processes.ended_children())
                else:
                    ended = [one for one in self._interpreters if one.pid in self._folders and one.poll() is not None]
                    self._post_endings((one.pid, one.returncode) for one in ended)

    def _listen(self, descriptor: int) -> NoReturn:
        """The tool asks for a stop when it is done. If stdin just ends, the tool was killed."""
        line = b""
        while byte := os.read(descriptor, 1):  # a buffered file has a lock, which a fork would inherit as taken
            line += byte
            if byte == b"\n":
                request, line = from_json(line), b""
                if request == folders.STOP:
                    break
                self._requests.put(request)
        try:
            self._children.acquire()
            self._kill_all()
            if not byte:
                shutil.rmtree(self._scratch, ignore_errors=True)
        finally:
            os._exit(0)

    def _start(self, folder: str, may_fork: bool) -> None:
        job, libraries = folders.read(os.path.join(folder, folders.JOB))
        if not isinstance(job, KeepJob):
            with self._children:
                self._kill_all()  # a script that is held has memory which this one needs
            if self._script_folder:
                shutil.rmtree(os.path.join(self._script_folder, folders.WRITES), ignore_errors=True)
            self._script_folder = folder
            if may_fork:
                preload([*(DYNAMO_EXPORTER if expects_dynamo(job.setup) else ()), *libraries])
        with self._children:
            if may_fork:
                pid = os.fork() or work(folder)
            else:
                command = [sys.executable, "-u", _START, "--job", folder]
                self._interpreters.append(subprocess.Popen(command, start_new_session=not processes.IS_LINUX))
                pid = self._interpreters[-1].pid
            self._folders[pid] = folder

    def _kill_all(self) -> None:
        if processes.IS_LINUX:
            self._post_endings(processes.kill_descendants())
        else:
            for interpreter in self._interpreters:
                processes.kill_session(interpreter)
            self._post_endings((one.pid, one.returncode) for one in self._interpreters if one.pid in self._folders)
            self._interpreters.clear()

    def _post_endings(self, endings: Iterable[tuple[int, int]]) -> None:
        for pid, status in endings:
            folder = self._folders.pop(pid, "")
            path = os.path.join(folder, folders.ENDED) if folder else folders.orphan_ended(self._scratch, pid)
            with contextlib.suppress(OSError):
                folders.post(path, status)
