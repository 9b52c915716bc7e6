"""Runs the model at the old revision, and mixtures of the two revisions. None of these runs exports."""

from __future__ import annotations

import ast
import os
import shutil
import tempfile
import uuid
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from exportable.config.discovery import is_installed
from exportable.config.paths import relative_path
from exportable.errors import ExportableError
from exportable.project import Project
from exportable.project.cache import version_of
from exportable.verify.against.records import Records, gather
from exportable.verify.against.revision import Revision
from exportable.verify.process import Died
from exportable.verify.request import interpreter, main_file
from exportable.verify.stand_ins import least_fixed_that_runs
from exportable.verify.trials import CannotRun, Trials
from exportable.worker.protocol.details import FAILING_INPUT
from exportable.worker.protocol.revisions import Comparison, Likeness

_MOST_LISTED = 4


class OldModel:
    """The old revision's model, built by one of the two revisions' scripts."""

    def __init__(self, trials: Trials, project: Project, revision: Revision, shelf: Path, script: bytes | None) -> None:
        """`script` is today's, or None for the revision's own. `shelf` is the folder in which records are kept."""
        self._trials, self._project, self.revision = trials, project, revision
        self._script = main_file(trials.request)
        self.sources = dict(revision.contents)
        if self._script and script is not None:
            self.sources[self._script] = script
        self._replaces_script = script is not None and self._script in revision.files
        setup, tool = trials.runs.setup, version_of(Path(__file__).parents[2])
        request = interpreter(trials.request), setup.program, setup.directory, setup.axes
        self._key = revision.identity, request, tool
        self.records = Records(shelf, (self._key, script))
        self.stands_in_for = ""
        """Why the revision cannot run as it is. The sources then have the rules' fixes for that."""

    def comparison(self, step: str, guard_on: bool = False) -> Comparison:
        """A step that compares what runs with this model's record."""
        may_drop_checks = self._project.settings.asserts == "delete"
        return Comparison(step, str(self.records.folder), guard_on, may_drop_checks)

    def record(self) -> None:
        """Runs the old revision, and keeps what its model gives. Raises `CannotRun`."""
        comparison = Comparison("record", is_stand_in=bool(self.stands_in_for))
        self.records.replace(self._run(self.sources, comparison, f"the model {self.revision.name}"))

    def record_unless_kept(self) -> None:
        if not self.records.exist():
            self.record()

    def record_a_stand_in(self, error: CannotRun) -> None:
        """Records the revision with the fixes that let it run here, such as torch code for a compiled extension."""
        sources, old, self.stands_in_for = self.sources, self._project, error.message
        for path, content in sources.items():
            old = old.with_content(path, content) if path.suffix == ".py" else old

        def record(fixed: Project) -> None:
            self.sources = {**sources, **fixed.changes}
            self.records = Records(self.records.folder.parent, (self._key, sorted(self.sources.items())))
            self.record_unless_kept()

        try:
            least_fixed_that_runs(record, replace(old, changes={}), error)
        except CannotRun:
            message = f"there is nothing to compare with: {self.revision.name}, {error.message}"
            raise CannotRun(message, error.stack) from None

    def changes_on_further_probes(self, graphs: Sequence[str]) -> list[str]:
        """Runs it on the probes that only the new revision has, such as at a threshold that the patch added.

        A `judge` step has left those beside the graphs. The result says for each export how the revisions differ there.
        """
        with tempfile.TemporaryDirectory(prefix="exportable-probes-") as further:
            if not gather(graphs, Path(further)):
                return [""] * len(graphs)
            comparison = self.comparison("extend")._replace(records=further)
            own = self._run(self.sources, comparison, f"the model {self.revision.name}, on further probes")
        if len(own) < len(graphs):
            raise ExportableError(f"the script {self.revision.name} does not make the same exports each time")
        self.records.extend(own[: len(graphs)])
        for ours, theirs in zip(own, graphs, strict=False):
            if (failing := Path(ours).with_name(FAILING_INPUT)).exists():
                shutil.copyfile(failing, Path(theirs).with_name(FAILING_INPUT))
        return [Likeness.load(os.path.dirname(graph)).change for graph in own[: len(graphs)]]

    def change_with(
        self, sources: Mapping[Path, bytes], number: int, guard_on: bool, stage: str, afresh: bool = False
    ) -> str | None:
        """How one export differs from the record, with these sources in place of the disk's. None if it cannot run."""
        try:
            graphs = self._run(sources, self.comparison("compare", guard_on), stage, afresh)
        except (CannotRun, Died):
            return None
        return Likeness.load(os.path.dirname(graphs[number])).change if number < len(graphs) else None

    def files_that_ran(self) -> set[Path]:
        """The user's own files whose code ran while the recorded model was called."""
        return {path for path in self.records.files_that_ran() if self._project.covers(path) or not is_installed(path)}

    def check_is_old(self) -> None:
        """Raises `ExportableError` where today's code was recorded, so that the patch would be compared with itself."""
        ran, name, script = self.files_that_ran(), self.revision.name, self._script
        if ran and not any(path in self.revision.files for path in ran):
            raise ExportableError(f"there is nothing to compare with: the model's code ({_listed(ran)}) is not {name}")
        if script and script in ran and self._replaces_script:
            changed = _changed_classes(self.revision.contents.get(script), self.sources[script])
            if changed or ran == {script}:
                raise ExportableError(
                    f"there is nothing to compare with: {changed[0] if changed else 'the model'} is written in "
                    f"{relative_path(script)}, whose version {name} does not run, or exports something else"
                )

    def notes(self) -> list[str]:
        """Notes on the ways in which what ran was not quite the old revision."""
        notes, name = [], self.revision.name
        if self.stands_in_for:
            notes.append(f"The model {name} cannot run here ({self.stands_in_for}), so the rules' own code stood in.")
        if self._replaces_script:
            why = f"The script {name} does not run, or exports something else."
            notes.append(f"{why} Today's script ran the old model, so its own changes were not compared.")
        if absent := [path for path in self.files_that_ran() if path not in self.revision.files and path.exists()]:
            notes.append(f"This code is not {name}, so both revisions ran it as it is now: {_listed(absent)}.")
        if large := self.revision.left_out:
            notes.append(f"These large files have changed, but both revisions read today's: {_listed(large)}.")
        return notes

    def _run(self, sources: Mapping[Path, bytes], comparison: Comparison, stage: str, afresh: bool = True) -> list[str]:
        """Gives, for each export call, the path that its graph would have. The step's results lie beside that."""
        runs = self._trials.runs
        usual = runs.setup
        runs.setup = usual._replace(reference=uuid.uuid4().hex, comparison=comparison, samples=(), fix_script=False)
        try:
            result = self._trials.result_of(replace(self._project, changes=sources), stage, False, None, afresh)
        finally:  # how many exports this version makes says nothing about today's
            runs.setup = usual._replace(cpu=runs.setup.cpu, programs=runs.setup.programs)
        return [entry.graph for entry in result.examined]


