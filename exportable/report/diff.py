"""Show a patch."""

from __future__ import annotations

from exportable.report.terminal import Terminal
from exportable.source import split_lines


def show_patch(patch: bytes, out: Terminal) -> None:
    """A pipe gets the exact bytes, for `git apply`. A person gets colour, and no control characters."""
    if out.shows_bytes:
        out.write(patch)
        return
    in_hunk = False
    lines = [line.rstrip("\r\n") for line in split_lines(patch.decode(errors="backslashreplace"))]
    for line, following in zip(lines, [*lines[1:], ""], strict=False):
        if line.startswith("diff ") or (line.startswith("--- ") and following.startswith("+++ ")):
            in_hunk = False
        in_hunk = in_hunk or line.startswith("@@")
        out.line((line, {"+": "green", "-": "red", "@": "cyan"}.get(line[:1], "") if in_hunk else "bold"))
