"""Where a run leaves files that outlast it: failing inputs, and records of an old revision. All can be deleted."""

from __future__ import annotations

import contextlib
import hashlib
import os
import stat
import sys
import tempfile
from pathlib import Path

from exportable.config.settings import Settings
from exportable.project.cache import FOLDER


def lasting_folder(settings: Settings, name: str) -> Path | None:
    """A folder in the project's cache. None where the cache is off, or cannot be written."""
    cache = settings.root / FOLDER
    if settings.cache:
        with contextlib.suppress(OSError):
            (cache / name).mkdir(parents=True, exist_ok=True)
            if not (cache / ".gitignore").exists():
                (cache / ".gitignore").write_text("*\n")
            if os.access(cache / name, os.W_OK):
                return cache / name
    return None


def temporary_path(root: Path, name: str) -> Path:
    """The place in the system's temporary folder that stands in for a folder of a project's cache."""
    project = hashlib.sha256(os.fsencode(os.path.realpath(root))).hexdigest()[:12]
    return Path(tempfile.gettempdir()) / f"exportable-{name}-{project}"


def temporary_folder(root: Path, name: str) -> Path:
    """A private folder that each run of a project uses again, so that none pile up. Raises `OSError`."""
    folder = temporary_path(root, name)
    with contextlib.suppress(FileExistsError):
        folder.mkdir(mode=0o700)
    # Anyone can guess the name, and may have put a link or a folder of their own there.
    status = folder.lstat()
    if stat.S_ISDIR(status.st_mode) and (sys.platform == "win32" or status.st_uid == os.getuid()):
        return folder
    return Path(tempfile.mkdtemp(prefix=f"exportable-{name}-"))
