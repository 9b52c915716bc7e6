"""An older revision of the project, from git or from a folder, as the files in which it differs from the disk."""

from __future__ import annotations

import contextlib
import filecmp
import hashlib
import os
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from exportable.errors import ExportableError
from exportable.verify.against import git

_LARGEST_DATA_FILE = 2**20
_NEVER_READ = (".onnx", ".pt2", ".pyc", ".md", ".rst", ".ipynb")
"""What a script writes, and what is for people."""
_LFS_POINTER = re.compile(rb"version https://git-lfs\S+\noid sha256:(\w+)\n")


@dataclass(frozen=True)
class Revision:
    name: str
    """To follow "the model", such as "at HEAD (1a2b3c4)" or "in ../old"."""
    identity: str
    """Another revision has another."""
    files: Collection[Path]
    """Every file that it has, at its path in the project."""
    contents: Mapping[Path, bytes]
    """What each file held that has since been changed or deleted."""
    left_out: Collection[Path] = ()
    """The changed files that are too large for `contents`, such as checkpoints. They are read as they are now."""


def read_revision(spec: str, root: Path, directory: Path) -> Revision:
    """`spec` is what `--against` was given, `root` the project's folder, and `directory` the working folder."""
    folder = directory / os.path.expanduser(spec)
    try:
        checkout = git.checkout_of(root)
    except git.GitError as error:
        if folder.is_dir():
            return _from_folder(spec, folder.resolve(), root, directory.resolve())
        raise ExportableError(f"--against {spec}: that is no folder, and git cannot be asked ({error})") from None
    commit = git.commit_named(checkout, spec)
    if commit and folder.is_dir():
        raise ExportableError(f"--against {spec} names both a folder and a revision; write ./{spec} or {spec}^0")
    if folder.is_dir():
        return _from_folder(spec, folder.resolve(), root, directory.resolve())
    if not commit:
        raise ExportableError(f"--against {spec}: that is neither a folder nor a commit of {checkout}")
    try:
        return _from_git(spec, checkout, commit)
    except git.GitError as error:
        raise ExportableError(f"--against {spec}: {error}") from None


def uncommitted(paths: Collection[Path], root: Path) -> tuple[Path, ...]:
    """The files, out of these, that differ from git's HEAD. None does where there is no such commit."""
    with contextlib.suppress(git.GitError, OSError):
        files = git.files_at(git.checkout_of(root), "HEAD")
        entries = {path: files[path] for path in sorted(paths) if path in files and files[path].may_differ}
        old = git.contents(entries.values())
        return tuple(path for path, entry in entries.items() if _differs(path, old[entry.blob]))
    return ()


def _from_git(spec: str, checkout: Path, commit: str) -> Revision:
    files = git.files_at(checkout, commit)
    # Source is always read, since git can be told to overlook a file's changes.
    entries = {
        path: entry
        for path, entry in files.items()
        if path.suffix == ".py" or (entry.may_differ and path.suffix not in _NEVER_READ)
    }
    left_out = [path for path, entry in entries.items() if path.suffix != ".py" and entry.size > _LARGEST_DATA_FILE]
    entries = {path: entry for path, entry in entries.items() if path not in left_out}
    blobs, contents = git.contents(entries.values()), {}
    left_out = [path for path in left_out if not git.is_on_disk(files[path], path)]
    for path, entry in entries.items():
        if pointer := _LFS_POINTER.match(blobs[entry.blob]):
            if _differs(path, blobs[entry.blob]) and _sha256(path) != pointer[1].decode():
                left_out.append(path)
        elif _differs(path, blobs[entry.blob]):
            contents[path] = blobs[entry.blob]
    name = f"at {spec}" if commit.startswith(spec) else f"at {spec} ({commit[:7]})"
    return Revision(name, commit, files.keys(), contents, left_out)


def _from_folder(spec: str, folder: Path, root: Path, directory: Path) -> Revision:
    """The folder is a copy of the project's, or of the working folder, whichever has more of its source files."""
    names = [path.relative_to(folder) for path in _files_in(folder)]
    sources = [name for name in names if name.suffix == ".py"]
    base = max(root, directory, key=lambda base: sum((base / name).is_file() for name in sources))
    if folder in (root, directory):
        raise ExportableError(f"--against {spec}: that is the project itself; name a copy from before the patch")
    if not any((base / name).is_file() for name in sources):
        raise ExportableError(f"--against {spec}: that folder has none of the Python files of {base}")
    contents, left_out, identity = {}, [], hashlib.sha256()
    for name in (name for name in names if name.suffix not in _NEVER_READ):
        old, path = folder / name, base / name
        if name.suffix == ".py" or old.stat().st_size <= _LARGEST_DATA_FILE:
            content = old.read_bytes()
            identity.update(os.fsencode(name) + hashlib.sha256(content).digest())
            if _differs(path, content):
                contents[path] = content
        elif path.is_file() and not filecmp.cmp(old, path):
            left_out.append(path)
    return Revision(f"in {spec}", identity.hexdigest(), {base / name for name in names}, contents, left_out)


def _files_in(folder: Path) -> Iterator[Path]:
    """The files below a folder, without hidden folders and virtual environments."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(
            name for name in folders if name[0] != "." and not Path(parent, name, "pyvenv.cfg").exists()
        )
        yield from (Path(parent, name) for name in sorted(names) if os.path.isfile(os.path.join(parent, name)))


def _differs(path: Path, content: bytes) -> bool:
    """Git may check a file out with other line ends."""
    try:
        return path.read_bytes().replace(b"\r\n", b"\n") != content.replace(b"\r\n", b"\n")
    except OSError:
        return True


def _sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with contextlib.suppress(OSError), open(path, "rb") as file:
        while chunk := file.read(2**20):
            digest.update(chunk)
    return digest.hexdigest()
