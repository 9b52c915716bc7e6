"""A project's files as they were read, with the changes made to them so far. Nothing here touches the disk's copy."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path

from exportable.config.discovery import context_files, python_files, resolved
from exportable.config.settings import Settings
from exportable.finding import Problem
from exportable.index.callers import Callers
from exportable.index.names import Names
from exportable.index.reach import Reach, find_reach
from exportable.index.summary import Summary, same_meanings, summarise
from exportable.project.cache import Cache
from exportable.project.parallel import spread, tuned_for_trees
from exportable.project.trees import RecentSources
from exportable.syntax.source import MAX_BYTES, Source, Unreadable

_INDEX = ("summaries", "names", "reach", "reached", "callers")


class Project:
    """Immutable: `changed` and `with_content` give a new one."""

    def __init__(self, files: Iterable[Path], originals: Mapping[Path, bytes], settings: Settings) -> None:
        self.settings = settings
        self.files = sorted(files)
        """Those to report on and to fix. The rest of the project is only read."""
        self.changes: Mapping[Path, bytes] = {}
        """The new content of each changed or added file."""
        self.read_problems: list[Problem] = []
        self.cache = Cache(settings)
        self._originals = originals
        self._is_as_loaded = True
        self._covered = frozenset(self.files)
        self._sources = RecentSources()
        self._known: dict[Path, tuple[bytes, Summary | Problem]] = {}
        self._line_maps: dict[Path, list[int]] = {}
        self._earlier: tuple[Names, Reach] | None = None

    @classmethod
    def load(cls, paths: Iterable[Path], settings: Settings, overlay: Mapping[Path, bytes] | None = None) -> Project:
        """`overlay` stands in for what is on disk, such as an editor's unsaved text; its files need not exist."""
        originals = {resolved(path): content for path, content in (overlay or {}).items()}
        paths = list(paths)
        given = [resolved(path) for path in paths if resolved(path) in originals]
        files = {*python_files([path for path in paths if resolved(path) not in originals], settings)}
        files.update(path for path in given if not settings.excludes(path))
        problems = []
        for path in sorted({*context_files(settings), *files} - originals.keys()):
            try:
                with path.open("rb") as file:
                    originals[path] = file.read(min(path.stat().st_size, MAX_BYTES) + 1)
            except OSError as error:
                if path in files:
                    problems.append(Problem(path, None, f"skipped, as it cannot be read ({error.strerror})"))
        project = cls(files & originals.keys(), originals, settings)
        project.read_problems = problems
        return project

    def covers(self, path: Path) -> bool:
        """Whether a file is one of those that the user asked to have checked."""
        return path in self._covered

    def original(self, path: Path) -> bytes | None:
        return self._originals.get(path)

    def content(self, path: Path) -> bytes:
        return self.changes[path] if path in self.changes else self._originals[path]

    def holds(self, path: Path) -> bool:
        return path in self._originals or path in self.changes

    @property
    def contents(self) -> Mapping[Path, bytes]:
        return {**self._originals, **self.changes}

    def changed(self, contents: Mapping[Path, bytes]) -> Project:
        """With fixes made."""
        project = self._successor()
        merged = {**self.changes, **contents}
        project.changes = {path: content for path, content in merged.items() if content != self.original(path)}
        return project

    def with_content(self, path: Path, content: bytes) -> Project:
        """As if the file had held this when it was read."""
        project = self._successor()
        project._originals = {**self._originals, path: content}
        project.changes = {other: changed for other, changed in self.changes.items() if other != path}
        if not (self.covers(path) or self.settings.excludes(path)):
            project._covered = self._covered | {path}
            project.files = sorted(project._covered)
        return project

    def _successor(self) -> Project:
        project = copy.copy(self)
        project._is_as_loaded = False
        project._line_maps = {}
        project._known = dict(self._known)
        if "reach" in vars(self):
            project._earlier = self.names, self.reach
        for name in _INDEX:
            project.__dict__.pop(name, None)
        return project

    def apart(self) -> Project:
        """A copy that another thread can use: it shares nothing that a check changes."""
        project = copy.copy(self)
        project._sources, project._known, project._line_maps = RecentSources(), dict(self._known), {}
        project.summaries, project.reach, project.names = self.summaries, self.reach, Names(self.summaries)
        project.callers = Callers(project.names, project.reach)
        return project

    def original_line(self, path: Path, line: int) -> int:
        """The line of the file as it was read that a line of the changed file comes from."""
        if path not in self.changes or path not in self._originals:
            return line
        if path not in self._line_maps:
            from exportable.project.patch import line_origins

            self._line_maps[path] = line_origins(self._originals[path], self.changes[path])
        origins = self._line_maps[path]
        return origins[min(max(line, 1), len(origins)) - 1]

    def source(self, path: Path) -> Source:
        """Raises `Unreadable`. The trees of recently used files are kept."""
        return self._sources.get(path, self.content(path))

    def release(self, path: Path) -> None:
        """Let go of a file's tree, during a pass over more files than can be kept."""
        self._sources.release(path)

    def summarise(self, path: Path) -> Summary | Problem:
        try:
            return summarise(self.source(path).tree)
        except Unreadable as error:
            return Problem(path, error.line, f"skipped, as {error}")

    @cached_property
    def summaries(self) -> Mapping[Path, Summary]:
        """Of every file that can be read."""
        contents = self.contents
        stale = {path: data for path, data in contents.items() if self._known.get(path, (None,))[0] != data}
        first_time = not self._known
        found = self.cache.summaries(stale) if first_time else {}
        missing = [path for path in stale if path not in found]
        with tuned_for_trees():
            found.update(zip(missing, spread(Project.summarise, self, missing), strict=True))
        self._known.update({path: (stale[path], summary) for path, summary in found.items()})
        if first_time and missing:
            self.cache.store_summaries(self._known)
        known = [(path, self._known[path][1]) for path in sorted(contents)]
        return {path: summary for path, summary in known if not isinstance(summary, Problem)}

    def problem(self, path: Path) -> Problem | None:
        """Why a file cannot be analysed."""
        return None if path in self.summaries or not isinstance(found := self._known[path][1], Problem) else found

    @cached_property
    def names(self) -> Names:
        """Most edits leave a file's summary as it was, and then so are the names and what is reached."""
        if self._earlier and not same_meanings(self._earlier[0].summaries, self.summaries):
            self._earlier = None
        return self._earlier[0] if self._earlier else Names(self.summaries)

    @cached_property
    def reach(self) -> Reach:
        summaries = self.summaries
        if (earlier := self._earlier) and earlier[0] is self.names:
            return earlier[1]
        key = self.cache.summaries_key(self.contents) if self._is_as_loaded else ""
        if not key or (reach := self.cache.reach(key, list(summaries))) is None:
            reach = find_reach(self.names, self.settings.root)
            if key:
                self.cache.store_reach(key, list(summaries), reach)
        return reach

    @cached_property
    def callers(self) -> Callers:
        return Callers(self.names, self.reach)

    @cached_property
    def reached(self) -> Mapping[Path, list[str]]:
        """By file, the qualified names of the functions that a model reaches."""
        found: dict[Path, list[str]] = {}
        for symbol in self.reach.callers:
            found.setdefault(symbol.path, []).append(symbol.name)
        return {path: sorted(names) for path, names in found.items()}

    def __getstate__(self) -> dict[str, object]:
        """Other processes parse for themselves."""
        return {**self.__dict__, "_sources": RecentSources()}

    def __copy__(self) -> Project:
        project = object.__new__(Project)
        project.__dict__.update(self.__dict__)
        return project
