"""Stores a project's changes, so that a failure at any moment leaves source that works."""

from __future__ import annotations

import contextlib
import os
import shutil
import stat
from pathlib import Path

from exportable.errors import ExportableError
from exportable.project.files import Project
from exportable.project.temporary import remove_abandoned, temporary_in


def write(project: Project) -> list[Path]:
    """Write every change or none, and return the files that were written.

    All new content reaches the disk before any file is replaced, and each replacement is atomic. New helper files go
    first, so that a kill between two replacements leaves no import without its module.
    """
    for folder in {path.parent for path in (*project.files, *project.changes)}:
        remove_abandoned(folder)
    paths = sorted(project.changes, key=lambda path: (project.original(path) is not None, path))
    staged: dict[Path, Path] = {}
    replaced: list[Path] = []
    try:
        for path in paths:
            _require_writable(project, path)
            staged[path] = temporary = temporary_in(path.parent)
            _stage(temporary, path, project.saved(path))
        for path in paths:
            _require_unchanged(project, path)
        for path in paths:
            os.replace(staged[path], path)
            replaced.append(path)
    except OSError as error:
        outcome = f"Only {', '.join(map(str, replaced))} changed" if replaced else "No file was changed"
        raise ExportableError(f"cannot write {path}: {error.strerror or error}. {outcome}.") from None
    finally:
        for temporary in staged.values():
            with contextlib.suppress(OSError):
                temporary.unlink()
    return paths


def _require_writable(project: Project, path: Path) -> None:
    # Replacing a file needs only its folder to be writable, so its own mode has to be asked.
    if project.original(path) is not None and not (path.stat().st_mode & stat.S_IWUSR and os.access(path, os.W_OK)):
        raise ExportableError(f"cannot write {path}: it is read-only. No file was changed.")


def _require_unchanged(project: Project, path: Path) -> None:
    current = path.read_bytes() if os.path.lexists(path) else None
    # Another run may just have written the same helper.
    if current not in (project.as_loaded(path), project.saved(path)):
        raise ExportableError(f"{path} has changed since it was read. No file was changed; run again.")


def _stage(temporary: Path, path: Path, content: bytes) -> None:
    with temporary.open("xb") as file:
        if path.exists():
            if hasattr(os, "chown"):
                with contextlib.suppress(OSError):
                    os.chown(temporary, path.stat().st_uid, path.stat().st_gid)
            shutil.copymode(path, temporary)
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
