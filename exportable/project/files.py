"""A project's files as they were read, with the changes made to them so far. Nothing here touches the disk's copy."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from exportable.config.discovery import context_files, python_files, resolved
from exportable.config.paths import in_order
from exportable.config.settings import Settings
from exportable.finding import Problem
from exportable.project.cache import Cache
from exportable.project.indexing import Index, build_index
from exportable.project.parallel import spread, tuned_for_trees
from exportable.project.skipping import skipped, skipped_folder
from exportable.project.trees import KEPT_BYTES, RecentSources
from exportable.syntax.cells import CELL_START, MAX_NOTEBOOK_BYTES, cell_at, is_notebook
from exportable.syntax.source import MAX_BYTES, Source, Unreadable, split_lines

if TYPE_CHECKING:
    from exportable.project.notebook import Notebook

_Result = TypeVar("_Result")


@dataclass(frozen=True, eq=False, repr=False)
class Project:
    files: Sequence[Path]
    """Those to report on and to fix, sorted. The rest of the project is only read."""
    _originals: Mapping[Path, bytes]
    settings: Settings
    read_problems: Sequence[Problem] = ()
    changes: Mapping[Path, bytes] = field(default_factory=dict)
    """The new content of each changed or added file. The content of a notebook is its code: see `saved`."""
    notebooks: Mapping[Path, Notebook] = field(default_factory=dict)
    """Those among `files`."""
    _sources: RecentSources = field(default_factory=RecentSources)
    _earlier: Index | None = None
    """That of the version which this one was made from."""

    @classmethod
    def load(cls, paths: Iterable[Path], settings: Settings, overlay: Mapping[Path, bytes] | None = None) -> Project:
        """Reads the project around some paths.

        `overlay` stands in for what is on disk, such as an editor's unsaved text; its files need not exist.
        """
        unsaved = {resolved(path): content for path, content in (overlay or {}).items()}
        paths = list(paths)
        given = [resolved(path) for path in paths if resolved(path) in unsaved]
        on_disk = [path for path in paths if resolved(path) not in unsaved]
        problems: list[Problem] = []
        files = set(python_files(on_disk, settings, lambda error: problems.append(skipped_folder(error))))
        files.update(path for path in given if not settings.excludes(path))
        is_whole = settings.root in map(resolved, on_disk)
        originals, notebooks = {}, {}
        for path in in_order({*files, *unsaved, *(() if is_whole else context_files(settings))}):
            data = None
            try:
                data = unsaved[path] if path in unsaved else _read(path)
                originals[path], notebook = _python_in(path, data)
            except Unreadable as error:
                if path in files:
                    problems.append(skipped(path, data, error))
                continue
            if notebook and path in files:
                notebooks[path] = notebook
        return cls(in_order(files & originals.keys()), originals, settings, problems, notebooks=notebooks)

    def covers(self, path: Path) -> bool:
        """Whether a file is one of those that the user asked to have checked."""
        return path in self._covered

    def original(self, path: Path) -> bytes | None:
        return self._originals.get(path)

    def content(self, path: Path) -> bytes:
        return self.changes[path] if path in self.changes else self._originals[path]

    def saved(self, path: Path) -> bytes:
        """What writing the file would put on disk."""
        return self.notebooks[path].saved(self.content(path)) if path in self.notebooks else self.content(path)

    def as_loaded(self, path: Path) -> bytes | None:
        """The bytes that were on disk. For a notebook that is its JSON."""
        return self.notebooks[path].data if path in self.notebooks else self.original(path)

    def cell_at(self, path: Path, line: int) -> tuple[int | None, int]:
        """The notebook cell that holds a line of a file's content, and the number of lines above that cell."""
        return cell_at(self.content(path), line) if path in self.notebooks else (None, 0)

    def lines(self, path: Path, cell: int | None) -> Sequence[str]:
        """The lines of a file or of one cell, as the user sees them."""
        if cell is None:
            return self.source(path).lines
        return split_lines(self.notebooks[path].cells(self.content(path))[cell - 1])

    def holds(self, path: Path) -> bool:
        return path in self._originals or path in self.changes

    @cached_property
    def contents(self) -> Mapping[Path, bytes]:
        return {**self._originals, **self.changes}

    def changed(self, contents: Mapping[Path, bytes]) -> Project:
        """The project with new contents for some files, as after fixes."""
        changes = {path: new for path, new in {**self.changes, **contents}.items() if new != self.original(path)}
        return replace(self, changes=changes, _earlier=self._latest_index)

    def with_content(self, path: Path, content: bytes) -> Project:
        """The project as if the file had held this when it was read."""
        return replace(
            self,
            files=self.files if self.covers(path) or self.settings.excludes(path) else sorted([*self.files, path]),
            _originals={**self._originals, path: content},
            changes={other: changed for other, changed in self.changes.items() if other != path},
            notebooks={other: notebook for other, notebook in self.notebooks.items() if other != path},
            _earlier=self._latest_index,
        )

    def draft(self, path: Path, content: bytes, functions: Iterable[str]) -> Project:
        """The project with one file edited, but not indexed again, and with only these functions of it reached."""
        edited = self.with_content(path, content)
        reached = {path: sorted(set(functions).intersection(self.index.reached.get(path, ())))}
        return replace(edited, _earlier=replace(self.index, contents=edited.contents, reached=reached))

    def for_another_thread(self) -> Project:
        """A copy that another thread can use: it shares nothing that a check changes."""
        return replace(self, _sources=RecentSources(), _earlier=self.index.for_another_thread())

    def original_line(self, path: Path, line: int, cell: int | None = None) -> int:
        """The line of the file or cell as it was read that a line of the changed one comes from."""
        if path not in self.changes or path not in self._originals:
            return line
        from exportable.project.lines import line_origins

        old, new = self._originals[path], self.changes[path]
        if cell is not None:
            old, new = (code.split(CELL_START.encode())[cell] for code in (old, new))
        origins = line_origins(old, new)
        return origins[min(max(line, 1), len(origins)) - 1]

    def source(self, path: Path) -> Source:
        """Raises `Unreadable`. The trees of recently used files are kept."""
        return self._sources.get(path, self.content(path))

    def fit_in_memory(self, paths: Iterable[Path]) -> bool:
        """Whether the trees of all these files can be kept."""
        return self._size(paths) <= KEPT_BYTES

    def each(self, work: Callable[[Project, Path], _Result], paths: Sequence[Path]) -> list[_Result]:
        """`work` for each file, in order. Where there is much of it, other processes do it, on copies."""
        self.index  # noqa: B018 (worked out once, before it is copied)
        streamed = not self.fit_in_memory(paths)
        return spread(partial(self._work_on, work, streamed), paths, self._size(paths))

    @cached_property
    def cache(self) -> Cache:
        return Cache(self.settings)

    @cached_property
    def index(self) -> Index:
        if self._earlier and self._earlier.contents == self.contents:
            return self._earlier
        with tuned_for_trees():
            return build_index(self.contents, self._sources, self.cache, self._earlier)

    @property
    def _latest_index(self) -> Index | None:
        return self.index if "index" in vars(self) else self._earlier

    @cached_property
    def _covered(self) -> frozenset[Path]:
        return frozenset(self.files)

    def _size(self, paths: Iterable[Path]) -> int:
        return sum(len(self.content(path)) for path in paths)

    def _work_on(self, work: Callable[[Project, Path], _Result], streamed: bool, path: Path) -> _Result:
        result = work(self, path)
        if streamed:
            self._sources.release(path)
        return result


def _read(path: Path) -> bytes:
    """A file's bytes. Of a file that is too large, only enough to show that it is."""
    limit = MAX_NOTEBOOK_BYTES if is_notebook(path) else MAX_BYTES
    try:
        with open(path, "rb") as file:
            return file.read(min(os.fstat(file.fileno()).st_size, limit) + 1)
    except OSError as error:
        raise Unreadable(f"it cannot be read ({error.strerror})") from None


def _python_in(path: Path, data: bytes) -> tuple[bytes, Notebook | None]:
    """A file's Python, and the notebook that holds it."""
    if not is_notebook(path):
        return data, None
    from exportable.project.notebook import Notebook

    notebook = Notebook(data)
    return notebook.code, notebook
