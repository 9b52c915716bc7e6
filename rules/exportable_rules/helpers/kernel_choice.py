"""Choosing between a library's compiled operator and its equivalent in standard operators."""

from typing import Any

from .guard import _exporting


def _kernel_or(kernel: Any, portable: Any) -> Any:
    """The compiled function, unless it is not installed or an export is recording."""
    return portable if kernel is None or _exporting() else kernel
