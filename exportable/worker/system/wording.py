"""Phrases that the worker's messages share."""

from __future__ import annotations

from collections.abc import Iterable


def counted(number: int, noun: str) -> str:
    """A number with its noun, as in `1 call` and `2 calls`."""
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def first_few(names: Iterable[str], most: int) -> str:
    """The first names and a count of the rest, as in `a, b and 3 more`."""
    every = list(names)
    shown = ", ".join(every[:most])
    return f"{shown} and {len(every) - most} more" if len(every) > most else shown


def uncontained_write(path: str) -> str:
    """Why a script was stopped, to follow "where"."""
    return f"it would change {path}, and a write there cannot be contained"
