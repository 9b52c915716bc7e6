"""Has the journal keep each of the user's files before the script changes it.

The script works on the real paths. Python announces each open, removal and renaming as an audit event, however the
script spells it. Compiled code and other programs announce nothing, so the graphs within their reach are copied first.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import sys
import threading
from typing import Any, Callable, Iterable, Iterator

from ..system import frames
from .events import Event, Events
from .journal import Journal, is_within

GRAPH = re.compile(r"\.(onnx|ort)$", re.IGNORECASE)
_GRAPH_OR_WEIGHTS = re.compile(r"\.(onnx|ort|pt2)([._]data)?$", re.IGNORECASE)
_NOT_THE_USERS = re.compile(r"\..+|__pycache__|cache|(site|dist)-packages|node_modules")
_MOST_LISTED_FOLDERS = 300
_MOST_COPIED = 2**27  # bytes, of graphs that nothing points to


class FileGuard:
    def __init__(self, directory: str, scratch: str, journal: Journal, events: Events) -> None:
        self._directory, self._scratch = os.path.realpath(directory), scratch
        self.journal, self._events = journal, events
        self._removed_folders: list[str] = []
        self._thread = threading.local()
        self._copied = 0
        self.listing: dict[str, set[str]] | None = None
        """The files in each nearby folder when the script last got control. None until it could write one unseen."""

    def install(self, more: dict[str, Callable[..., None]]) -> None:
        """`more` has the handlers of other audit events."""
        handlers: dict[str, Callable[..., None]] = {
            "open": self._open,
            "os.truncate": lambda file, length: self._open(file, None, os.O_WRONLY | os.O_TRUNC * (length == 0)),
            "os.remove": self._remove,
            "os.rmdir": self._remove,
            "os.mkdir": self._make_folder,
            "os.rename": self._rename,
            "os.link": self._link,
            "os.symlink": self._link,
            # From Python 3.12 this is `shutil.copy2` on Windows, and it opens no file in Python.
            "_winapi.CopyFile2": lambda source, file, flags: self._open(file, None, os.O_WRONLY | os.O_TRUNC),
            "shutil.rmtree": self._remove_tree,
            **more,
        }

        def audit(event: str, arguments: tuple[Any, ...]) -> None:
            if event in handlers and not getattr(self._thread, "is_paused", False):
                with self.paused():
                    handlers[event](*arguments)

        sys.addaudithook(audit)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """For the worker's own use of files."""
        before, self._thread.is_paused = getattr(self._thread, "is_paused", False), True
        try:
            yield
        finally:
            self._thread.is_paused = before

    def destinations(self) -> list[str]:
        """The files that exports were told to write so far, with "" for one that was told none."""
        return [event.path for event in self._events.read("started")]

    def is_graph(self, path: str) -> bool:
        return bool(GRAPH.search(path)) or path in self.destinations()

    def nearby(self, folders: Iterable[str] = ()) -> dict[str, set[str]]:
        """The files in these folders, the exports' and the project's, nearest first."""
        pending = [*folders, *(os.path.dirname(path) for path in self.destinations() if path)]
        pending = list(dict.fromkeys([*pending, os.getcwd(), self._directory]))
        found = {}
        for folder in itertools.islice(pending, _MOST_LISTED_FOLDERS):
            with contextlib.suppress(OSError), os.scandir(folder) as listed:
                entries = list(listed)
                inner = [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]
                pending += [path for path in sorted(inner) if path not in pending and self._holds(path)]
                found[folder] = {entry.path for entry in entries}
        return found

    def note_if_new(self, path: str) -> None:
        """Compiled code may have made the file. Where its folder was not listed, it may be the user's."""
        if path not in (self.listing or {}).get(os.path.dirname(path), {path}):
            self.journal.add(path, "new")

    def shield_nearby(self, paths: Iterable[str]) -> None:
        """A large graph is copied only if it is named after an export: then the script is about to write as much."""
        stems = tuple(os.path.splitext(path)[0] for path in self.destinations() if path)
        for path in filter(_GRAPH_OR_WEIGHTS.search, paths):
            if path not in self.journal.entries() and os.path.isfile(path) and not os.path.islink(path):
                with contextlib.suppress(OSError):  # what cannot be read is not the script's to write
                    size = 0 if path.startswith(stems) else os.path.getsize(path)
                    is_cheap = self._copied + size <= _MOST_COPIED
                    self._copied += size * is_cheap
                    self.journal.keep(path, copy=is_cheap)

    def shield(self, path: str) -> None:
        """Compiled code or another program is given this path, and may write there and put weights beside it."""
        for one in (path, path + ".data", path + "_data") if self._is_protected(path) else ():
            if os.path.isfile(one):
                self.note_if_new(one)
                self.journal.keep(one, copy=True)
                self.journal.detach(one, with_content=True)
            elif not os.path.lexists(one) and self.is_graph(path):
                self.journal.add(one, "new")

    def _holds(self, path: str) -> bool:
        """Whether the path is in the project, outside its caches and hidden folders."""
        if not is_within(path, self._directory) or is_within(path, self._scratch):
            return False
        return not any(map(_NOT_THE_USERS.fullmatch, path[len(self._directory) :].split(os.sep)))

    def _is_protected(self, path: str) -> bool:
        if not path or is_within(path, self._scratch) or is_within(path, self.journal.folder):
            return False
        if self._holds(path) or any(is_within(path, folder) for folder in self._removed_folders):
            return True
        if os.path.dirname(path) in map(os.path.dirname, self.destinations()):
            return True
        return bool(_GRAPH_OR_WEIGHTS.search(path)) and ".cache" not in path.split(os.sep)

    def _remember(self, path: str, may_stay: bool = True) -> None:
        if os.path.isdir(path) and not os.path.islink(path):
            self.journal.add(path, "folder")
        elif os.path.isfile(path) or os.path.islink(path):
            self.note_if_new(path)
            self.journal.keep(path)
        elif not os.path.lexists(path):
            # What comes before the first export, such as a download, is worth having for the next try.
            stays = may_stay and not self.destinations() and not _GRAPH_OR_WEIGHTS.search(path)
            self.journal.add(path, "free" if stays else "new")

    def _note_writer(self, path: str) -> None:
        if self.is_graph(path):
            self._events.add(Event("opened", path, frames.own_stack()))

    def _open(self, file: Any, mode: Any, flags: int) -> None:
        if not flags & (os.O_WRONLY | os.O_RDWR) or isinstance(file, int):
            return
        path = os.path.realpath(os.fsdecode(file))
        if not self._is_protected(path):
            return
        if os.path.isfile(path) and path not in self.journal.entries() and not _GRAPH_OR_WEIGHTS.search(path):
            is_log_or_data = flags & os.O_APPEND or not (flags & os.O_TRUNC or self.destinations())
            if is_log_or_data and not self.is_graph(path):  # it loses nothing, and would have to be copied
                return
        self._remember(path)
        self.journal.detach(path, with_content=not flags & os.O_TRUNC)
        self._note_writer(path)

    def _remove(self, file: Any, folder_descriptor: int | None = None) -> None:
        # Only `rmtree` is known to work from a descriptor, and it is announced as a whole.
        if folder_descriptor in (None, -1) and self._is_protected(path := located(file)) and os.path.lexists(path):
            self._remember(path)

    def _remove_tree(self, folder: Any, *_: Any) -> None:
        paths = _tree(located(folder))
        if any(_GRAPH_OR_WEIGHTS.search(path) and self._is_protected(path) for path in paths):
            self._removed_folders.append(paths[0])
        for path in paths:
            self._remove(path)

    def _make_folder(self, folder: Any, *_: Any) -> None:
        if not os.path.lexists(path := located(folder)) and self._is_protected(path):
            self.journal.add(path, "new folder")

    def _link(self, source: Any, destination: Any, *_: Any) -> None:
        if not os.path.lexists(path := located(destination)) and self._is_protected(path):
            self._remember(path)

    def _rename(self, source: Any, destination: Any, *_: Any) -> None:
        source, destination = located(source), located(destination)
        for old in _tree(source):
            new = destination + old[len(source) :]
            self._remove(old)
            entry = self.journal.entries().get(old)
            is_users = entry is not None and entry.kind in ("kept", "folder")
            if is_users or self._is_protected(new):
                if os.path.isdir(old) and not os.path.lexists(new):
                    self.journal.add(new, "new folder")
                self._remember(new, may_stay=not is_users)
                self._note_writer(new)


def located(file: Any) -> str:
    """The absolute path, with the links among its folders followed."""
    folder, name = os.path.split(os.path.abspath(os.fsdecode(file)))
    return os.path.join(os.path.realpath(folder), name)


def _tree(path: str) -> list[str]:
    walk = () if os.path.islink(path) else os.walk(path)
    return [path, *(os.path.join(folder, name) for folder, inner, files in walk for name in (*inner, *files))]
