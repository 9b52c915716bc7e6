"""One output stream. rich is imported only where there is colour or a layout to draw, since a hook pays for it."""

from __future__ import annotations

import io
import os
import textwrap
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, TextIO

from exportable.report.text import inert_start, printable

if TYPE_CHECKING:
    from rich.console import Console

Piece = str | tuple[str, str]
"""Text, or text with a rich style. It is never read as markup."""


def is_terminal(stream: TextIO) -> bool:
    """Whether a stream is a terminal.

    On Windows every character device is a tty, NUL too. Only a console has a size.
    """
    try:
        return stream.isatty() and os.get_terminal_size(stream.fileno()) is not None
    except io.UnsupportedOperation:  # an editor's console, with no descriptor to ask
        return True
    except OSError:
        return False


class Terminal:
    def __init__(self, stream: TextIO, color: str = "auto") -> None:
        self._stream = stream
        self.interactive = is_terminal(stream) and os.environ.get("TERM") != "dumb"
        wanted = not os.environ.get("NO_COLOR") and (
            self.interactive or os.environ.get("FORCE_COLOR", "") not in ("", "0")
        )
        self.colored = wanted if color == "auto" else color == "always"
        self.shows_bytes = not is_terminal(stream) and color != "always"
        """A program may be reading, whatever the environment says about colour."""

    @cached_property
    def width(self) -> int | None:
        """The terminal's width. None for a pipe or a file, whose lines are not wrapped."""
        if not is_terminal(self._stream):
            return None
        columns = os.environ.get("COLUMNS", "")
        return max(
            20, int(columns) if columns.isdecimal() else os.get_terminal_size(self._stream.fileno()).columns or 80
        )

    @cached_property
    def console(self) -> Console:
        from rich.console import Console

        from exportable.report.escaping import Escaping

        console = Console(
            file=self._stream,
            force_terminal=self.colored or self.interactive,
            color_system="standard" if self.colored else None,
            no_color=not self.colored,
            width=self.width or 120,
            markup=False,
            emoji=False,
            highlight=False,
        )
        console.push_render_hook(Escaping())
        return console

    def line(self, *pieces: Piece) -> None:
        styled = [
            (printable(piece), "") if isinstance(piece, str) else (printable(piece[0]), piece[1]) for piece in pieces
        ]
        if self.colored:
            from rich.text import Text

            self.console.print(Text.assemble(*styled), soft_wrap=True)
        else:
            self._stream.write(inert_start("".join(text for text, _ in styled)) + "\n")

    def paragraph(self, label: Piece, text: str, style: str = "", *, indent: int | None = None) -> None:
        """`text` after `label`, wrapped at words, with the later lines indented to match."""
        taken = len(label if isinstance(label, str) else label[0])
        hang = " " * (taken if indent is None else indent)
        for number, part in enumerate(text.split("\n")):
            lead = " " * taken if number == 0 else hang
            rows = [lead + part]
            if self.width is not None:
                wrapper = textwrap.TextWrapper(self.width, lead, hang, break_long_words=False, break_on_hyphens=False)
                rows = wrapper.wrap(printable(part)) or rows
            if number == 0:
                self.line(label, (rows.pop(0)[taken:], style))
            for row in rows:
                self.line((row, style))

    def write(self, content: bytes) -> None:
        """Exactly these bytes, whatever the stream's encoding and the platform's line ends."""
        self._stream.flush()
        self._stream.buffer.write(content)
        self._stream.buffer.flush()

    def flush(self) -> None:
        self._stream.flush()

    @contextmanager
    def progress(self, budget: float | None = None) -> Iterator[Callable[[str], None]]:
        """A spinner with the time so far, out of the budget, and the current step. A log gets a line for each step."""
        start, limit = time.monotonic(), f" of {_clock(budget)}" if budget else ""
        if not self.interactive:
            yield lambda step: self.line((f"[{_clock(time.monotonic() - start)}{limit}] {step}", "dim"))
            return
        from rich.live import Live
        from rich.spinner import Spinner
        from rich.text import Text

        spinner, current = Spinner("dots"), "starting"

        def drawn() -> Spinner:
            spinner.update(text=Text.assemble((f"{_clock(time.monotonic() - start)}{limit} ", "yellow"), current))
            return spinner

        def show(step: str) -> None:
            nonlocal current
            current = printable(step)

        with Live(console=self.console, get_renderable=drawn, transient=True, redirect_stdout=False):
            yield show


def _clock(seconds: float) -> str:
    return "{}:{:02}".format(*divmod(int(seconds), 60))
