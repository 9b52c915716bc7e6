"""A project's changes as a patch."""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from exportable.config.paths import checkout_of, relative_path
from exportable.project.files import Project
from exportable.project.notebook import Notebook

# Git breaks lines at LF alone.
_GIT_LINE = re.compile(rb"[^\n]*\n|[^\n]+")
_HUNK = re.compile(rb"@@ -(\d+)(?:,(\d+))? ")


def patch(project: Project, base: Path | None = None) -> bytes:
    """What `git apply` takes in `base`. By default that is `patch_base(project)`."""
    base = base or patch_base(project)
    lines: list[bytes] = []
    for path in sorted(project.changes):
        own = _file_patch(Path(relative_path(path, base)), project.as_loaded(path), project.saved(path))
        lines += _with_cells(own, project.notebooks[path], project.changes[path]) if path in project.notebooks else own
    return b"".join(lines)


def patch_base(project: Project) -> Path:
    """The top of the git checkout that holds the changes, else the working folder if it does, else the root."""
    here = Path.cwd().resolve()
    if not all(path.is_relative_to(here) for path in project.changes):
        here = project.settings.root
    return checkout_of(here) or here


def _file_patch(path: Path, old: bytes | None, new: bytes) -> Iterator[bytes]:
    before, after = (_quoted(side + os.fsencode(path.as_posix())) for side in (b"a/", b"b/"))
    yield b"diff --git %s %s\n" % (before, after)
    if old is None:
        yield b"new file mode 100644\n"
    # The tab tells `patch` where a name with spaces ends.
    tab = b"\t" if b" " in before else b""
    names = b"/dev/null" if old is None else before + tab, after + tab
    for line in difflib.diff_bytes(difflib.unified_diff, _GIT_LINE.findall(old or b""), _GIT_LINE.findall(new), *names):
        yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"


def _with_cells(lines: Iterable[bytes], notebook: Notebook, code: bytes) -> Iterator[bytes]:
    """Each hunk's heading names its cells, where git would name the function."""
    spans = {
        cell: (notebook.file_line(cell, 1), notebook.file_line(cell, len(old)))
        for cell, (old, _) in notebook.changed_cells(code).items()
    }
    for line in lines:
        if hunk := _HUNK.match(line):
            start, length = int(hunk[1]), int(hunk[2] or 1)
            cells = [
                b"cell %d" % cell for cell, (first, last) in spans.items() if start <= last and first < start + length
            ]
            line = b"%s %s\n" % (line.rstrip(), b", ".join(cells))
        yield line


def _quoted(name: bytes) -> bytes:
    special = re.compile(rb'[\x00-\x1f"\\\x7f]')
    return b'"%s"' % special.sub(lambda match: b"\\%03o" % match[0][0], name) if special.search(name) else name
