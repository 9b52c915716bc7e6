"""Runs the user's export on one version of the source after another, against one recording of the original."""

from __future__ import annotations

import os
import shutil
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from exportable.config.paths import relative_path
from exportable.errors import ExportableError
from exportable.facts.observed import Observations
from exportable.project import Project
from exportable.verify.budget import Budget, Stopped
from exportable.verify.decode import observations, with_code
from exportable.verify.process import Worker
from exportable.verify.request import DEFAULT_TIMEOUT, Request, interpreter, setup_for
from exportable.verify.results import Progress, Verification
from exportable.worker.protocol import (
    AdviseJob,
    CallEdit,
    Examined,
    ExamineJob,
    KeepJob,
    Line,
    Result,
    ScriptJob,
    Setup,
)

_UNCONFIRMED = ".unconfirmed"
_EXPORTS = "torch.onnx.export or torch.export.export"
_CPU_NOTE = "There is no GPU here, so what the script puts on CUDA was run on the CPU."


class CannotRun(ExportableError):
    """The script fails before its export, or the model fails on the example. Lines are the original's."""

    def __init__(self, message: str, stack: Sequence[Line] = ()) -> None:
        where = f" (at {relative_path(stack[0][0])}:{stack[0][1]})" if stack else ""
        super().__init__(message + where)
        self.message, self.stack = message, list(stack)


@dataclass(frozen=True)
class Trial:
    project: Project
    verification: Verification
    observations: tuple[Observations, ...]
    change: str
    """How eager runs differ from the original's. Empty where they do not."""
    exported: bool
    graphs: tuple[str, ...]
    frozen: frozenset[tuple[Path, int]]
    """The lines at which the tracer warned that it keeps the example's value."""
    doubted: frozenset[tuple[Path, int]]
    """The guarded tests on the way to a failing node. A fault that only moved from there to the node is not gone."""
    edits: tuple[CallEdit, ...] = ()
    """What may be changed in the export calls."""
    fell_short: bool = False
    """It lost to a rival, and nothing else in it is complete."""


