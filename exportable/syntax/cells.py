"""A notebook's code as one Python text: each cell follows a line that marks its start."""

from __future__ import annotations

from bisect import bisect_left
from functools import lru_cache
from pathlib import Path

NOTEBOOK_SUFFIX = ".ipynb"
MAX_NOTEBOOK_BYTES = 100 * 2**20
CELL_START = "\f\f\f\n"
"""Blank to Python. A comment would be taken for part of the statement below it."""


def is_notebook(path: Path) -> bool:
    return str(path).endswith(NOTEBOOK_SUFFIX)


@lru_cache(maxsize=16)
def cell_starts(code: bytes) -> list[int]:
    """The line of each cell's mark."""
    mark = CELL_START.encode()
    return [number for number, line in enumerate(code.splitlines(keepends=True), 1) if line == mark]


def cell_at(code: bytes, line: int) -> tuple[int | None, int]:
    """The cell that holds a line, and the number of lines above that cell's first."""
    starts = cell_starts(code)
    cell = max(bisect_left(starts, line), 1)
    return (cell, starts[cell - 1]) if starts else (None, 0)
