"""Calls into Linux that Python's `os` lacks."""

from __future__ import annotations

import ctypes
import os
from typing import Any


def call(name: str, *arguments: Any) -> int:
    """Calls a function of the C library. Raises `OSError` if it fails."""
    function = getattr(ctypes.CDLL(None, use_errno=True), name)
    result: int = function(*(ctypes.c_long(one) if isinstance(one, int) else one for one in arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
    return result


def system_call(number: int, *arguments: Any) -> int:
    """Makes a system call that older C libraries have no name for. From 424 on, all processors share their numbers."""
    return call("syscall", number, *arguments)
