"""Writes all of `init`'s files or none, and overwrites nothing."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from exportable.config.discovery import resolved
from exportable.errors import ExportableError
from exportable.project.temporary import temporary_in


def save(added: Mapping[Path, bytes | Path], config: tuple[Path, bytes] | None) -> tuple[Path, ...]:
    """Each added file has its content, or a file to copy. Returns the files that are new."""
    added, made = dict(added), list[Path]()
    if config and not os.path.lexists(config[0]):
        added[config[0]], config = config[1], None
    try:
        for path, source in added.items():
            with path.open("xb") as file:
                made.append(path)
                if isinstance(source, bytes):
                    file.write(source)
                else:
                    with source.open("rb") as original:
                        shutil.copyfileobj(original, file)
        if config:
            path = config[0]
            _replace(resolved(path), config[1])
    except BaseException as error:
        for each in made:
            with contextlib.suppress(OSError):
                each.unlink()
        if isinstance(error, OSError):
            raise ExportableError(f"cannot write {path}: {error.strerror or error}. No file was changed.") from None
        raise
    return tuple(made)


def _replace(path: Path, content: bytes) -> None:
    """In one step, so that a failure leaves the file as it was."""
    with path.open("ab"):  # replacing would get around a file's being read-only
        pass
    temporary = temporary_in(path.parent)
    try:
        with temporary.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        shutil.copymode(path, temporary)
        os.replace(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)
