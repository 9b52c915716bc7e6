"""Follows what the script does to files and which programs it starts, so that a step that spoils a graph is named."""

from __future__ import annotations

import contextlib
import functools
import glob
import os
import re
import subprocess
import sys
import threading
import uuid
import zlib
from types import FrameType
from typing import Any, Iterator, NoReturn

from ..containment.container import Container
from ..containment.writes import WriteGuard
from ..protocol import folders
from ..protocol.verdicts import Stack
from ..system import frames
from ..system.paths import is_onnx_file, real_path, stamp
from ..system.wording import uncontained_write
from . import programs
from .events import Event, Events

_LARGEST_COPY = 2**27
_MOST_COPIES = 12
_ONLY_READS = re.compile(r"load.*|check.*|make_.*|run|__\w+__")


class Halted(BaseException):
    """The tool stops the script before a step that must not happen. It passes the script's `except Exception`."""


class Steps:
    """Each of the script's processes has one. It needs no torch."""

    def __init__(self, container: Container, directory: str, folder: str) -> None:
        self._container, self._directory, self._folder = container, os.path.realpath(directory), folder
        self.events = Events(folder)
        self.begun = os.stat(os.path.join(folder, folders.JOB)).st_mtime_ns
        """The time at which the run began, by the clock that stamps files."""
        self.writes = WriteGuard(container, self.begun, self.halt_at_write)
        self.main = os.getpid()
        """The process that an exception can end without leaving another one waiting. 0 in a Python that it started."""
        self.pythons: list[subprocess.Popen[Any]] = []
        self._running: Stack = []
        self._thread = threading.local()
        self._is_waiting = False
        self._copies = 0

    def install(self) -> None:
        programs.reach_children(os.environ, self._folder)
        self.writes.install()
        guards = self.writes.handlers()
        notes: dict[str, Any] = {
            "open": self._note_opening,
            "os.rename": lambda source, destination, *_: self._note_writer(destination),
            "shutil.copyfile": self._note_copy,
            "subprocess.Popen": lambda _, words, folder, variables: self._start(words, folder, variables),
            "os.system": self._start,
            "os.exec": lambda _, words, variables: self._start(words, None, variables),
        }

        def audit(event: str, arguments: tuple[Any, ...]) -> None:
            if (event in guards or event in notes) and not getattr(self._thread, "is_unaudited", False):
                with self._unaudited():
                    for handlers in (guards, notes):
                        if event in handlers:
                            handlers[event](*arguments)

        sys.addaudithook(audit)

    def halt_at_write(self, path: str) -> NoReturn:
        kind = "blocked graph" if is_onnx_file(path) else "blocked"
        self.halt(uncontained_write(path), kind)

    def halt(self, reason: str, kind: str = "blocked") -> NoReturn:
        """Stops the script. `reason` follows "where", and `kind` is that of the event."""
        if self._is_waiting:
            raise PermissionError(f"the script was stopped where {reason}")
        self.events.add(Event(kind, reason, frames.own_stack()))
        raise (Halted if os.getpid() == self.main else PermissionError)(reason)

    @contextlib.contextmanager
    def waiting_for_torch(self) -> Iterator[None]:
        """While the script waits for torch to capture or export, and for the tool, no step of its own is under way."""
        self.note_changed_graphs()
        tracer, was_waiting = sys.gettrace(), self._is_waiting
        sys.settrace(None if tracer == self._trace else tracer)
        self._is_waiting = True
        try:
            yield
        finally:
            self._is_waiting = was_waiting
            sys.settrace(tracer)

    def follow(self) -> None:
        """From here on, notice each call into a library for graphs."""
        sys.settrace(self._trace)

    def destinations(self) -> list[str]:
        """The files that exports were told to write so far."""
        return [event.path for event in self.events.read("started") if event.path]

    def note_changed_graphs(self) -> None:
        """Record the graph files that have changed, with the step that was under way."""
        with self._unaudited():
            events = self.events.read("opened", "exported", "changed")
            written = [path for path in self._container.files() if is_onnx_file(path) and self._is_new(path)]
            for path in dict.fromkeys([*written, *self.destinations()]):
                own = [event for event in events if event.path == path]
                if own or self._is_new(path):
                    now = graph_stamp(path)
                    if now is not None and all(event.stamp != now for event in own):
                        self._note_change(path, own[-1].stack if own and own[-1].kind == "opened" else ())

    @contextlib.contextmanager
    def _unaudited(self) -> Iterator[None]:
        """In the block, the worker's own use of files is not taken for the script's."""
        before, self._thread.is_unaudited = getattr(self._thread, "is_unaudited", False), True
        try:
            yield
        finally:
            self._thread.is_unaudited = before

    def _is_new(self, path: str) -> bool:
        """Whether the file's content is from this run. One that was only moved is as old as it was."""
        now = stamp(path)
        return now is not None and now[1] >= self.begun and self._container.allows(os.path.realpath(path))

    def _is_graph(self, path: str) -> bool:
        return is_onnx_file(path) or path in self.destinations()

    def _note_opening(self, file: Any, mode: Any, flags: int) -> None:
        if flags & (os.O_WRONLY | os.O_RDWR) and not isinstance(file, int):
            self._note_writer(file)

    def _note_writer(self, file: Any) -> None:
        path = os.path.realpath(os.fsdecode(file))
        if not self._is_waiting and self._is_graph(path):
            self.events.add(Event("opened", path, frames.own_stack()))

    def _note_copy(self, source: Any, destination: Any) -> None:
        source, path = os.fsdecode(source), os.path.realpath(os.fsdecode(destination))
        if not self._is_waiting and self._is_graph(path) and os.path.isfile(source) and not self._is_new(source):
            self.events.add(Event("backup", path, stamp=checksum(source)))

    def _note_change(self, path: str, writer: Any) -> None:
        copy = ""
        with contextlib.suppress(Exception):  # it may be half written, or no graph at all
            from ..export.keep import keep_graph, weight_files

            size = os.path.getsize(path)
            if size <= _LARGEST_COPY and (
                copy := self._place_for_copy(size + sum(map(os.path.getsize, weight_files(path))))
            ):
                keep_graph(path, copy)
        self.events.add(Event("changed", path, writer or self._running, graph_stamp(path), copy))

    def _place_for_copy(self, size: int) -> str:
        """A path for a copy of a graph. Empty where a copy would cost too much."""
        self._copies += 1
        if size > _LARGEST_COPY or self._copies > _MOST_COPIES:
            return ""
        os.makedirs(os.path.join(self._folder, "steps"), exist_ok=True)
        return os.path.join(self._folder, "steps", f"{uuid.uuid4().hex}.onnx")

    def _start(self, command: Any, folder: Any = None, variables: Any = None) -> None:
        if self._is_waiting:
            return
        programs.reach_children(os.environ if variables is None else variables, self._folder)
        starter, is_users = _starter()
        if not is_users:
            return
        self.note_changed_graphs()
        commands, base = programs.commands(command), os.path.abspath(os.fsdecode(folder or "."))
        for words in commands:
            self._before_command(words, base)
        self._running = frames.own_stack()
        if starter and any(programs.PYTHON.fullmatch(os.path.basename(words[0])) for words in commands):
            self.pythons.append(starter)

    def _before_command(self, words: list[str], base: str) -> None:
        program = os.path.basename(words[0])
        names = [re.split("[=<>]", word)[-1] for word in words[1:]]
        paths = [os.path.join(base, os.path.expanduser(name)) for name in names if name and "\0" not in name]
        has_graph = any(self._is_graph(os.path.realpath(path)) for path in paths) and self.events.read("started")
        if has_graph and not programs.works_on_files(words[0], self._directory):
            self.halt(f"it hands the graph to another program, {program}", "handed over")
        if not self._container.is_enforced and not programs.writes_only_where_told(words):
            self.halt(f"it starts {program}, whose writes cannot be contained on this system")
        for name in programs.files_written(words):
            pattern = os.path.join(base, os.path.expanduser(name))
            for path in glob.glob(pattern) or [pattern]:
                if not self.writes.prepare(path):
                    self.halt_at_write(real_path(path))
        for path in paths if self._container.copy else ():
            if self._is_graph(path):  # any program that is given a graph may replace it
                self.writes.prepare(path)

    def _trace(self, frame: FrameType, event: str, _: Any) -> Any:
        caller = frame.f_back
        if not _is_for_graphs(frame.f_code.co_filename) or not caller or _is_for_graphs(caller.f_code.co_filename):
            return None
        if not frames.user_path(caller.f_code.co_filename):
            return None
        reads = bool(_ONLY_READS.fullmatch(frame.f_code.co_name))
        may_write = any(_names_an_output(value, reads) for value in _arguments(frame))
        if reads and not may_write:
            return None
        if may_write:
            self.note_changed_graphs()
            self._prepare_for_library(frame)
        self._running = frames.own_stack()
        frame.f_trace_lines = False
        return functools.partial(self._returned, may_write)

    def _prepare_for_library(self, frame: FrameType) -> None:
        """A library may write any graph file that it is given, and from compiled code, which announces nothing."""
        paths = [os.fsdecode(value) for value in _arguments(frame) if isinstance(value, (str, os.PathLike))]
        for path in filter(is_onnx_file, paths):
            if not self.writes.prepare(path) and not self._container.is_enforced:
                self.halt_at_write(real_path(path))

    def _returned(self, may_have_written: bool, frame: FrameType, event: str, result: Any) -> None:
        if event != "return":
            return
        for model in result if type(result) is tuple else (result,):
            if type(model).__name__ == "ModelProto":
                with contextlib.suppress(Exception), self._unaudited():  # such as one over protobuf's 2 GB
                    if copy := self._place_for_copy(model.ByteSize()):
                        with open(copy, "wb") as file:
                            file.write(model.SerializeToString())
                        self.events.add(Event("made", stack=self._running, copy=copy))
        if may_have_written:
            self.note_changed_graphs()


