"""Make source text and file names fit to show."""

from __future__ import annotations

import os
import re
import unicodedata
from pathlib import Path

# Control characters, undecodable bytes, and the marks that break a line or turn its direction.
_UNPRINTABLE = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """`text` on one line, with whatever a terminal or a CI runner would act on spelled out."""
    # GitHub's runner takes `##[command]` anywhere in a line.
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text).replace("##[", "##\\[")


def inert_start(line: str) -> str:
    """GitHub's runner takes a line that starts with `::` as a command, even after spaces."""
    return line.replace("::", "\\::", 1) if line.lstrip().startswith("::") else line


def shown_path(path: Path) -> str:
    """Relative to the working folder, where it lies inside."""
    here = Path(os.path.realpath(os.curdir))
    return str(path.relative_to(here) if path.is_relative_to(here) else path)


def shown_place(path: Path, cell: int | None, *numbers: int | None) -> str:
    """`net.py:8:5`, or `net.ipynb:cell 2:8:5`, from a line and a column where they are known."""
    return ":".join([shown_path(path), *([f"cell {cell}"] if cell else []), *(str(n) for n in numbers if n)])


def cell_width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 'es' if noun.endswith('x') else 's'}"
