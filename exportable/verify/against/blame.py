"""Finds the hunk that makes a model differ from its old revision, by running the source without it."""

from __future__ import annotations

import shutil
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from exportable.errors import ExportableError
from exportable.verify.against.hunks import Hunk, Patch
from exportable.verify.against.old_model import OldModel
from exportable.verify.budget import Stopped
from exportable.verify.trials import Trial
from exportable.worker.protocol.verdicts import GUESS

_MOST_EXPERIMENTS = 10
_MOST_GUESSES = 3


class OutOfDate(Exception):
    """The old revision no longer gives what an earlier run recorded, as after a checkpoint was replaced."""


class Blame(NamedTuple):
    hunks: list[Hunk]
    cause: str
    """What is known about each of them."""


def blame(old: OldModel, trial: Trial, number: int, change: str, guard_on: bool) -> Blame | None:
    """The hunks behind a change in one export. None where the old revision's own code for export is to blame.

    Raises `OutOfDate`, or `ExportableError` where the old revision does not give the same twice.
    """
    patch = Patch(old.revision.contents)
    ran = {(path, line) for path, run in trial.observations[number].files.items() for line in run.lines}
    suspects = list(islice(patch.suspects(old.files_that_ran(), ran), _MOST_EXPERIMENTS))
    contributing: list[Hunk] = []
    with suppress(Stopped):
        for hunks in suspects if not trial.project.changes else ():
            left = old.change_with(patch.without(hunks), number, guard_on, "looking for the hunk")
            if left == "":
                what = "this hunk" if len(hunks) == 1 else f"these {len(hunks)} hunks"
                return Blame(hunks, f"without {what}, the model behaves as before")
            # Another error shows only that the other hunks need this one.
            if left and left != change and "raises" not in left and len(hunks) == 1:
                contributing += hunks
        stage = f"the model {old.revision.name}, once more"
        own_change = old.change_with(old.sources, number, guard_on, stage, afresh=True)
        if own_change != "":
            if guard_on:
                return None
            _distrust(old, own_change or "the script failed")
    if contributing:
        return Blame(contributing, "this hunk is one of the causes: without it, the model differs in another way")
    guesses = [hunks[0] for hunks in suspects if len(hunks) == 1] or patch.hunks
    return Blame(guesses[:_MOST_GUESSES], GUESS + "the patch changes this, but no run showed it to be the cause")


def _distrust(old: OldModel, change: str) -> None:
    """Raises, since the old revision does not match its own record."""
    if not old.records.is_fresh:
        raise OutOfDate
    shutil.rmtree(old.records.folder, ignore_errors=True)
    raise ExportableError(
        f"the model {old.revision.name} gives other results each time that the script runs ({change}), so nothing "
        "can be compared with it. Load a checkpoint, or use a fixed seed"
    )
