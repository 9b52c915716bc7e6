"""Makes imports, `runpy`, `inspect` and TorchScript read candidate source from memory, and writes no `.pyc`."""

from __future__ import annotations

import hashlib
import importlib.machinery
import importlib.util
import io
import linecache
import marshal
import os
import sys
from pathlib import Path
from types import CodeType
from typing import Any, Mapping, Sequence

from ..protocol import Line
from .frames import is_installed, unwritten

_sources: dict[str, bytes] = {}


def source_of(path: str) -> bytes:
    content = _sources.get(os.path.realpath(path))
    if content is not None:
        return content
    with open(path, "rb") as file:
        return file.read()


def text_at(line: Line) -> str:
    lines = source_of(line[0]).splitlines()
    return lines[line[1] - 1].decode(errors="replace").strip() if line[1] <= len(lines) else ""


def holds(path: str) -> bool:
    return os.path.realpath(path) in _sources


def compiled(path: str) -> CodeType:
    return compile(_announced(path), path, "exec", dont_inherit=True)


def _announced(path: str) -> bytes:
    """The source, which tracebacks and `inspect` will then show too."""
    source = source_of(path)
    if holds(path):
        lines = io.StringIO(importlib.util.decode_source(source)).readlines()
        linecache.cache[path] = (len(source), None, lines, path)  # with no time it is never read again from disk
    return source


def install(sources: Mapping[Path, bytes], scratch: str) -> None:
    _sources.update({str(path): content for path, content in sources.items()})
    unwritten.update(_sources)
    cache = os.path.join(scratch, f"compiled-{sys.implementation.cache_tag}")  # from one job to the next
    os.makedirs(cache, exist_ok=True)
    plain_open_code = io.open_code
    io.open_code = lambda path: io.BytesIO(_announced(path)) if holds(path) else plain_open_code(path)
    loader: Any = importlib.machinery.SourceFileLoader
    plain_get_code = loader.get_code

    def get_code(self: Any, name: str) -> Any:
        if holds(self.path):
            return compiled(self.path)
        if is_installed(self.path) or os.path.exists(importlib.util.cache_from_source(self.path)):
            return plain_get_code(self, name)
        kept = os.path.join(cache, hashlib.sha256(os.fsencode(self.path) + source_of(self.path)).hexdigest())
        if os.path.exists(kept):
            with open(kept, "rb") as file:
                return marshal.loads(file.read())
        code = compiled(self.path)
        with open(f"{kept}.{os.getpid()}", "wb") as output:
            marshal.dump(code, output)
        os.replace(output.name, kept)
        return code

    loader.get_code = get_code
    sys.meta_path.append(_NewFiles())


class _NewFiles:
    """Finds the modules that a fix adds, which are not on disk yet."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> Any:
        for folder in sys.path if path is None else path:
            file = os.path.realpath(os.path.join(folder, name.rpartition(".")[2] + ".py"))
            if file in _sources:
                return importlib.util.spec_from_file_location(name, file)
        return None
