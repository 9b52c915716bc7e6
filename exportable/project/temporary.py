"""Files that are written under another name first, and what a killed run leaves of them."""

from __future__ import annotations

import contextlib
import os
import re
import time
from pathlib import Path

_NAME = re.compile(r"\.exportable-(\d{1,9})-[0-9a-f]{12}\.tmp")
_LONGEST_WRITE = 600  # seconds


def temporary_in(folder: Path) -> Path:
    return folder / f".exportable-{os.getpid()}-{os.urandom(6).hex()}.tmp"


def remove_abandoned(folder: Path) -> None:
    """Removes the temporary files of runs that were killed. Those of a run that may still be writing stay."""
    with contextlib.suppress(OSError):
        for match in filter(None, map(_NAME.fullmatch, os.listdir(folder))):
            with contextlib.suppress(OSError):
                path = folder / match[0]
                if not _may_run(int(match[1])) or time.time() - path.stat().st_mtime > _LONGEST_WRITE:
                    path.unlink()


def _may_run(process: int) -> bool:
    if os.name == "nt":  # There signal 0 is Ctrl-C.
        return True
    try:
        os.kill(process, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True
