"""Tells which distribution has installed a file."""

from __future__ import annotations

import importlib.metadata
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple


class Installed(NamedTuple):
    """Where a file of a dependency comes from."""

    module: str
    package: str
    version: str


def installed(paths: Iterable[Path]) -> dict[Path, Installed]:
    """The origin of each file that a distribution has installed. An editable install lists none of its source."""
    found: dict[Path, Installed] = {}
    paths = set(paths)
    for folder in {folder for path in paths for folder in path.parents}:
        for record in folder.glob("*.dist-info/RECORD"):
            text = "\n" + record.read_text(encoding="utf-8")
            inside = (path.relative_to(folder) for path in paths if path.is_relative_to(folder))
            for path in (path for path in inside if f"\n{path.as_posix()}," in text):
                distribution = importlib.metadata.Distribution.at(record.parent)
                module = ".".join(path.with_suffix("").parts).removesuffix(".__init__")
                found[folder / path] = Installed(module, distribution.name, distribution.version)
    return found
