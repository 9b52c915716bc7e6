"""Keeps the record of an old revision from one run of the tool to the next."""

from __future__ import annotations

import contextlib
import hashlib
import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from exportable.worker.protocol.revisions import RECORD, Likeness

_KEPT_RECORDS = 3


class Records:
    """A folder for each export of one revision, as the worker's `Comparison.records` names it.

    A folder takes its name only once it is whole, and so does each file that is added to it later.
    """

    def __init__(self, shelf: Path, key: object) -> None:
        """`shelf` is the folder for the records of all revisions."""
        self.folder = shelf / hashlib.sha256(repr(key).encode()).hexdigest()[:24]
        self.is_fresh = False
        """Whether this run made them. Older ones may have been made with another checkpoint, or another torch."""

    def exist(self) -> bool:
        return self.folder.is_dir()

    def files_that_ran(self) -> set[Path]:
        return {Path(name) for export in self.folder.iterdir() for name in Likeness.load(str(export)).files}

    def replace(self, graphs: Sequence[str]) -> None:
        """Stores what a `record` step left beside these graphs, and deletes the records of all but the latest
        revisions.
        """
        shelf = self.folder.parent
        with tempfile.TemporaryDirectory(dir=shelf, prefix="part-") as name:
            part = Path(name, "records")
            part.mkdir()
            gather(graphs, part)
            for number, graph in enumerate(graphs):
                Likeness.load(os.path.dirname(graph)).save(str(part / str(number)))
            shutil.rmtree(self.folder, ignore_errors=True)
            with contextlib.suppress(OSError):  # another run has just made the same
                part.rename(self.folder)
        self.is_fresh = True
        with contextlib.suppress(OSError):
            for old in sorted(shelf.iterdir(), key=os.path.getmtime)[:-_KEPT_RECORDS]:
                shutil.rmtree(old, ignore_errors=True)

    def extend(self, graphs: Sequence[str]) -> None:
        """Adds the probes that an `extend` step left beside these graphs."""
        with tempfile.TemporaryDirectory(dir=self.folder.parent, prefix="part-") as name:
            gather(graphs, Path(name))
            for path in Path(name).glob("*/*"):
                path.replace(self.folder / path.relative_to(name))


def gather(graphs: Sequence[str], folder: Path) -> bool:
    """Moves the records beside the graphs into one folder. Returns whether there are any."""
    made = [Path(graph).with_name(RECORD) for graph in graphs]
    found = any(record.is_dir() for record in made)
    for number, record in enumerate(made):
        if record.is_dir():
            shutil.move(record, folder / str(number))
        else:
            (folder / str(number)).mkdir()
    return found
