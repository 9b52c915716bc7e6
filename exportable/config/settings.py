"""What a run is told to do, once the config file and the command line have been merged."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from exportable.config.patterns import matches
from exportable.config.targets import TARGETS as TARGETS

ASSERTS = ("guard", "delete")


@dataclass(frozen=True)
class Settings:
    """`select`, `ignore` and the values of `per_file_ignores` hold rule names, family names or "ALL".

    `exclude` and the keys of `per_file_ignores` are patterns in .gitignore syntax, relative to `root`.
    """

    root: Path = field(default_factory=Path.cwd)
    select: tuple[str, ...] = ("ALL",)
    ignore: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    per_file_ignores: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    respect_gitignore: bool = True
    target: str = "onnxruntime"
    asserts: Literal["guard", "delete"] = "guard"
    unsafe_fixes: bool = False
    cache: bool = True
    entry_points: tuple[str, ...] = ()
    """The classes and functions that are exported, as `Name` or `module:Name`. Code beyond them gives only hints."""
    # What `verify` and `fix --verify` run. Naming it here never runs it.
    script: str | None = None
    model: str | None = None
    inputs: tuple[str, ...] = ()
    axes: tuple[str, ...] = ()
    samples: tuple[str, ...] = ()
    python: str | None = None
    against: str | None = None
    isolated: bool = field(default=False, compare=False)
    """Whether the config file was passed over on request."""

    @property
    def interpreter(self) -> str | None:
        """`python`, with a relative path taken from the root."""
        if self.python and not self.python.startswith("~") and Path(self.python).name != self.python:
            return str(self.root / self.python)
        return self.python

    def ignored_in(self, path: Path) -> frozenset[str]:
        """The names that `per_file_ignores` silences in one file."""
        return frozenset(
            name
            for pattern, names in self.per_file_ignores.items()
            if matches((pattern,), path, self.root)
            for name in names
        )

    def excludes(self, path: Path, *, is_folder: bool = False) -> bool:
        return matches(self.exclude, path, self.root, is_folder=is_folder)
