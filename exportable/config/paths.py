"""Paths as seen from a folder, and the git checkout around one."""

from __future__ import annotations

import os
from pathlib import Path


def relative_path(path: str | Path, start: str | Path = os.curdir) -> str:
    """`os.path.relpath`, or the whole path where there is no relative one, as between two drives on Windows."""
    try:
        return os.path.relpath(path, start)
    except ValueError:
        return os.path.abspath(path)


def is_checkout(folder: Path) -> bool:
    return os.path.exists(folder / ".git")


def checkout_of(folder: Path) -> Path | None:
    """The top of the innermost git checkout that holds a folder."""
    return next(filter(is_checkout, (folder, *folder.parents)), None)
