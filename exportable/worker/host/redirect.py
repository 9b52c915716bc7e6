"""Sends what the script does to its ONNX files to a scratch folder, so that the user's own are never touched."""

from __future__ import annotations

import builtins
import contextlib
import hashlib
import inspect
import io
import os
import re
import shutil
import sys
from typing import Any, Callable

import onnx
import onnxruntime


class ExternalProgram(BaseException):
    """The script is about to hand an ONNX file to another program, whose writes cannot be redirected."""


class Redirection:
    def __init__(self, scratch: str, folder: str) -> None:
        self._scratch, self._folder = scratch, folder
        self._claimed: set[str] = set()
        self._written: dict[str, str] = {}
        self._exported: dict[str, tuple[int, int]] = {}
        self._spared: list[str] = []
        """The folders that the script takes to be deleted."""

    def note_exported(self, path: str) -> None:
        self._exported[path] = _stamp(path)

    def reworks_a_graph(self) -> bool:
        """Whether the script has written over what the exporter gave it."""
        return any(os.path.exists(path) and _stamp(path) != stamp for path, stamp in self._exported.items())

    def claim(self, path: str) -> str:
        """Treat `path` as an ONNX file whatever its name, and give the place to write it."""
        self._claimed.add(os.path.abspath(path))
        return str(self._moved(path, writing=True))

    def install(self) -> None:
        plain_open = builtins.open

        def redirected_open(file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
            return plain_open(self._moved(file, bool(set(mode) & set("wax+"))), mode, *args, **kwargs)

        builtins.open = io.open = redirected_open
        self._wrap(os, "stat", False)
        for name in ("rename", "replace"):
            self._wrap(os, name, True, True, copying=True)
        shutil.rmtree, os.mkdir = self._sparing_folders(shutil.rmtree), self._making_again(os.mkdir)  # type: ignore[assignment]
        for name in ("remove", "unlink"):
            setattr(os, name, self._sparing(getattr(os, name)))
        for name in ("chmod", "utime"):
            self._wrap(os, name, False)
        for name in ("load", "load_model"):
            self._wrap(onnx, name, False)
        for name in ("save", "save_model"):  # which put external weights beside the path that they are given
            self._wrap(onnx, name, False, True)
        self._wrap(onnx.checker, "check_model", False)
        self._wrap(onnx.shape_inference, "infer_shapes_path", False, True)
        self._wrap(onnxruntime.InferenceSession, "__init__", False, False)
        sys.addaudithook(self._audit)

    def _is_graph(self, path: str) -> bool:
        named = path in self._claimed or re.search(r"\.onnx([._]data)?$", path)
        return bool(named) and not path.startswith(self._scratch)

    def _moved(self, file: Any, writing: bool) -> Any:
        if not isinstance(file, (str, os.PathLike)) or not isinstance(os.fspath(file), str):
            return file
        path = os.path.abspath(file)
        if writing and self._is_graph(path) and path not in self._written:
            folder = os.path.join(self._folder, hashlib.sha256(os.fsencode(os.path.dirname(path))).hexdigest()[:12])
            os.makedirs(folder, exist_ok=True)
            self._written[path] = os.path.join(folder, os.path.basename(path))
        return self._written.get(path, file)

    def _wrap(self, owner: Any, name: str, *writes: bool, copying: bool = False) -> None:
        """`writes` says it for each leading argument. With `copying`, the first takes its content along."""
        plain = getattr(owner, name)
        keywords: dict[str, bool] = {}
        with contextlib.suppress(ValueError):
            keywords = dict(zip(inspect.signature(plain).parameters, writes))

        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if copying and args and self._moved(args[0], False) is args[0] and os.path.isfile(args[0]):
                self._copy_aside(args[0])
            for options in (*args, *kwargs.values()):
                if isinstance(options, onnxruntime.SessionOptions) and options.optimized_model_filepath:
                    options.optimized_model_filepath = self._moved(options.optimized_model_filepath, True)
            kwargs = {
                key: self._moved(value, keywords[key]) if key in keywords else value for key, value in kwargs.items()
            }
            return plain(*map(self._moved, args, writes), *args[len(writes) :], **kwargs)

        for abilities in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
            if plain in abilities:
                abilities.add(wrapper)
        setattr(owner, name, wrapper)

    def _sparing(self, remove: Callable[..., None]) -> Callable[..., None]:
        def wrapper(path: Any, **kwargs: Any) -> None:
            if not self._is_graph(os.path.abspath(os.fsdecode(path))):
                remove(path, **kwargs)

        return wrapper

    def _copy_aside(self, file: Any) -> None:
        if isinstance(os.fspath(file), str) and self._is_graph(os.path.abspath(file)):
            with open(file, "rb") as source, open(self._moved(file, writing=True), "wb") as copy:
                shutil.copyfileobj(source, copy)

    def _sparing_folders(self, remove: Callable[..., None]) -> Callable[..., None]:
        def wrapper(path: Any, *args: Any, **kwargs: Any) -> None:
            folder = os.path.abspath(os.fsdecode(path))
            if any(self._is_graph(os.path.join(inner, name)) for inner, _, names in os.walk(folder) for name in names):
                self._spared.append(os.path.join(folder, ""))
            else:
                remove(path, *args, **kwargs)

        return wrapper

    def _making_again(self, make: Callable[..., None]) -> Callable[..., None]:
        def wrapper(path: Any, *args: Any, **kwargs: Any) -> None:
            folder = os.path.join(os.path.abspath(os.fsdecode(path)), "")
            if not (folder.startswith(tuple(self._spared)) and os.path.isdir(folder)):
                make(path, *args, **kwargs)

        return wrapper

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if self._claimed and event in ("subprocess.Popen", "os.system", "os.exec"):
            command = str(arguments[:2])
            if ".onnx" in command or any(os.path.basename(path) in command for path in self._claimed):
                raise ExternalProgram


def _stamp(path: str) -> tuple[int, int]:
    return os.stat(path).st_size, os.stat(path).st_mtime_ns
