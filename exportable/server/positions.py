"""Between the engine's positions (from 1, in characters) and the client's (from 0, in the units it chose)."""

from __future__ import annotations

from typing import Protocol

from lsprotocol import types
from pygls.workspace import PositionCodec

from exportable.report.edits import text_edits
from exportable.syntax.source import split_lines


class Extent(Protocol):
    @property
    def line(self) -> int: ...
    @property
    def column(self) -> int: ...
    @property
    def end_line(self) -> int: ...
    @property
    def end_column(self) -> int: ...


class Positions:
    """Those of one text. pygls's own list of lines breaks at a form feed, where no editor does."""

    def __init__(self, text: str, codec: PositionCodec) -> None:
        self._text = text
        self._lines = split_lines(text)
        self._codec = codec

    def range_of(self, extent: Extent) -> types.Range:
        return types.Range(self._at(extent.line, extent.column), self._at(extent.end_line, extent.end_column))

    def edits_to(self, new: str) -> list[types.TextEdit]:
        return [types.TextEdit(self.range_of(edit), edit.content) for edit in text_edits(self._text, new)]

    def _at(self, line: int, column: int) -> types.Position:
        before = self._lines[line - 1][: column - 1] if line <= len(self._lines) else ""
        return types.Position(line - 1, self._codec.client_num_units(before))
