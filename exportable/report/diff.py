"""Show a patch."""

from __future__ import annotations

import re

from exportable.report.terminal import Terminal
from exportable.syntax.source import split_lines

_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def show_patch(patch: bytes, out: Terminal) -> None:
    """A pipe gets the exact bytes, for `git apply`. A person gets colour, and no control characters."""
    if out.shows_bytes:
        out.write(patch)
        return
    for part in re.split(r"^(?=diff --git )", patch.decode(errors="backslashreplace"), flags=re.MULTILINE)[1:]:
        lines = [line.rstrip("\r\n") for line in split_lines(part)]
        body = next((index for index, line in enumerate(lines) if line.startswith("@@")), len(lines))
        for line in lines[:body]:
            out.line((line, "bold"))
        for line in lines[body:]:
            out.line((line, _STYLES.get(line[:1], "")))
