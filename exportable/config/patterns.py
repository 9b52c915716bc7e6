"""Patterns in .gitignore syntax."""

from __future__ import annotations

import contextlib
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec


@lru_cache(maxsize=256)
def compiled(lines: tuple[str, ...]) -> GitIgnoreSpec:
    from pathspec import GitIgnoreSpec

    spec = GitIgnoreSpec([])
    for line in lines:
        with contextlib.suppress(ValueError):  # Git, too, lets a malformed line match nothing.
            spec += GitIgnoreSpec.from_lines([line])
    return spec


class _Line:
    """One pattern of a .gitignore file.

    Git matches it against the path itself. pathspec also lets it match all that lies below a matching folder, and with
    that `!*/` would take back every file in a folder. So the name and the depth of the path are checked too.
    """

    def __init__(self, line: str) -> None:
        pattern = line if line.endswith("\\ ") else line.rstrip(" ")
        body = pattern.removeprefix("!").removesuffix("/")
        self.ignores = not pattern.startswith("!")
        self._only_folders = pattern.endswith("/")
        self._name = compiled(("/" + body.rpartition("/")[2],))
        # A pattern with no slash matches a name in any folder.
        self._path = compiled(("/" + body.lstrip("/"),)) if "/" in body else None
        self._depth = None if "**" in body else body.lstrip("/").count("/")

    def matches(self, relative: str, is_folder: bool) -> bool:
        if (self._only_folders and not is_folder) or not self._name.match_file(relative.rpartition("/")[2]):
            return False
        return self._path is None or (self._depth in (None, relative.count("/")) and self._path.match_file(relative))


@lru_cache(maxsize=256)
def _last_first(lines: tuple[str, ...]) -> list[_Line]:
    return [_Line(line) for line in reversed(lines) if line.strip() and not line.startswith("#")]


def last_word(lines: tuple[str, ...], relative: str, *, is_folder: bool) -> bool | None:
    """Whether the last line of a .gitignore that matches a path ignores it. None if no line matches."""
    return next((line.ignores for line in _last_first(lines) if line.matches(relative, is_folder)), None)


def matches(lines: tuple[str, ...], path: Path, root: Path, *, is_folder: bool = False) -> bool:
    """Whether a setting's patterns take `path`, or a folder between `root` and it."""
    if not lines:
        return False
    relative = path.relative_to(root).as_posix() if path.is_relative_to(root) else path.name
    # People write "./tools" for the folder at the root.
    spec = compiled(tuple(line[1:] if line.startswith("./") else line for line in lines))
    return path != root and spec.match_file(f"{relative}/" if is_folder else relative)
