"""Looks at each write before it happens: prepares the scratch copy for it, or stops it if it cannot be contained.

Python announces each write as an audit event, however the script spells it.
"""

from __future__ import annotations

import contextlib
import errno
import functools
import os
import re
import shutil
import stat
import sys
import traceback
from pathlib import Path
from typing import Any, Callable, NoReturn

from ..system import frames, imports
from ..system.paths import in_users_terms, is_onnx_file, is_within, real_path
from .container import Container
from .scratch_copy import ScratchCopy

_REPLACING = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
_TORCHS_CACHING = re.compile(r"torch[\\/](hub|_inductor|utils[\\/]cpp_extension)")
_COMPILED_WRITERS = {
    # module: the owner in it, the function, and which argument names the file
    "torch": [("_C.PyTorchFileWriter", "__init__", 1), ("_C.ScriptFunction", "save", 1)]
    + [("_C.ScriptModule", name, 1) for name in ("save", "_save_for_mobile")],
    "onnxruntime": [("InferenceSession", "__init__", 2)],
    "safetensors": [("", "serialize_file", 1)],
    "cv2": [("", "imwrite", 0)],
}


class WriteGuard:
    def __init__(self, container: Container, begun: int, refuse: Callable[[str], NoReturn]) -> None:
        """`begun` is the file time at which the run began. `refuse` is told the file that stops it, and raises."""
        self._container, self._begun, self._refuse = container, begun, refuse
        self._copy = ScratchCopy(container.copy) if container.copy else None

    def handlers(self) -> dict[str, Callable[..., None]]:
        """The function that handles each kind of write, by the name of their audit event."""
        return {
            "open": self.opening,
            "os.truncate": lambda file, length: self._changing(file),
            **dict.fromkeys(("os.chmod", "os.chown", "os.utime", "os.setxattr"), self._changing),
            "sqlite3.connect": self._connecting,
            "os.remove": self._changing_entry,
            "os.mkdir": self._making_folder,
            "os.rmdir": self._removing_folder,
            "shutil.rmtree": self._removing_folder,
            "os.rename": self._renaming,
            "os.link": self._linking,
            "os.symlink": lambda source, destination, folder: self._changing_entry(destination, folder),
            # From Python 3.12 this is `shutil.copy2` on Windows, and it opens no file in Python.
            "_winapi.CopyFile2": lambda source, file, flags: self.opening(file, None, _REPLACING),
        }

    def install(self) -> None:
        """Makes what the audit events do not cover work as it would on the real files."""
        for module, writers in _COMPILED_WRITERS.items():
            imports.when_imported(module, functools.partial(_announce, writers))
        if not self._copy:
            os.rename, os.replace = map(_across_overlays, (os.rename, os.replace))

    def prepare(self, path: str, with_content: bool = True) -> bool:
        """Readies the copy for a write to this path. Returns whether the write is contained."""
        path = os.path.join(os.getcwd(), path)
        if self._copy and not self._may_write(path):
            self._copy.detach(path, with_content)
        return self._may_write(path) or _is_device(path)

    def prepare_entry(self, path: str) -> bool:
        """The same for making, removing or renaming, which changes the folder and not what a link in it leads to."""
        folder, name = os.path.split(os.path.join(os.getcwd(), path).rstrip(os.sep))

        def is_allowed() -> bool:
            entry = os.path.join(os.path.realpath(folder), name)
            return self._container.allows(entry) and not self._is_no_download(entry)

        if self._copy and not is_allowed():
            self._copy.detach(folder)
        return is_allowed()

    def substitute(self, path: str, content: bytes) -> None:
        """Gives the script another version of a file, where that can be done without touching the real one."""
        path = self._copy.inside(path) if self._copy else path
        self.prepare(path, with_content=False)
        if self._container.hides(os.path.realpath(path)):
            with contextlib.suppress(OSError):  # an import still finds it, in memory
                os.makedirs(os.path.dirname(path), exist_ok=True)
                Path(path).write_bytes(content)

    def opening(self, file: Any, mode: Any, flags: int) -> None:
        if flags & (os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC) and not isinstance(file, int):
            self._require(os.fsdecode(file), with_content=not flags & os.O_TRUNC)

    def _may_write(self, path: str) -> bool:
        resolved = os.path.realpath(path)
        return self._container.allows(resolved) and not self._is_no_download(resolved)

    def _is_no_download(self, path: str) -> bool:
        """Whether this is the script's own change to what a cache already held, or a graph that it puts there."""
        if not any(is_within(path, cache) for cache in self._container.caches) or _is_library_at_work():
            return False
        inside = (os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names)
        files = inside if os.path.isdir(path) else filter(os.path.lexists, [path])
        is_graph = is_onnx_file(path) or path.lower().endswith(".pt2")
        return is_graph or any(os.lstat(file).st_mtime_ns < self._begun for file in files)

    def _require(self, path: str, with_content: bool = True) -> None:
        if not self.prepare(path, with_content):
            self._refuse(real_path(path))

    def _changing(self, file: Any, *_: Any) -> None:
        if not isinstance(file, int):
            self._require(os.fsdecode(file))

    def _connecting(self, database: Any) -> None:
        if self._copy and not self._container.is_enforced:
            self._changing(database)
        else:  # it may only be read, and the system refuses a write
            self.prepare(os.fsdecode(database))

    def _changing_entry(self, file: Any, descriptor: int | None = None) -> None:
        # Only `rmtree` is known to work from a descriptor, and it is announced as a whole.
        if descriptor in (None, -1) and not self.prepare_entry(os.fsdecode(file)):
            self._refuse(in_users_terms(os.path.abspath(os.fsdecode(file))))

    def _making_folder(self, folder: Any, mode: int, descriptor: int | None) -> None:
        if not os.path.lexists(folder) and os.path.isdir(os.path.dirname(os.path.abspath(folder))):
            self._changing_entry(folder, descriptor)

    def _removing_folder(self, folder: Any, descriptor: int | None = None) -> None:
        if descriptor in (None, -1) and os.path.lexists(folder):
            self._changing(folder)
            self._changing_entry(folder)

    def _renaming(self, source: Any, destination: Any, from_folder: int, to_folder: int) -> None:
        self._changing_entry(source, from_folder)
        self._changing_entry(destination, to_folder)

    def _linking(self, source: Any, destination: Any, from_folder: int, to_folder: int) -> None:
        self._changing(source)  # a write to the new name would reach the file
        self._changing_entry(destination, to_folder)