def old_models(trials: Trials, project: Project, revision: Revision, shelf: Path) -> list[OldModel]:
    """The ways to run the old model, the best first: with the revision's own script, and with today's."""
    script, scripts = main_file(trials.request), list[bytes | None]()
    is_newer = script is not None and script.is_file() and script not in revision.files
    if not is_newer:
        scripts.append(None)
    if script and script.is_file() and (is_newer or script in revision.contents or script in project.changes):
        scripts.append(project.changes.get(script) or script.read_bytes())
    return [OldModel(trials, project, revision, shelf, text) for text in scripts]


def _changed_classes(old: bytes | None, new: bytes) -> list[str]:
    """The names of the classes that both versions of a script define, each in its own way."""
    try:
        trees = [ast.parse(text) for text in (old or new, new)]
    except (SyntaxError, ValueError):
        return []
    before, after = (
        {node.name: ast.dump(node) for node in ast.walk(tree) if isinstance(node, ast.ClassDef)} for tree in trees
    )
    return [name for name in after if name in before and before[name] != after[name]]


def _listed(paths: Collection[Path]) -> str:
    names = sorted(map(relative_path, paths))
    if len(names) > _MOST_LISTED:
        return f"{', '.join(names[: _MOST_LISTED - 1])} and {len(names) - _MOST_LISTED + 1} more"
    return ", ".join(names)
