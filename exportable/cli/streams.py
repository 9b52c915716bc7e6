"""Standard input, output and error for one command."""

from __future__ import annotations

import sys
from functools import cached_property

from exportable.report.terminal import Terminal


class Streams:
    def __init__(self) -> None:
        self.color = "auto"
        self._answered = False

    @cached_property
    def stdin(self) -> bytes:
        return sys.stdin.buffer.read()

    @cached_property
    def out(self) -> Terminal:
        return Terminal(sys.stdout, self.color)

    @cached_property
    def err(self) -> Terminal:
        return Terminal(sys.stderr, self.color)

    def answer(self, text: bytes) -> None:
        """Print what replaces the text from stdin. A failure that follows does not print it again."""
        if not self._answered:
            self._answered = True
            self.out.write(text)
