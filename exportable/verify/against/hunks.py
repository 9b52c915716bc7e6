"""Splits a patch into its hunks, and makes the source with some of them taken back."""

from __future__ import annotations

import ast
import difflib
import functools
import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from exportable.verify.trials import Line

_MOST_SHOWN_LINES = 24


class Hunk(NamedTuple):
    """Neighbouring lines that a patch changes."""

    path: Path
    start: int
    """How many lines of the new file come before it."""
    old: tuple[bytes, ...]
    new: tuple[bytes, ...]

    @property
    def lines(self) -> range:
        """The hunk's lines in the new file. For lines that were deleted, the line before them and the line after."""
        return range(self.start + 1, self.start + len(self.new) + 1) or range(max(self.start, 1), self.start + 2)

    @property
    def line(self) -> int:
        """The one to point at: its first line of code, or the line that follows what was deleted."""
        code = (at for at, text in enumerate(self.new) if text.strip() and not text.lstrip().startswith(b"#"))
        return self.start + next(code, 0) + 1

    def diff(self) -> str:
        texts = [text.decode(errors="replace").rstrip() for text in (*self.old, *self.new)]
        margin = min((len(text) - len(text.lstrip()) for text in texts if text), default=0)
        lines = [
            sign + text[margin:] for sign, text in zip("-" * len(self.old) + "+" * len(self.new), texts, strict=True)
        ]
        return "\n".join(lines if len(lines) <= _MOST_SHOWN_LINES else [*lines[:_MOST_SHOWN_LINES], " ..."])


class Patch:
    """The changes from an older revision to the files that are on disk."""

    def __init__(self, old: Mapping[Path, bytes]) -> None:
        self._new = {path: path.read_bytes() for path in old if path.is_file()}
        self.hunks = [hunk for path in sorted(self._new) for hunk in _hunks(path, old[path], self._new[path])]

    def without(self, hunks: Sequence[Hunk]) -> dict[Path, bytes]:
        """The content of a file with these hunks of it taken back."""
        path = hunks[0].path
        lines = self._new[path].splitlines(keepends=True)
        for hunk in sorted(hunks, reverse=True):
            lines[hunk.start : hunk.start + len(hunk.new)] = hunk.old
        return {path: b"".join(line if line.endswith((b"\n", b"\r")) else line + b"\n" for line in lines)}

    def suspects(self, files: Collection[Path], ran: Collection[Line]) -> Iterator[list[Hunk]]:
        """The sets of hunks to take back in search of a change, the likeliest first.

        Those in the `files` that ran, and at the lines that `ran`, are the likeliest.
        First comes each hunk alone, and then all those of one function, since a hunk may need its neighbour. Left out
        is what only changes comments, or cannot be taken back alone.
        """

        def rank(hunks: list[Hunk]) -> tuple[bool, ...]:
            has_run = any((hunk.path, line) in ran for hunk in hunks for line in hunk.lines)
            only_defines = all(not hunk.old and hunk.new[0][:1] not in b" \t" for hunk in hunks)
            return hunks[0].path not in files, only_defines, len(hunks) > 1, not has_run, hunks[0].path.suffix != ".py"

        by_function = (list(alike) for _, alike in itertools.groupby(self.hunks, self._function_of))
        groups = [*([hunk] for hunk in self.hunks), *(hunks for hunks in by_function if len(hunks) > 1)]
        return filter(self._matters, sorted(groups, key=rank))

    def _matters(self, hunks: list[Hunk]) -> bool:
        path = hunks[0].path
        if path.suffix != ".py":
            return True
        now, without = _tree(self._new[path]), _tree(self.without(hunks)[path])
        return now is not None and without is not None and ast.dump(now) != ast.dump(without)

    def _function_of(self, hunk: Hunk) -> tuple[Path, int]:
        """The outermost function around a hunk, as its file and first line. The line is 0 where there is none."""
        tree = _tree(self._new[hunk.path]) if hunk.path.suffix == ".py" else None
        functions = (node for node in (ast.walk(tree) if tree else ()) if isinstance(node, ast.FunctionDef))
        around = (one.lineno for one in functions if one.lineno <= hunk.lines[0] <= (one.end_lineno or 0))
        return hunk.path, min(around, default=0)


def _hunks(path: Path, old: bytes, new: bytes) -> Iterator[Hunk]:
    before, after = old.splitlines(keepends=True), new.splitlines(keepends=True)
    matcher = difflib.SequenceMatcher(None, old.splitlines(), new.splitlines())
    for kind, old_start, old_stop, start, stop in matcher.get_opcodes():
        if kind != "equal":
            yield Hunk(path, start, tuple(before[old_start:old_stop]), tuple(after[start:stop]))


@functools.lru_cache(maxsize=8)
def _tree(content: bytes) -> ast.Module | None:
    try:
        return ast.parse(content)
    except (SyntaxError, ValueError):
        return None
