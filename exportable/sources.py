"""Keeps the trees of recently used files. A tree takes about forty times the memory of its source."""

from __future__ import annotations

from collections import OrderedDict
from pathlib import Path

from exportable.source import Source

KEPT_BYTES = 6 * 2**20
"""Of source. A project of this size is parsed once and kept whole."""
_PARSED_WHILE_STREAMING = 3 * 2**18
_READ_WHILE_STREAMING = 3 * 2**20


class RecentSources:
    def __init__(self) -> None:
        self._sources: OrderedDict[tuple[Path, bytes], Source] = OrderedDict()
        self._size = 0

    def get(self, path: Path, content: bytes) -> Source:
        if (key := (path, content)) not in self._sources:
            self._sources[key] = Source(path, content)
            self._size += len(content)
            while self._size > KEPT_BYTES and len(self._sources) > 1:
                self._size -= len(self._sources.popitem(last=False)[1].data)
        self._sources.move_to_end(key)
        return self._sources[key]

    def release(self, path: Path, content: bytes) -> None:
        """For a pass over more than can be kept: memory that is freed at once is reused while it is still fast."""
        if self._sources.pop((path, content), None):
            self._size -= len(content)
        parsed = sum(source.parsed_size for source in self._sources.values())
        while parsed > _PARSED_WHILE_STREAMING or self._size > _READ_WHILE_STREAMING:
            oldest = self._sources.popitem(last=False)[1]
            parsed -= oldest.parsed_size
            self._size -= len(oldest.data)
