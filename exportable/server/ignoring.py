"""Write the comment that silences a finding."""

from __future__ import annotations

import io
import re
import tokenize

from exportable.finding import Finding
from exportable.syntax.source import split_lines

_LISTED = re.compile(r"(#\s*exportable:\s*ignore\s*\[[^\]]*?)(\s*\])")


def with_ignore_comment(text: str, finding: Finding) -> str | None:
    """None where the line can take no comment, neither at its end nor above it."""
    lines = split_lines(text)
    line = lines[finding.line - 1]
    code = line.rstrip("\r\n")
    ending = line[len(code) :]
    tokens = list(tokenize.generate_tokens(io.StringIO(text, newline=None).readline))
    # A line that ends inside a string, or with a backslash, has no token for its end.
    open_ended = {token.start[0] for token in tokens if token.type in (tokenize.NEWLINE, tokenize.NL)}
    comment = next((t.string for t in tokens if t.type == tokenize.COMMENT and t.start[0] == finding.line), "")
    directive = f"# exportable: ignore[{finding.rule}]"
    if _LISTED.search(comment):
        line = code.removesuffix(comment) + _LISTED.sub(rf"\1, {finding.rule}\2", comment, count=1) + ending
    elif finding.line in open_ended:
        line = f"{code.rstrip()}  {directive}{ending}"
    elif finding.line - 1 in open_ended:
        line = f"{code[: len(code) - len(code.lstrip())]}{directive}{ending}{line}"
    else:
        return None
    return "".join([*lines[: finding.line - 1], line, *lines[finding.line :]])
