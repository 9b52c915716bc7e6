"""Makes imports, `runpy`, `inspect` and TorchScript read candidate source from memory, and writes no `.pyc`."""

from __future__ import annotations

import contextlib
import difflib
import functools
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
from typing import Any, Callable, Iterator, Mapping, Sequence

from ..protocol.verdicts import Line
from . import swapping
from .frames import is_installed, unwritten, user_path
from .paths import real_path

_sources: dict[str, bytes] = {}
_loaded_as: dict[str, bytes] = {}
"""While other versions of some files are swapped in, the text that the script loaded for each."""
_cache_folder = ""


def source_of(path: str) -> bytes:
    content = _sources.get(real_path(path))
    if content is not None:
        return content
    with open(path, "rb") as file:
        return file.read()


def text_at(line: Line) -> str:
    lines = source_of(line[0]).splitlines()
    return lines[line[1] - 1].decode(errors="replace").strip() if line[1] <= len(lines) else ""


def holds(path: str) -> bool:
    return real_path(path) in _sources


def compiled(path: str) -> CodeType:
    return compile(_announced(path), path, "exec", dont_inherit=True)


def cached(path: str, purpose: str, make: Callable[[], bytes]) -> bytes:
    """What `make` gives for this text of a file. It is kept for the other processes and the later jobs of the run."""
    if not _cache_folder:
        return make()
    key = hashlib.sha256(os.fsencode(f"{purpose}\0{path}\0") + source_of(path)).hexdigest()
    kept = Path(_cache_folder, key)
    if not kept.exists():
        partial = kept.with_suffix(f".{os.getpid()}")
        partial.write_bytes(make())
        partial.replace(kept)
    return kept.read_bytes()


def _announced(path: str) -> bytes:
    """The source, which tracebacks and `inspect` will then show too."""
    source = source_of(path)
    if holds(path):
        lines = io.StringIO(importlib.util.decode_source(source)).readlines()
        linecache.cache[path] = (len(source), None, lines, path)  # with no time it is never read again from disk
    return source


def install(sources: Mapping[Path, bytes], scratch: str) -> None:
    global _cache_folder
    _sources.update({str(path): content for path, content in sources.items()})
    unwritten.update(_sources)
    _cache_folder = os.path.join(scratch, f"compiled-{sys.implementation.cache_tag}")
    os.makedirs(_cache_folder, exist_ok=True)
    plain_open_code = io.open_code
    io.open_code = lambda path: io.BytesIO(_announced(path)) if holds(path) else plain_open_code(path)
    loader: Any = importlib.machinery.SourceFileLoader
    plain_get_code = loader.get_code

    def get_code(self: Any, name: str) -> Any:
        if holds(self.path):
            return compiled(self.path)
        if is_installed(self.path) or os.path.exists(importlib.util.cache_from_source(self.path)):
            return plain_get_code(self, name)
        return marshal.loads(cached(self.path, "import", lambda: marshal.dumps(compiled(self.path))))

    loader.get_code = get_code
    sys.meta_path.append(_NewFiles())
    _update_preloaded()


def _update_preloaded() -> None:
    """Gives new code to a library that was imported ahead of the job. A second import would register things twice."""
    for filename, functions in swapping.live_functions(set(filter(is_installed, _sources))).items():
        with open(filename, "rb") as file, contextlib.suppress(swapping.CannotSwap):  # then the fix shows no effect
            swapping.swap(functions, file.read(), source_of(filename), _announced, contextlib.ExitStack())


@contextlib.contextmanager
def swapped_in(sources: Mapping[Path, bytes]) -> Iterator[None]:
    """In the block, the functions that are loaded from these files run this text. Raises `CannotSwap`."""
    before = dict(_sources)
    wanted = {**before, **{str(path): content for path, content in sources.items()}}
    paths = [path for path in wanted if wanted[path] != before.get(path)]
    with contextlib.ExitStack() as undo:
        undo.callback(_switch, before, {}, paths)
        _switch(wanted, {path: source_of(path) for path in paths if path in before or os.path.exists(path)}, paths)
        undo.callback(_unload, set(sys.modules), paths)
        for filename, functions in swapping.live_functions(_loaded_as).items():
            _announced(filename)
            swapping.swap(functions, loaded_source(filename), source_of(filename), _announced, undo)
        yield


def loaded_source(path: str) -> bytes:
    """The text that the script loaded, before any swap."""
    return _loaded_as.get(real_path(path)) or source_of(path)


def moved(line: Line) -> Line:
    """Where a line of the text that the script loaded is in the text that has been swapped in."""
    path, number = line
    if path in _loaded_as:
        for old, new, count in _unchanged_blocks(path):
            if old < number <= old + count:
                return path, number - old + new
    return line


@functools.lru_cache(maxsize=None)
def _unchanged_blocks(path: str) -> Sequence[tuple[int, int, int]]:
    old, new = _loaded_as[path].splitlines(), source_of(path).splitlines()
    return difflib.SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()


def _switch(sources: dict[str, bytes], loaded_as: dict[str, bytes], changed: list[str]) -> None:
    for table, content in ((_sources, sources), (_loaded_as, loaded_as)):
        table.clear()
        table.update(content)
    unwritten.update(sources)
    for filename in [name for name in linecache.cache if real_path(name) in changed]:
        del linecache.cache[filename]
        if holds(filename):
            _announced(filename)
    # What the worker has worked out from a file's text is kept in these.
    for name, module in list(sys.modules.items()):
        for value in vars(module).values() if name.startswith(__name__.partition(".")[0] + ".") else ():
            if type(value) is type(user_path):
                value.cache_clear()


def _unload(known: set[str], changed: list[str]) -> None:
    """A module that one version was the first to import must be imported anew for the next."""
    for name in sys.modules.keys() - known:
        if real_path(getattr(sys.modules[name], "__dict__", {}).get("__file__") or "") in changed:
            del sys.modules[name]


class _NewFiles:
    """Finds the modules that a fix adds, which are not on disk yet."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> Any:
        for folder in sys.path if path is None else path:
            file = os.path.abspath(os.path.join(folder, name.rpartition(".")[2] + ".py"))
            if holds(file):
                return importlib.util.spec_from_file_location(name, file)
        return None
