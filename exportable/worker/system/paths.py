"""Paths as the user knows them, although the script may run in a scratch copy."""

from __future__ import annotations

import os

copy_root = ""
"""The root of the scratch copy, under which each file has its full path. Empty where the script sees the real paths."""


def real_path(path: str) -> str:
    """The resolved path of the user's file that this one is, or stands for."""
    return in_users_terms(os.path.realpath(path))


def in_users_terms(text: str) -> str:
    """The text, with each path into the scratch copy turned into the real one."""
    if not copy_root:
        return text
    first, *paths = text.split(copy_root)
    if os.name == "nt":  # the drive is the first folder
        paths = [f"{path[1:2]}:{path[2:]}" for path in paths]
    return "".join([first, *paths])


def is_within(path: str, folder: str) -> bool:
    return os.path.join(path, "").startswith(os.path.join(folder, ""))


def stamp(path: str) -> list[int] | None:
    """Changes when the file does. None where there is none."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return [status.st_size, status.st_mtime_ns]


def is_onnx_file(path: str) -> bool:
    """Whether a path is named like a graph for ONNX Runtime."""
    return path.lower().endswith((".onnx", ".ort"))
