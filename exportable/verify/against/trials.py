"""Trials whose reference is the model at an older revision. docs/against.md tells the same in prose.

The old revision is recorded first. The source as it is must then give what the record holds, and its graph is judged on
the probes of both. Last, the old revision runs on the probes that only the new one has. After that the source as it is
can stand in for the old, so a search for fixes goes on from it as usual.
"""

from __future__ import annotations

import os
import tempfile
from dataclasses import replace
from pathlib import Path

from exportable.project import Project
from exportable.verify.against.blame import Blame, OutOfDate, blame
from exportable.verify.against.old_model import OldModel, old_models
from exportable.verify.against.revision import read_revision
from exportable.verify.budget import Stopped
from exportable.verify.decode import decode_place
from exportable.verify.process import Worker
from exportable.verify.request import Request
from exportable.verify.results import Fault, Place
from exportable.verify.storage import lasting_folder
from exportable.verify.trials import CannotRun, Trial, Trials
from exportable.worker.protocol.jobs import Setup
from exportable.worker.protocol.revisions import Likeness

_KEEP_THE_OLD_CODE = "Correct the hunk, or keep the old code and put the new behind `torch.onnx.is_in_onnx_export()`."
_NO_LONGER_SCRIPTS = (
    "`torch.jit.script` took the old model, and no longer does. An export guard scripts only inside "
    "`if not torch.jit.is_scripting():`."
)


class TrialsAgainst(Trials):
    def __init__(self, worker: Worker, request: Request, setup: Setup, project: Project) -> None:
        """Raises `ExportableError` for a revision that cannot be read."""
        super().__init__(worker, request, setup)
        self._revision = read_revision(request.against or "", project.settings.root, request.directory)
        self._old_model = f"the model {self._revision.name}"
        self._scratch = tempfile.TemporaryDirectory(prefix="exportable-against-")
        self._shelf = lasting_folder(project.settings, "against") or Path(self._scratch.name)
        self._notes: list[str] = []
        self._compared = 0
        """How many exports have been compared with the old revision's."""

    def close(self) -> None:
        self._scratch.cleanup()

    def _examine(
        self, project: Project, stage: str, export: bool, baseline: Trial | None, afresh: bool = False
    ) -> Trial:
        if self._first is None:
            trial = self._first_trial(project, stage)
        else:
            trial = super()._examine(project, stage, export, baseline, afresh)
        for number in range(self._compared, len(trial.graphs)):
            message = f"this export was reached only after fixes, so it was not compared with {self._old_model}"
            trial = trial.with_fault(Fault("untested", message, advice="Run the same command once more."), number)
        notes = (*self._notes, *trial.verification.notes)
        return replace(trial, verification=replace(trial.verification, reference=self._old_model, notes=notes))

    def _first_trial(self, project: Project, stage: str) -> Trial:
        """The old model is built by its own script where that runs and makes the same exports, and else by today's."""
        *better, last = old_models(self, project, self._revision, self._shelf)
        for old in better:
            try:
                old.record_unless_kept()
            except CannotRun:
                continue
            if trial := self._compared_with(old, project, stage, may_pass=True):
                return trial
        try:
            last.record_unless_kept()
        except CannotRun as error:
            last.record_a_stand_in(error)
            self._old_model = f"a stand-in for the model {self._revision.name}"
        trial = self._compared_with(last, project, stage, may_pass=False)
        assert trial is not None
        return trial

    def _compared_with(self, old: OldModel, project: Project, stage: str, may_pass: bool) -> Trial | None:
        """Runs a trial, and compares its model with the old one.

        With `may_pass`, the result is None where the two scripts export different things.
        """
        old.check_is_old()
        self.start_over()
        self.runs.setup = self.runs.setup._replace(comparison=old.comparison("judge"))
        try:
            trial = super()._examine(project, stage, True, None, afresh=True)
        finally:
            self.runs.setup = self.runs.setup._replace(comparison=None)
        found = [Likeness.load(os.path.dirname(graph)) for graph in trial.graphs]
        if may_pass and any(likeness.is_other_export for likeness in found):
            self.start_over()
            return None
        self._compared, self._notes, self.may_fix = len(found), old.notes(), False
        if any(likeness.no_longer_scripts for likeness in found):
            self._notes.append(_NO_LONGER_SCRIPTS)
        changes = [likeness.change for likeness in found]
        try:
            if not any(changes):
                changes = old.changes_on_further_probes(trial.graphs)
            for number, (change, likeness) in enumerate(zip(changes, found, strict=True)):
                if change:
                    trial = self._with_change(old, trial, number, change)
                elif likeness.change_during_export:
                    trial = self._with_change_during_export(old, trial, number, likeness.change_during_export)
        except Stopped as stop:
            return trial.with_fault(Fault("untested", f"the comparison with {self._old_model} was cut short: {stop}"))
        except OutOfDate:
            old.record()
            return self._compared_with(old, project, stage, may_pass)
        kinds = {fault.kind for fault in trial.verification.faults}
        self.may_fix = not kinds & {"changed-behaviour", "narrowed-axis"}
        return trial

    def _with_change(self, old: OldModel, trial: Trial, number: int, change: str) -> Trial:
        trial, places = _with_hunks(trial, blame(old, trial, number, change, guard_on=False))
        message = f"the patch changes what {self._old_model} does outside export: {change}"
        return trial.with_fault(Fault("changed-behaviour", message, places, _KEEP_THE_OLD_CODE), number, leads=True)

    def _with_change_during_export(self, old: OldModel, trial: Trial, number: int, change: str) -> Trial:
        """The graph is wrong, and so is the patch's code for export. Its hunk comes first among the fault's places."""
        found = blame(old, trial, number, change, guard_on=True)
        if found is None:
            return trial
        trial, places = _with_hunks(trial, found)
        exports = list(trial.verification.exports)
        first, *others = exports[number].faults
        message = f"{first.message}. In PyTorch too, the patch's code for export differs: {change}"
        first = replace(first, message=message, places=(*places, *first.places))
        exports[number] = replace(exports[number], faults=(first, *others))
        return replace(trial, verification=replace(trial.verification, exports=tuple(exports)))


def _with_hunks(trial: Trial, found: Blame | None) -> tuple[Trial, tuple[Place, ...]]:
    """The trial with the text of the blamed hunks, and a place for each of them."""
    places, diffs = [], dict(trial.hunks)
    for hunk in found.hunks if found else ():
        line = max(min(hunk.line, len(hunk.path.read_bytes().splitlines())), 1)
        places.append(decode_place([(str(hunk.path), line)], found.cause if found else "", trial.project))
        diffs[hunk.path, line] = hunk.diff()
    return replace(trial, hunks=diffs), tuple(places)
