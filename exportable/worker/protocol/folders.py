"""The files through which the tool and the worker's processes talk. Each job has a folder, in one scratch folder."""

from __future__ import annotations

import contextlib
import os
import time
from typing import Any

from .encoding import from_json, to_json

JOB = "job.json"
RESULT = "result.json"
PROGRESS = "progress"
"""A line for each step, as it starts."""
ENDED = "ended"
"""The exit status of the job's process."""
EXPORTING = "exporting"
"""Is there while the script's own export call runs."""
REQUEST = "request"
"""In the folder of a hold: the folder of a job, and the export's place among the job's."""
WRITES = "writes"
"""Takes what the script writes."""
CONTAINER = "container.json"
STOP = "stop"
"""A line to the server, in place of a job's folder."""
LONGEST_PAUSE = 0.2
"""Seconds between two looks for a file."""


def pause(seconds_waited: float) -> None:
    """Sleeps between two looks for a file: briefly at first, and longer once a long wait would cost processor time."""
    time.sleep(min(0.005 + seconds_waited / 30, LONGEST_PAUSE))


def post(path: str, value: object) -> None:
    """Writes the file so that no reader sees it half written."""
    partial = f"{path}.{os.getpid()}"
    with open(partial, "w", encoding="utf-8") as file:
        file.write(to_json(value))
    os.replace(partial, path)


def read(path: str) -> Any:
    """What was posted there, or None if nothing has been."""
    with contextlib.suppress(FileNotFoundError, PermissionError), open(path, "rb") as file:
        return from_json(file.read())
    return None


def tell_progress(folder: str, step: str) -> None:
    with open(os.path.join(folder, PROGRESS), "ab", buffering=0) as file:
        file.write(to_json(step).encode() + b"\n")


def export_folder(folder: str, number: int) -> str:
    """Holds the graph of one export call. The call's result is beside it."""
    return os.path.join(folder, f"export-{number}")


def export_result(folder: str, number: int) -> str:
    return export_folder(folder, number) + ".json"


def orphan_ended(scratch: str, pid: int) -> str:
    """The file that the server posts when a process that it has adopted ends."""
    return os.path.join(scratch, f"{ENDED}-{pid}")
