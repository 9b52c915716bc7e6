"""Makes imports, `inspect` and TorchScript read candidate source from memory, and writes no `.pyc`."""

from __future__ import annotations

import hashlib
import importlib.machinery
import importlib.util
import io
import linecache
import marshal
import os
import sys
from types import CodeType
from typing import Any, Sequence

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


def compiled(path: str) -> CodeType:
    source = source_of(path)
    if os.path.realpath(path) in _sources:
        lines = io.StringIO(importlib.util.decode_source(source)).readlines()
        linecache.cache[path] = (len(source), None, lines, path)  # with no time it is never read again from disk
    return compile(source, path, "exec", dont_inherit=True)


def install(sources: dict[str, bytes], cache: str) -> None:
    """`cache` is a scratch folder that keeps compiled modules from one job to the next."""
    _sources.update(sources)
    unwritten.update(sources)
    os.makedirs(cache, exist_ok=True)
    loader: Any = importlib.machinery.SourceFileLoader
    plain_get_code = loader.get_code

    def get_code(self: Any, name: str) -> Any:
        if os.path.realpath(self.path) in _sources:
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