def checksum(path: str) -> list[int]:
    total = 0
    with open(path, "rb") as file:
        while chunk := file.read(2**24):
            total = zlib.crc32(chunk, total)
    return [os.path.getsize(path), total]


def graph_stamp(path: str) -> list[int] | None:
    """Changes when the graph does, or a file beside it that is named after it, as its weights usually are."""
    if not os.path.isfile(path):
        return None
    return [number for file in (path, path + ".data", path + "_data") for number in stamp(file) or ()]


def _names_an_output(value: Any, reads: bool) -> bool:
    """Whether a library may write a file, given this argument."""
    if type(value).__name__ == "SessionOptions":
        return bool(value.optimized_model_filepath)
    return isinstance(value, (str, os.PathLike)) and not reads


@functools.lru_cache(maxsize=None)
def _is_for_graphs(filename: str) -> bool:
    return bool(re.search(r"-packages[\\/][^\\/]*onnx", filename))


def _arguments(frame: FrameType) -> list[Any]:
    """The arguments of a call that has just begun. A decorator holds them in its `*args` and `**kwargs`."""
    values = list(frame.f_locals.values())
    inner = [value.values() if type(value) is dict else value for value in values if type(value) in (dict, tuple)]
    return [*values, *(item for items in inner if len(items) < 64 for item in items)]


def _starter() -> tuple[Any, bool]:
    """The `Popen` that is starting a program, and whether the user's code is behind it, not torch's."""
    frame: FrameType | None = sys._getframe()
    popen = None
    while frame is not None:
        filename = frame.f_code.co_filename
        if frame.f_code.co_name == "_execute_child":
            popen = frame.f_locals.get("self")
        if frames.user_path(filename) or (frames.is_installed(filename) and not frames.is_workers(filename)):
            return popen, bool(frames.user_path(filename))
        frame = frame.f_back
    return popen, False
