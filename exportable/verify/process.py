"""The worker process: starts it, hands it jobs, and leaves nothing of it behind."""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO

from exportable.errors import ExportableError
from exportable.verify.budget import Budget, Stopped
from exportable.verify.results import Progress
from exportable.worker.protocol import folders
from exportable.worker.protocol.encoding import from_json, to_json
from exportable.worker.protocol.jobs import Hold, Job, KeepJob, Result, ScriptJob

_START = Path(__file__).parent.parent / "worker" / "start.py"
_MOST_OUTPUT = 64 * 2**20
_KEPT_OUTPUT = 4096
_GRACE = 20  # seconds for the server to end what the script started
# glibc would hand each freed tensor back to the system, and the next layer would fault its pages in again.
_ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**28)}
_SETTINGS = {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONHASHSEED": "0", "MPLBACKEND": "Agg", "ORT_DISABLE_TELEMETRY": "1"}


class Died(ExportableError):
    """The job ended the interpreter that ran it."""


class DiedInExport(Died):
    """The script's own export call ended the interpreter."""


class Worker:
    """A context manager. Its server process starts the jobs, and ends all that they leave behind."""

    def __init__(self, python: str, timeout: float, progress: Progress) -> None:
        self._python, self._timeout, self._progress = python, timeout, progress
        self._server: subprocess.Popen[bytes] | None = None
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

    @property
    def scratch(self) -> Path:
        """The folder in which the jobs' writes are real. It is removed at the end."""
        return self._scratch

    def run(self, job: Job, budget: Budget | None, describe: Callable[[str], str]) -> Result:
        """Starts the script. `describe` gives the progress for a step. Raises `Stopped`."""
        folder = self._new_folder(job)
        self._tell(self._server or self._start(), str(folder))
        result = self._wait(folder, folder / folders.RESULT, folder / folders.ENDED, budget, describe)
        if result is None:
            status = folders.read(str(folder / folders.ENDED))
            error = DiedInExport if (folder / folders.EXPORTING).exists() else Died
            raise error(f"the script crashed the interpreter ({_describe_status(status)}){self.last_words()}")
        shutil.rmtree(folder / "steps", ignore_errors=True)
        return self._checked(result)

    def run_held(self, job: ScriptJob, holds: list[Hold], budget: Budget, describe: Callable[[str], str]) -> Result:
        """Does the job at the export calls that an earlier start left waiting. Raises `Stopped`."""
        folder, result = self._new_folder(job), Result(held=True)
        for place, hold in enumerate(holds):
            folders.post(os.path.join(hold.folder, folders.REQUEST), (str(folder), place))
            answer = Path(folders.export_result(str(folder), hold.number))
            result.add(self._wait(folder, answer, Path(hold.ended), budget, describe) or Result(needs_start=True))
            if result.crash is not None:
                raise Died(f"the model crashed the interpreter ({_describe_status(result.crash)})")
            if result.needs_start or result.ends_the_job:
                break
        return self._checked(result)

    def keep(self, job: KeepJob) -> Result:
        """Has the worker save a graph. That is done even after a stop, since it saves work that has been done."""
        return self.run(job, None, str)

    def last_words(self) -> str:
        lines = self._tail.decode(errors="replace").strip().splitlines()
        return f"; its last output was: {lines[-1].strip()[-200:]}" if lines else ""

    def _new_folder(self, job: Job) -> Path:
        self._jobs += 1
        self._printed, self._tail = 0, b""
        folder = self._scratch / f"job-{self._jobs}"
        folder.mkdir()
        (folder / folders.PROGRESS).touch()
        folders.post(str(folder / folders.JOB), (job, self._libraries))
        return folder

    def _checked(self, result: Result) -> Result:
        self._libraries = result.libraries or self._libraries
        if result.bad_request:
            raise ExportableError(result.bad_request)
        if result.internal_error:
            lines = result.internal_error.strip().splitlines()
            where = [line.strip() for line in lines if line.lstrip().startswith("File ")][-1:]
            detail = result.internal_error if os.environ.get("EXPORTABLE_DEBUG") else " ".join([lines[-1], *where])
            raise ExportableError(f"the worker failed: {detail}")
        return result

    def _start(self) -> subprocess.Popen[bytes]:
        self._progress("starting torch")
        try:
            self._server = server = subprocess.Popen(
                [self._python, "-u", str(_START), str(self._scratch)],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env={**_ALLOCATOR, **os.environ, **_SETTINGS},
                start_new_session=True,
            )
        except OSError as error:
            raise ExportableError(f"cannot start {self._python}: {error.strerror}") from None
        threading.Thread(target=self._drain, args=(server.stdout,), daemon=True).start()
        return server

    @staticmethod
    def _tell(server: subprocess.Popen[bytes], request: str) -> None:
        assert server.stdin is not None
        with contextlib.suppress(OSError):  # it has died, and its output will tell why
            server.stdin.write(to_json(request).encode() + b"\n")

    def _wait(
        self, folder: Path, answer: Path, ended: Path, budget: Budget | None, describe: Callable[[str], str]
    ) -> Result | None:
        """Returns None if the process that was to answer is gone. Any exception ends all the worker's processes."""
        since, step = time.monotonic(), "starting"
        try:
            with open(folder / folders.PROGRESS, "rb") as steps:
                while True:
                    is_gone = ended.exists() or self._server is None or self._server.poll() is not None
                    result: Result | None = folders.read(str(answer))
                    for line in steps.readlines():
                        step = from_json(line)
                        self._progress(describe(step))
                    if budget:
                        budget.check(step)
                    if budget and time.monotonic() > since + self._timeout:
                        raise Stopped(f"gave up after {self._timeout:g} s while {step}; --timeout sets the limit")
                    if self._printed > _MOST_OUTPUT:
                        raise ExportableError(
                            f"the script floods its output (over {_MOST_OUTPUT >> 20} MB) while {step}"
                        )
                    if result is not None or is_gone:
                        break
                    folders.pause(time.monotonic() - since)
        except BaseException:
            self._stop()
            raise
        if self._server and self._server.poll() is not None:
            folders.post(str(folder / folders.ENDED), self._server.returncode)
            self._stop()
        return result

    def _drain(self, stream: IO[bytes]) -> None:
        with stream:
            while chunk := stream.read(2**16):
                self._printed += len(chunk)
                self._tail = (self._tail + chunk)[-_KEPT_OUTPUT:]

    def _stop(self) -> None:
        server, self._server = self._server, None
        if server is None:
            return
        self._tell(server, folders.STOP)
        with contextlib.suppress(subprocess.TimeoutExpired):
            server.wait(_GRACE)
        with contextlib.suppress(OSError):  # in case the server could not do it
            if sys.platform != "win32":
                os.killpg(server.pid, signal.SIGKILL)
            elif server.poll() is None:
                subprocess.run(["taskkill", "/F", "/T", "/PID", str(server.pid)], capture_output=True, check=False)
        server.wait()
        if server.stdin:
            server.stdin.close()


def _describe_status(status: int) -> str:
    if status >= 0:
        return f"exit status {status}"
    try:
        return signal.Signals(-status).name
    except ValueError:
        return f"signal {-status}"
