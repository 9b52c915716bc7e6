"""Keeps the trees of recently used files. A tree takes about forty times the memory of its source."""

from __future__ import annotations

import gc
from collections import OrderedDict
from pathlib import Path

from exportable.syntax.source import Source

KEPT_BYTES = 6 * 2**20
"""Of source. A project of this size is parsed once and kept whole."""
_PARSED_WHILE_STREAMING = 3 * 2**18
_READ_WHILE_STREAMING = 3 * 2**20


class RecentSources:
    """The sources and trees that were used last, with one version of each file."""

    def __init__(self) -> None:
        self._sources: OrderedDict[Path, Source] = OrderedDict()
        self._size = 0
        # A command turns the collector off, and ends soon. The cycle keeps it from freeing the trees node by node.
        self._cycle = None if gc.isenabled() else self

    def __reduce__(self) -> tuple[object, ...]:
        """Pickles as empty: other processes parse for themselves."""
        return RecentSources, ()

    def get(self, path: Path, content: bytes) -> Source:
        if (source := self._sources.get(path)) is None or source.data != content:
            source = Source(path, content)
            self._drop(path)
            while self._sources and self._size + len(content) > KEPT_BYTES:
                self._drop(next(iter(self._sources)))
            self._sources[path] = source
            self._size += len(content)
        self._sources.move_to_end(path)
        return source

    def release(self, path: Path) -> None:
        """Drops a file that is done, and old trees, in a pass over more than can be kept.

        Memory that is freed at once is reused while it is still in the processor's cache.
        """
        self._drop(path)
        parsed = sum(source.parsed_size for source in self._sources.values())
        while parsed > _PARSED_WHILE_STREAMING or self._size > _READ_WHILE_STREAMING:
            oldest = next(iter(self._sources))
            parsed -= self._sources[oldest].parsed_size
            self._drop(oldest)

    def _drop(self, path: Path) -> None:
        if source := self._sources.pop(path, None):
            self._size -= len(source.data)
