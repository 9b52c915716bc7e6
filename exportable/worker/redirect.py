"""Sends what the script does to its ONNX files to a scratch folder, so that the user's own are never touched."""

from __future__ import annotations

import builtins
import hashlib
import io
import os
import re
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
            self._wrap(os, name, True, True)
        for name in ("remove", "unlink"):
            setattr(os, name, self._sparing(getattr(os, name)))
        for name in ("chmod", "utime"):
            self._wrap(os, name, False)
        self._wrap(onnx, "load", False)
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

    def _wrap(self, owner: Any, name: str, *writes: bool) -> None:
        plain = getattr(owner, name)

        def wrapper(*args: Any, **kwargs: Any) -> Any:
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

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if self._claimed and event in ("subprocess.Popen", "os.system", "os.exec"):
            command = str(arguments[:2])
            if ".onnx" in command or any(os.path.basename(path) in command for path in self._claimed):
                raise ExternalProgram
