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


def matches(lines: tuple[str, ...], path: Path, root: Path, *, is_folder: bool = False) -> bool:
    """Whether a setting's patterns take `path`, or a folder between `root` and it."""
    if not lines:
        return False
    relative = path.relative_to(root).as_posix() if path.is_relative_to(root) else path.name
    # People write "./tools" for the folder at the root.
    spec = compiled(tuple(line[1:] if line.startswith("./") else line for line in lines))
    return path != root and spec.match_file(relative + "/" * is_folder)