class Trials:
    """The first version that runs is the reference for the rest."""

    def __init__(self, worker: Worker, request: Request, setup: Setup) -> None:
        self._worker, self._request = worker, request
        self._setup = setup._replace(reference=uuid.uuid4().hex, fix_script=request.fix_script)
        self._has_reference = self._late_references = False
        self._budget, self._latest_seconds = Budget(request.budget), 0.0
        self._done: dict[object, Trial] = {}
        self.stopped = ""
        """Why no more runs are made."""
        self.outlook = ""
        """What is left to do, for the progress."""

    def run(self, project: Project, stage: str = "", export: bool = True, rival: Trial | None = None) -> Trial:
        """Without `export`, the model is only watched, and compared with the original on the example.

        With a `rival`, the run ends as soon as its graph misses an input that the rival's gets right. Raises `Stopped`.
        """
        if not self._has_reference or self._late_references:
            return self._examine(project, stage, export, rival)
        key = frozenset(project.changes.items()), project.settings.target, repr(self._setup), export
        if key not in self._done:  # Dropping fixes often leads back to a version that has been run.
            trial = self._examine(project, stage, export, rival)
            if trial.fell_short:
                return trial
            self._done[key] = trial
        return replace(self._done[key], project=project)

    def _examine(self, project: Project, stage: str, export: bool, rival: Trial | None) -> Trial:
        needed = [
            frozenset(probe.label for probe in one.probes if probe.outcome == "right")
            for one in (rival.verification.exports if rival else ())
        ]
        result = self._run(project, stage, lambda setup: ExamineJob(setup, export, needed))
        entries, notes = result.examined, result.notes
        if failure := result.failure:
            words = self._worker.last_words() if failure.exited else ""
            stack = [(path, project.original_line(Path(path), line)) for path, line in failure.stack]
            error = CannotRun(failure.message + words, stack)
            if not entries or failure.in_model or len(entries) < (self._setup.export_count or 0):
                if not self._has_reference:  # what was recorded so far is not to be used
                    self._setup = self._setup._replace(reference=uuid.uuid4().hex)
                raise error
            if all(entry.export.operators for entry in entries):
                notes.append(f"After the export, {error}. Any later export in it was not seen.")
        if not entries:
            raise CannotRun(f"the script ended without calling {_EXPORTS}{self._worker.last_words()}")
        if result.complete:
            self._setup = self._setup._replace(export_count=len(entries))
        if not self._has_reference:
            self._check_axis_names(entries)
            self._has_reference = True
        elif any(entry.recorded for entry in entries):
            self._late_references = True
        if self._late_references:
            notes.append("The script reached a later export only after fixes, so that one is compared with fixed code.")
        if result.has_later_steps is False and result.complete:
            self._setup = self._setup._replace(has_later_steps=False)
        verification = Verification(
            reference="the TorchScript module" if any(entry.compiled for entry in entries) else "the original model",
            exports=tuple(with_code(entry.export, project) for entry in entries),
            target=project.settings.target,
            versions=result.versions,
            notes=(*notes, *[_CPU_NOTE] * self._setup.cpu),
        )
        if not self._is_kept(verification):
            for entry in entries:
                shutil.rmtree(os.path.dirname(entry.graph), ignore_errors=True)
        return Trial(
            project=project,
            verification=verification,
            observations=tuple(map(observations, entries)),
            change=next((entry.change for entry in entries if entry.change), ""),
            exported=all(entry.exported for entry in entries),
            graphs=tuple(entry.graph for entry in entries),
            frozen=frozenset((Path(path), line) for entry in entries for path, line in entry.frozen),
            doubted=frozenset((Path(path), line) for entry in entries for path, line in entry.doubted),
            edits=tuple(edit for entry in entries for edit in entry.edits),
            fell_short=any(entry.fell_short for entry in entries),
        )

    def limit_exports(self, seconds: float | None) -> None:
        """Of processor time, for each export from here on."""
        self._setup = self._setup._replace(export_seconds=seconds)

    def remedies(self, project: Project, numbers: list[int], edits_failed: bool = False) -> dict[int, str]:
        """For each of these exports, other options that were tried and give a right graph."""
        self.outlook, self._latest_seconds = "", 0.0
        try:
            result = self._run(project, "looking for advice", lambda setup: AdviseJob(setup, numbers, edits_failed))
        except Stopped:
            return {}
        return result.remedies

    def keep(self, trial: Trial) -> tuple[Path, ...]:
        """Store a trial's graphs where `--output` says. If it is not confirmed, they say so in name and content."""
        if not self._request.output or not self._is_kept(trial.verification):
            return ()
        first, confirmed = self._request.output.absolute(), trial.verification.confirmed
        paths, marks = {}, []
        for number, (graph, export) in enumerate(zip(trial.graphs, trial.verification.exports, strict=True), 1):
            if export.operators:
                paths[graph] = first.with_stem(
                    first.stem + f"-{number}" * (number > 1) + _UNCONFIRMED * (not confirmed)
                )
                faults = export.faults or trial.verification.faults
                marks += ["; ".join(fault.message for fault in faults) or "no input was compared"] * (not confirmed)
        job = KeepJob({graph: str(path) for graph, path in paths.items()}, marks)
        if paths and (failure := self._worker.keep(job).failure):
            raise ExportableError(f"cannot write {first}: {failure.message}")
        return tuple(paths.values())

    def _is_kept(self, verification: Verification) -> bool:
        return bool(self._request.output) and (verification.confirmed or self._request.keep_unconfirmed)

    def _send(self, job: ScriptJob, stage: str) -> Result:
        """Once one run was stopped, no other starts."""
        if self.stopped:
            raise Stopped(self.stopped)
        started = time.monotonic()

        def describe(step: str) -> str:
            seconds = round(self._latest_seconds - (time.monotonic() - started))
            ahead = [f"about {seconds} s to go in this run"] * (seconds > 1) + [self.outlook] * bool(self.outlook)
            return "; ".join([f"{stage}: {step}" if stage else step, *ahead])

        try:
            self._budget.check("choosing what to try next" if self._has_reference else "starting")
            result = self._worker.run(job, self._budget, describe)
        except Stopped as stop:
            self.stopped = str(stop)
            raise
        if any(entry.exported for entry in result.examined):
            self._latest_seconds = time.monotonic() - started
        return result

    def _run(self, project: Project, stage: str, job: Callable[[Setup], ScriptJob]) -> Result:
        setup = self._setup._replace(sources=dict(project.changes), target=project.settings.target)
        result = self._send(job(setup), stage)
        if result.only_programs and not setup.programs:
            self._setup = self._setup._replace(programs=True)
            return self._run(project, stage, job)
        if result.failure and result.failure.needs_cpu and not setup.cpu:
            again = self._send(job(setup._replace(cpu=True)), stage)
            if again.failure != result.failure:
                self._setup = self._setup._replace(cpu=True)
                return again
        return result

    def _check_axis_names(self, entries: list[Examined]) -> None:
        known = list(dict.fromkeys(name for entry in entries for name in entry.axes))
        for name in self._setup.axes:
            if name not in known:
                raise ExportableError(f"--axis {name}: the export's dynamic axes are {', '.join(known) or 'none'}")


@contextmanager
def open_trials(request: Request, progress: Progress | None) -> Iterator[Trials]:
    setup = setup_for(request)
    with Worker(interpreter(request), request.timeout or DEFAULT_TIMEOUT, progress or (lambda step: None)) as worker:
        yield Trials(worker, request, setup)