def _is_library_at_work() -> bool:
    """Whether an installed library makes this write, as one does that keeps its cache up to date."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        filename = frame.f_code.co_filename
        if _TORCHS_CACHING.search(filename):
            return True
        if frames.user_path(filename) and not re.search(r"-packages[\\/](safetensors|onnx)", filename):
            return frames.is_installed(filename)
    return False


def _is_device(path: str) -> bool:
    """Whether a path is no ordinary file, such as /dev/null, a terminal, a pipe or a setting of the process."""
    if path.startswith("/proc/") or os.path.basename(path).lower() == os.devnull:
        return True
    with contextlib.suppress(OSError, ValueError):
        mode = os.stat(path).st_mode
        return stat.S_ISCHR(mode) or stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)
    return False


def _announce(writers: list[tuple[str, str, int]], module: Any) -> None:
    """Has functions that write from compiled code raise the audit event of an `open`."""
    for owner_name, name, position in writers:
        with contextlib.suppress(AttributeError):
            owner = functools.reduce(getattr, filter(None, owner_name.split(".")), module)
            setattr(owner, name, _announcing(getattr(owner, name), position))


def _announcing(write: Callable[..., Any], position: int) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        file = args[position] if position < len(args) else kwargs.get("filename", kwargs.get("sess_options"))
        file = getattr(file, "optimized_model_filepath", file)
        if file and isinstance(file, (str, os.PathLike)):
            sys.audit("open", os.fspath(file), "wb", _REPLACING)
        return write(*args, **kwargs)

    return wrapper


def _across_overlays(rename: Callable[..., None]) -> Callable[..., None]:
    """An overlay cannot rename a folder that was there before, or move a file to another overlay. Copying can."""

    @functools.wraps(rename)
    def wrapper(src: Any, dst: Any, **descriptors: Any) -> None:
        try:
            rename(src, dst, **descriptors)
        except OSError as error:
            if error.errno != errno.EXDEV or descriptors:
                raise
            if os.path.isdir(src) and not os.path.islink(src):
                if os.path.isdir(dst):
                    os.rmdir(dst)
                shutil.copytree(src, dst, symlinks=True)
                shutil.rmtree(src)
            else:
                with contextlib.suppress(FileNotFoundError):
                    os.remove(dst)
                shutil.copy2(src, dst, follow_symlinks=False)
                os.remove(src)

    return wrapper
