"""Reads a commit's files. Only git's plumbing is used, which writes nothing: not even the index is refreshed."""

from __future__ import annotations

import io
import os
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from exportable.errors import ExportableError

_SET_FOR_HOOKS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
_SETTINGS = {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "GIT_TERMINAL_PROMPT": "0"}
_SUBMODULE, _LINK = "160000", "120000"


class GitError(ExportableError):
    """Git is missing or refuses. The message is its own."""


class Entry(NamedTuple):
    """A file in a commit."""

    checkout: Path
    """The working tree that holds it, which may be a submodule's."""
    blob: str
    size: int
    may_differ: bool
    """Git does not know the file on disk to be the same."""


def checkout_of(folder: Path) -> Path:
    return Path(os.fsdecode(_git(folder, "rev-parse", "--show-toplevel").rstrip(b"\r\n"))).resolve()


def commit_named(checkout: Path, revision: str) -> str | None:
    if revision.startswith("-"):  # git would take it for an option
        return None
    try:
        return _git(checkout, "rev-parse", "--verify", "--quiet", f"{revision}^{{commit}}").decode().strip()
    except GitError:
        return None


def files_at(checkout: Path, commit: str) -> dict[Path, Entry]:
    """The plain files of a commit, and those of each submodule that is checked out, at the commit that it had."""
    touched = set(_git(checkout, "diff-index", "--name-only", "--ignore-submodules", "-z", commit, "--").split(b"\0"))
    files = {}
    for line in filter(None, _git(checkout, "ls-tree", "-r", "-l", "-z", commit).split(b"\0")):
        fields, _, name = line.partition(b"\t")
        mode, _, blob, size = fields.decode().split()
        path = checkout / os.fsdecode(name)
        if mode == _SUBMODULE:
            if (path / ".git").exists():
                files.update(files_at(path, blob))
        elif mode != _LINK:
            files[path] = Entry(checkout, blob, int(size), name in touched)
    return files


def contents(entries: Iterable[Entry]) -> dict[str, bytes]:
    """The content of some files, by the name of each entry's blob."""
    by_checkout: dict[Path, dict[str, None]] = {}
    for entry in entries:
        by_checkout.setdefault(entry.checkout, {})[entry.blob] = None
    found = {}
    for checkout, blobs in by_checkout.items():
        stream = io.BytesIO(_git(checkout, "cat-file", "--batch", given="\n".join(blobs) + "\n"))
        for blob in blobs:
            size = stream.readline().split()[-1]
            if not size.isdigit():
                raise GitError(f"this clone lacks the object {blob}")
            found[blob] = stream.read(int(size) + 1)[:-1]
    return found


def is_on_disk(entry: Entry, path: Path) -> bool:
    """Whether the file holds just what the entry does."""
    if not path.is_file():
        return False
    return _git(entry.checkout, "hash-object", "--no-filters", "--", str(path)).decode().strip() == entry.blob


def _git(folder: Path, *words: str, given: str = "") -> bytes:
    environment = {name: value for name, value in os.environ.items() if name not in _SET_FOR_HOOKS} | _SETTINGS
    command = ["git", "-c", "core.fsmonitor=false", *words]
    try:
        done = subprocess.run(
            command, cwd=folder, env=environment, input=given.encode(), capture_output=True, check=False
        )
    except OSError as error:
        raise GitError(f"cannot run git: {error.strerror}") from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().splitlines()
        raise GitError(said[0].removeprefix("fatal: ") if said else f"git {words[0]} failed")
    return done.stdout
