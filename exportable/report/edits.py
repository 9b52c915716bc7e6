"""The smallest edits that turn one text into another."""

from __future__ import annotations

import difflib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from exportable import engine
from exportable.finding import Finding
from exportable.project import Project
from exportable.syntax.source import split_lines


class TextEdit(NamedTuple):
    """Lines and columns count characters from 1, and the end is exclusive, as in a finding."""

    line: int
    column: int
    end_line: int
    end_column: int
    content: str


def text_edits(old: str, new: str) -> list[TextEdit]:
    """The edits that turn one text into another, in order and not overlapping. Every position is one in `old`."""
    old_lines, new_lines = split_lines(old), split_lines(new)
    return [
        _trimmed(gone.start + 1, "".join(old_lines[gone]), "".join(new_lines[added]))
        for gone, added in changed_lines(old_lines, new_lines)
    ]


def changed_lines(old: Sequence[str], new: Sequence[str]) -> list[tuple[slice, slice]]:
    """In order, each run of old lines with the new ones that take its place."""
    # Matching is quadratic, and an edit leaves most of a file alone.
    head = _shared(old, new)
    tail = _shared(old[head:][::-1], new[head:][::-1])
    matcher = difflib.SequenceMatcher(None, old[head : len(old) - tail], new[head : len(new) - tail])
    return [
        (slice(head + start, head + stop), slice(head + new_start, head + new_stop))
        for tag, start, stop, new_start, new_stop in matcher.get_opcodes()
        if tag != "equal"
    ]


def _trimmed(line: int, old: str, new: str) -> TextEdit:
    head = _shared(old, new)
    if old[:head].endswith("\r"):  # No position lies between CR and LF.
        head -= 1
    tail = _shared(old[head:][::-1], new[head:][::-1])
    if tail and old[: len(old) - tail].endswith("\r") and old[len(old) - tail] == "\n":
        tail -= 1
    return TextEdit(*_after(line, old[:head]), *_after(line, old[: len(old) - tail]), new[head : len(new) - tail])


def _shared(one: Sequence[str], other: Sequence[str]) -> int:
    """The length of their common start."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(one), len(other)))


def _after(line: int, text: str) -> tuple[int, int]:
    """The position that follows `text`, which starts `line`."""
    lines = split_lines(text + "|")
    return line + len(lines) - 1, len(lines[-1])


def fix_edits(project: Project, finding: Finding) -> dict[Path, list[TextEdit]]:
    """By file, the edits of this finding's fix alone. A new helper file is one insertion into an empty text.

    Those of a notebook are edits to its JSON.
    """
    fixed = engine.apply(project, [finding]).project
    return {
        path: text_edits(_file_text(project, path) if project.holds(path) else "", _file_text(fixed, path))
        for path, content in fixed.changes.items()
        if not project.holds(path) or content != project.content(path)
    }


def _file_text(project: Project, path: Path) -> str:
    return project.saved(path).decode("utf-8-sig") if path in project.notebooks else project.source(path).text
