"""Comments and strings in a piece of source that need not stand alone."""

from __future__ import annotations

import io
import tokenize

from exportable.syntax.source import split_lines


def _tokens(text: str) -> list[tokenize.TokenInfo]:
    # Inside brackets indentation means nothing.
    return list(tokenize.generate_tokens(io.StringIO(f"({text}\n)", newline=None).readline))


def comments(text: str) -> list[str]:
    return [token.string for token in _tokens(text) if token.type == tokenize.COMMENT] if "#" in text else []


def reindented(text: str, old: str, new: str) -> str:
    """Move every line but the first from one indentation to another, except inside strings."""
    lines = split_lines(text)
    if old == new or len(lines) < 2:
        return text
    inside: set[int] = set()
    opened: list[int] = []
    for token in _tokens(text):
        kind = tokenize.tok_name[token.type]
        if kind.endswith("STRING_START"):
            opened.append(token.start[0])
        elif kind == "STRING" or kind.endswith("STRING_END"):
            inside.update(range(token.start[0] if kind == "STRING" else opened.pop(), token.end[0]))
    for number, line in enumerate(lines):
        feeds = len(line) - len(line.lstrip("\f"))
        if number and number not in inside and line.strip() and line.startswith(old, feeds):
            lines[number] = line[:feeds] + new + line[feeds + len(old) :]
    return "".join(lines)
