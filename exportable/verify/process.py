"""The worker process: starts it, hands it jobs, and leaves nothing of it behind."""

from __future__ import annotations

import contextlib
import os
import queue
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import IO

from exportable.errors import ExportableError
from exportable.verify.results import Progress
from exportable.worker.protocol import Ended, Job, Message, Missing, Result, Step, from_json, to_json

_START = Path(__file__).parent.parent / "worker" / "start.py"
_MOST_OUTPUT = 64 * 2**20
_KEPT_OUTPUT = 4096


class Died(ExportableError):
    """The job ended the interpreter that ran it."""


class Worker:
    """A context manager. One warm process serves every job where it can fork; elsewhere each job gets a new one."""

    def __init__(self, python: str, timeout: float, progress: Progress) -> None:
        self._python, self._timeout, self._progress = python, timeout, progress
        self._process: subprocess.Popen[bytes] | None = None
        self._messages: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self._jobs = 0
        self._libraries: list[str] = []
        self._printed = 0
        self._tail = b""

    def __enter__(self) -> Worker:
        self._scratch = Path(tempfile.mkdtemp(prefix="exportable-")).resolve()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()
        shutil.rmtree(self._scratch, ignore_errors=True)

    def run(self, job: Job, stage: str = "") -> Result:
        """`stage` goes before each step in the progress."""
        self._jobs += 1
        self._printed, self._tail = 0, b""
        folder = self._scratch / f"job-{self._jobs}"
        folder.mkdir()
        (folder / "job.json").write_text(to_json((job, self._libraries)), encoding="utf-8")
        process = self._process or self._start()
        assert process.stdin is not None
        with contextlib.suppress(OSError):  # it has died, and its output will tell why
            process.stdin.write(to_json(str(folder)).encode() + b"\n")
        status = self._wait(process, stage)
        try:
            result: Result = from_json((folder / "result.json").read_text(encoding="utf-8"))
        except (OSError, ValueError):
            how = _signal_name(-status) if status < 0 else f"exit status {status}"
            raise Died(f"the script crashed the interpreter ({how}){self.last_words()}") from None
        self._libraries = result.libraries or self._libraries
        shutil.rmtree(folder / "written", ignore_errors=True)
        if result.internal_error:
            lines = result.internal_error.strip().splitlines()
            where = [line.strip() for line in lines if line.lstrip().startswith("File ")][-1:]
            detail = result.internal_error if os.environ.get("EXPORTABLE_DEBUG") else " ".join([lines[-1], *where])
            raise ExportableError(f"the worker failed: {detail}")
        return result

    def last_words(self) -> str:
        lines = self._tail.decode(errors="replace").strip().splitlines()
        return f"; its last output was: {lines[-1].strip()[-200:]}" if lines else ""

    def _start(self) -> subprocess.Popen[bytes]:
        self._progress("starting torch")
        try:
            self._process = process = subprocess.Popen(
                [self._python, "-u", str(_START), str(self._scratch)],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env={**os.environ, "PYTHONDONTWRITEBYTECODE": "1", "PYTHONHASHSEED": "0", "MPLBACKEND": "Agg"},
                start_new_session=True,
            )
        except OSError as error:
            raise ExportableError(f"cannot start {self._python}: {error.strerror}") from None
        self._messages = queue.SimpleQueue()
        threading.Thread(target=self._listen, args=(process.stdout, self._messages), daemon=True).start()
        threading.Thread(target=self._drain, args=(process.stderr,), daemon=True).start()
        return process

    def _wait(self, process: subprocess.Popen[bytes], stage: str) -> int:
        deadline, step = time.monotonic() + self._timeout, "starting torch"
        while True:
            if time.monotonic() > deadline:
                raise ExportableError(f"gave up after {self._timeout:g} s while {step}; --timeout sets the limit")
            if self._printed > _MOST_OUTPUT:
                raise ExportableError(f"the script floods its output (over {_MOST_OUTPUT >> 20} MB) while {step}")
            ended = process.poll() is not None
            try:
                message = self._messages.get(timeout=0.1)
            except queue.Empty:
                if ended:
                    self._stop()
                    return process.returncode
                continue
            if isinstance(message, Missing):
                raise ExportableError(
                    f"{self._python} cannot import {message.module} ({message.why}). Install torch, onnx, "
                    "onnxruntime and onnxscript there, or name the model's environment with --python"
                )
            if isinstance(message, Ended):
                return message.status
            step = message.text
            self._progress(f"{stage}: {step}" if stage else step)

    @staticmethod
    def _listen(stream: IO[bytes], messages: queue.SimpleQueue[Message]) -> None:
        with stream:
            for line in stream:
                with contextlib.suppress(ValueError):  # a site hook may print before the worker takes stdout
                    if isinstance(message := from_json(line), Step | Missing | Ended):
                        messages.put(message)

    def _drain(self, stream: IO[bytes]) -> None:
        with stream:
            while chunk := stream.read(2**16):
                self._printed += len(chunk)
                self._tail = (self._tail + chunk)[-_KEPT_OUTPUT:]

    def _stop(self) -> None:
        process, self._process = self._process, None
        if process is None:
            return
        with contextlib.suppress(OSError):
            if sys.platform == "win32":
                subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True, check=False)
            else:
                os.killpg(process.pid, signal.SIGKILL)  # with whatever the script started
        process.wait()
        if process.stdin:
            process.stdin.close()


def _signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"
