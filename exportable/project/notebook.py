"""A Jupyter notebook: the code in its cells, and the file with other code spliced into its JSON."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

from exportable.syntax.cells import CELL_START, MAX_NOTEBOOK_BYTES
from exportable.syntax.magics import MAGIC, is_python, masked, unmasked
from exportable.syntax.source import Unreadable, split_lines

_PUNCTUATION = re.compile(r"[\s,:]*")


class _Member(NamedTuple):
    """A value in a JSON object or array, and where it is written."""

    key: str | None
    value: Any
    start: int
    stop: int


class Notebook:
    """Raises `Unreadable`. Cells of every kind are counted, from 1."""

    def __init__(self, data: bytes) -> None:
        if len(data) > MAX_NOTEBOOK_BYTES:
            raise Unreadable(f"it is larger than {MAX_NOTEBOOK_BYTES // 2**20} MiB")
        self.data = data
        self._magics: list[str] = []
        try:
            self._cells = _python_cells(json.loads(data.decode("utf-8-sig")))
            self.code = "".join(f"{CELL_START}{masked(cell, self._magics)}\n" for cell in self._cells).encode()
        except UnicodeError:
            raise Unreadable("it is not valid utf-8") from None
        except json.JSONDecodeError as error:
            raise Unreadable(f"it is not JSON, as a notebook is ({error.msg})", error.lineno) from None
        except (AttributeError, KeyError, TypeError, ValueError, RecursionError):
            raise Unreadable("it is not a notebook of format 4") from None
        if self.code.count(CELL_START.encode()) != len(self._cells) or any(MAGIC in cell for cell in self._cells):
            raise Unreadable(f"a cell holds {MAGIC} or three form feeds, which mark magics and cells here")

    def cells(self, code: bytes) -> list[str]:
        """The text of each cell, in a version of `self.code`. It is empty for those that are passed over."""
        return [unmasked(cell, self._magics).removesuffix("\n") for cell in code.decode().split(CELL_START)[1:]]

    def changed_cells(self, code: bytes) -> dict[int, tuple[str, str]]:
        """The old and the new text of each changed cell, by its number."""
        pairs = enumerate(zip(self._cells, self.cells(code), strict=True), 1)
        return {number: (old, new) for number, (old, new) in pairs if old != new}

    def saved(self, code: bytes) -> bytes:
        """The file with this code in its cells, and every other byte as it was."""
        pieces, position = [], 0
        for number, (_, text) in self.changed_cells(code).items():
            source = self._sources[number - 1]
            pieces += [self._text[position : source.start], self._spelled(text, source)]
            position = source.stop
        return "".join([*pieces, self._text[position:]]).encode()

    def file_line(self, cell: int, line: int) -> int:
        """The line of the JSON that holds a line of a cell, or the cell's last."""
        source = self._sources[cell - 1]
        position, breaks = source.start, 0
        for item in _members(self._text, source.start) if isinstance(source.value, list) else ():
            position = item.start
            if (breaks := breaks + item.value.count("\n")) >= line:
                break
        return self._text.count("\n", 0, position) + 1

    @cached_property
    def _text(self) -> str:
        return self.data.decode()

    @cached_property
    def _sources(self) -> list[_Member]:
        def named(key: str, start: int) -> _Member:
            return {member.key: member for member in _members(self._text, start)}.get(key, _Member(key, "", start, 0))

        cells = named("cells", self._text.index("{"))
        return [named("source", cell.start) for cell in _members(self._text, cells.start)]

    def _spelled(self, cell: str, old: _Member) -> str:
        """A cell's text as JSON, laid out like the source that it replaces. A line that is kept keeps its escapes."""
        text, escapes = self._text, self.data.isascii()
        if isinstance(old.value, str):
            return json.dumps(cell, ensure_ascii=escapes)
        items = list(_members(text, old.start))
        known = {item.value: text[item.start : item.stop] for item in items}
        opening, closing = text[old.start : items[0].start], text[items[-1].stop : old.stop]
        comma = text[items[0].stop : items[1].start] if len(items) > 1 else "," + opening[1:]
        lines = [known.get(line) or json.dumps(line, ensure_ascii=escapes) for line in split_lines(cell)]
        return opening + comma.join(lines) + closing


def _python_cells(notebook: Any) -> list[str]:
    """Each cell's text, or "" for one that is not Python."""
    metadata = notebook.get("metadata") or {}
    language = (metadata.get("language_info") or {}).get("name") or (metadata.get("kernelspec") or {}).get("language")
    if not isinstance(notebook["cells"], list):
        raise TypeError("the cells are no list")
    texts = []
    for cell in notebook["cells"]:
        own = ((cell.get("metadata") or {}).get("vscode") or {}).get("languageId") or language or "python"
        text = "".join(cell["source"]) if cell["cell_type"] == "code" and "python" in own.lower() else ""
        texts.append(text if is_python(text) else "")
    return texts


def _members(text: str, start: int) -> Iterator[_Member]:
    """The members of the valid object or array that opens at `start`."""
    decoder = json.JSONDecoder()

    def following(position: int) -> int:
        gap = _PUNCTUATION.match(text, position)
        return gap.end() if gap else position

    position = following(start + 1)
    while text[position] not in "]}":
        key = None
        if text[start] == "{":
            key, stop = decoder.raw_decode(text, position)
            position = following(stop)
        value, stop = decoder.raw_decode(text, position)
        yield _Member(key, value, position, stop)
        position = following(stop)
