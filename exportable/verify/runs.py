"""Has the worker run one version of the source: from the held export calls if it can, else from the start."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from exportable.project import Project
from exportable.verify.budget import Budget, Stopped
from exportable.verify.process import DiedInExport, Worker
from exportable.verify.swappable import Swappable
from exportable.verify.undo import put_back
from exportable.worker.protocol.jobs import AdviseJob, ExamineJob, Hold, RespellJob, Result, ScriptJob, Setup
from exportable.worker.protocol.respellings import Respelling, Suspect


class _HeldScript(NamedTuple):
    """A start of the script whose export calls wait for other versions of the source."""

    setup: Setup
    holds: list[Hold]
    versions: dict[str, str]


class Runs:
    def __init__(self, worker: Worker, setup: Setup, budget: float | None) -> None:
        self._worker, self.setup = worker, setup._replace(hold=True)
        self._budget, self._latest_seconds = Budget(budget), 0.0
        self._held: _HeldScript | None = None
        self._swappable = Swappable()
        self._notes = put_back(Path(setup.directory))
        self.stopped = ""
        """Why no more runs are made."""
        self.outlook = ""
        """What is left to do, for the progress."""

    def examine(
        self, project: Project, stage: str, export: bool, needed: Sequence[frozenset[str]], afresh: bool = False
    ) -> Result:
        """Has the worker judge one version of the source.

        With `afresh`, the script is started even if it is being held at its export call. Raises `Stopped`.
        """
        version = hashlib.sha256(repr(sorted(project.changes.items())).encode()).hexdigest()
        result = self._run(project, stage, lambda setup: ExamineJob(setup, export, needed, version), afresh)
        if result.complete and result.examined and export:
            self.setup = self.setup._replace(export_count=len(result.examined))
        for entry in result.examined:
            self._swappable.learn(project.changes, entry)
        result.notes += self._notes
        return result

    def remedies(self, project: Project, numbers: list[int], edits_failed: bool) -> dict[int, str]:
        """For each of these exports, other options that were tried and give a right graph."""
        self.outlook, self._latest_seconds = "", 0.0
        try:
            result = self._run(project, "looking for advice", lambda setup: AdviseJob(setup, numbers, edits_failed))
        except Stopped:
            return {}
        return result.remedies

    def respellings(self, project: Project, suspects: list[Suspect]) -> list[tuple[int, Respelling]]:
        """Other spellings of the operations on these lines, each with the number of its export. Raises `Stopped`."""
        self.outlook, self._latest_seconds = "", 0.0
        return self._run(project, "trying other spellings", lambda setup: RespellJob(setup, suspects)).respellings

    def _send(self, job: ScriptJob, stage: str, holds: list[Hold] | None = None) -> Result:
        """Sends a job to the worker. Once one run was stopped, no other starts."""
        if self.stopped:
            raise Stopped(self.stopped)
        started = time.monotonic()

        def describe(step: str) -> str:
            seconds = round(self._latest_seconds - (time.monotonic() - started))
            to_go = f"about {seconds} s to go in this run" if seconds > 1 else ""
            return "; ".join(filter(None, [f"{stage}: {step}" if stage else step, to_go, self.outlook]))

        try:
            self._budget.check("choosing what to try next" if self._latest_seconds else "starting")
            if holds:
                result = self._worker.run_held(job, holds, self._budget, describe)
            else:
                result = self._worker.run(job, self._budget, describe)
        except Stopped as stop:
            self.stopped = str(stop)
            raise
        if any(entry.exported for entry in result.examined):
            self._latest_seconds = time.monotonic() - started
        return result

    def _run(self, project: Project, stage: str, job: Callable[[Setup], ScriptJob], afresh: bool = False) -> Result:
        setup = self.setup._replace(sources=dict(project.changes), target=project.settings.target)
        held = None if afresh else self._held
        changes = self._swappable.changes(held.setup.sources, setup.sources) if held else None
        if held and changes is not None and _at_the_call(held.setup) == _at_the_call(setup):
            result = self._send(job(setup._replace(sources=changes)), stage, held.holds)
            if not result.needs_start:
                result.versions = held.versions
                return result
        return self._start(setup, stage, job)

    def _start(self, setup: Setup, stage: str, job: Callable[[Setup], ScriptJob]) -> Result:
        """Starts the script, and again if that shows that it must be run in another way."""
        self._held = None
        try:
            result = self._send(job(setup), stage)
        except DiedInExport:
            if setup.rehearse:
                raise
            return self._start(setup._replace(rehearse=True), stage, job)
        if result.only_programs and not setup.programs:
            self.setup = self.setup._replace(programs=True)
            return self._start(setup._replace(programs=True), stage, job)
        if result.failure and result.failure.needs_cpu and not setup.cpu:
            again = self._start(setup._replace(cpu=True), stage, job)
            if again.failure != result.failure:
                self.setup = self.setup._replace(cpu=True)
                return again
        if result.holds:
            self._held = _HeldScript(setup, result.holds, result.versions)
        return result


def _at_the_call(setup: Setup) -> tuple[object, ...]:
    """What a held export call has been made with, and cannot be given anew."""
    return setup.target, setup.provider, setup.optimization, setup.cpu, setup.programs
