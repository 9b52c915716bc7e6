"""The file of raw results: one line of JSON for each step of each architecture."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

NAME = "results.jsonl"
Result = dict[str, Any]
"""By step: `before` is the untouched export, `after` the tool's, and any other step a peer's."""


def read(folder: Path, exporter: str) -> dict[str, Result]:
    """The results on one exporter, by the name of the architecture."""
    path = folder / NAME
    results: dict[str, Result] = {}
    for row in map(json.loads, path.read_text().splitlines() if path.exists() else ()):
        if row.pop("exporter") == exporter:
            name, step = row.pop("name"), row.pop("step")
            results.setdefault(name, {})[step] = row
    return results


def append(folder: Path, exporter: str, name: str, step: str, found: dict[str, Any]) -> None:
    """Adds one step's result in a single write, so that several runs can share the file."""
    line = json.dumps({"exporter": exporter, "name": name, "step": step, **found})
    with (folder / NAME).open("a") as file:
        file.write(line.replace(str(folder), "FOLDER") + "\n")
