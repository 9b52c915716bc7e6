"""Patterns in .gitignore syntax."""

from __future__ import annotations

import re
from functools import lru_cache
from pathlib import Path


class Patterns:
    """The lines of one .gitignore file, or of one setting."""

    def __init__(self, lines: tuple[str, ...]) -> None:
        self._last_first = [compiled for line in reversed(lines) if (compiled := _compile(line))]

    def verdict(self, relative: str, *, is_folder: bool) -> bool | None:
        """Whether the last line that names this very entry takes it or (with `!`) spares it. None if no line does."""
        for regex, negated, folders_only in self._last_first:
            if (is_folder or not folders_only) and regex.fullmatch(relative):
                return not negated
        return None


def matches(lines: tuple[str, ...], path: Path, root: Path, *, is_folder: bool = False) -> bool:
    """Whether the patterns take `path`, or a folder between `root` and it."""
    if not lines:
        return False
    parts = path.relative_to(root).parts if path.is_relative_to(root) else (path.name,)
    patterns = _patterns(lines)
    return any(
        patterns.verdict("/".join(parts[:depth]), is_folder=is_folder or depth < len(parts))
        for depth in range(1, len(parts) + 1)
    )


@lru_cache(maxsize=256)
def _patterns(lines: tuple[str, ...]) -> Patterns:
    # In a setting, people write "./tools" for the folder at the root.
    return Patterns(tuple(line[1:] if line.startswith("./") else line for line in lines))


_TOKEN = re.compile(r"\\.|\*+|\?|\[[!^]?\]?[^\]]*\]|.", re.DOTALL)


def _compile(line: str) -> tuple[re.Pattern[str], bool, bool] | None:
    line = re.sub(r"(?<!\\) +$", "", line)
    if not line or line.startswith("#"):
        return None
    negated, folders_only = line.startswith("!"), line.endswith("/")
    line = line.removeprefix("!").removesuffix("/")
    regex = "" if "/" in line else "(?:.*/)?"
    *folders, last = line.removeprefix("/").split("/")
    regex += "".join("(?:.*/)?" if folder == "**" else _segment(folder) + "/" for folder in folders)
    regex += ".+" if last == "**" else _segment(last)
    try:
        return re.compile(regex, re.DOTALL), negated, folders_only
    except re.error:  # Git, too, lets a malformed line match nothing.
        return None


def _segment(glob: str) -> str:
    return "".join(map(_token, _TOKEN.findall(glob)))


def _token(token: str) -> str:
    if token.startswith("*"):
        return "[^/]*"
    if token == "?":
        return "[^/]"
    if token.startswith("[") and len(token) > 2:
        negated = token[1] in "!^"
        members = "-".join(map(re.escape, token[1 + negated : -1].split("-")))
        return f"[^/{members}]" if negated else f"[{members}]"
    return re.escape(token[-1]) if token.startswith("\\") else re.escape(token)
