"""Show a patch."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable
from dataclasses import replace

from exportable.report.terminal import Terminal
from exportable.report.text import shown_place
from exportable.result import Result
from exportable.syntax.source import split_lines

_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def show_changes(result: Result, out: Terminal) -> None:
    """A pipe gets the exact bytes, for `git apply`. A person gets colour, a notebook's cells, and no control codes."""
    if out.shows_bytes:
        out.write(result.patch())
        return
    plain = [
        replace(project, changes={path: new for path, new in project.changes.items() if path not in project.notebooks})
        for project in result.projects
    ]
    _show_patch(replace(result, projects=tuple(plain)).patch(), out)
    for project in result.projects:
        for path in sorted(project.changes.keys() & project.notebooks.keys()):
            for cell, texts in project.notebooks[path].changed_cells(project.changes[path]).items():
                name = shown_place(path, cell)
                old, new = map(split_lines, texts)
                _show_file(difflib.unified_diff(old, new, name, name), out)


def _show_patch(patch: bytes, out: Terminal) -> None:
    for part in re.split(r"^(?=diff --git )", patch.decode(errors="backslashreplace"), flags=re.MULTILINE)[1:]:
        _show_file(split_lines(part), out)


def _show_file(lines: Iterable[str], out: Terminal) -> None:
    in_body = False
    for line in lines:
        in_body |= line.startswith("@@")
        out.line((line.rstrip("\r\n"), _STYLES.get(line[:1], "") if in_body else "bold"))
