"""Finds which of many words a file holds, in fewer passes over it than there are words."""

import re
from functools import lru_cache

_PART = re.compile(r"[A-Z][a-z]+")


def words_in(content: bytes, words: frozenset[str]) -> set[str]:
    """The words that occur in `content`.

    Names of layers share parts, such as `Pool`, and a file that lacks the part lacks all of those names.
    """
    found: set[str] = set()
    for part, group in _by_part(words).items():
        start = content.find(part)
        if start >= 0:
            lines = b"\n".join(_lines_with(part, content, start))
            found.update(word for word in group if word.encode() in lines)
    return found


def _lines_with(part: bytes, content: bytes, start: int) -> list[bytes]:
    lines = []
    while start >= 0:
        stop = content.find(b"\n", start)
        if stop < 0:
            stop = len(content)
        lines.append(content[content.rfind(b"\n", 0, start) + 1 : stop])
        start = content.find(part, stop)
    return lines


@lru_cache(maxsize=16)
def _by_part(words: frozenset[str]) -> dict[bytes, list[str]]:
    """The words by their last capitalised part, or by all of the word if it shares that part with no other."""
    groups: dict[str, list[str]] = {}
    for word in words:
        groups.setdefault([word, *_PART.findall(word)][-1], []).append(word)
    return {(part if len(group) > 1 else group[0]).encode(): group for part, group in groups.items()}
