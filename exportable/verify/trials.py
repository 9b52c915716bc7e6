"""Runs the user's export on one version of the source after another, against one recording of the original."""

from __future__ import annotations

import os
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from exportable.config.paths import relative_path
from exportable.errors import ExportableError
from exportable.facts.observed import Observations
from exportable.project import Project
from exportable.verify.budget import Stopped
from exportable.verify.decode import observations, with_code
from exportable.verify.process import Died, Worker
from exportable.verify.request import DEFAULT_TIMEOUT, Request, interpreter, setup_for
from exportable.verify.results import Fault, Operand, Progress, Verification
from exportable.verify.runs import Runs
from exportable.worker.protocol.details import Details
from exportable.worker.protocol.jobs import KeepJob, Result, Setup
from exportable.worker.protocol.verdicts import CallEdit, Examined

_UNCONFIRMED = ".unconfirmed"
_EXPORTS = "torch.onnx.export or torch.export.export"
_CPU_NOTE = "There is no GPU here, so what the script puts on CUDA was run on the CPU."

Line = tuple[Path, int]


class CannotRun(ExportableError):
    """The script fails before its export, or the model fails on the example. Lines are the original's."""

    def __init__(self, message: str, stack: Sequence[tuple[str, int]] = ()) -> None:
        where = f" (at {relative_path(stack[0][0])}:{stack[0][1]})" if stack else ""
        super().__init__(message + where)
        self.message, self.stack = message, list(stack)


@dataclass(frozen=True)
class Trial:
    """One version of the source, exported and judged."""

    project: Project
    verification: Verification
    observations: tuple[Observations, ...]
    change: str
    """How eager runs differ from the original's. Empty where they do not."""
    exported: bool
    graphs: tuple[str, ...]
    frozen: frozenset[Line]
    """The lines at which the tracer warned that it keeps the example's value."""
    doubted: frozenset[Line]
    """Tests such as `if _exporting() or pad:` on the way to a failing node. They still count as faulty lines."""
    edits: tuple[CallEdit, ...] = ()
    """What may be changed in the export calls."""
    fell_short: bool = False
    """Its graph missed an input that the baseline has right. The run ended there, so nothing else in it is complete."""
    held: bool = False
    """It was tried from the held export call. Only `Trials.last_check` shows what the script itself makes of it."""
    awkward_nodes: tuple[tuple[Line, ...], ...] = ()
    """The lines behind each If and ScatterND node, innermost first. Many runtimes refuse those nodes."""
    operands: tuple[Mapping[Line, Sequence[Operand]], ...] = ()
    """For each export, what the statements that its faults lead to were given."""
    hunks: Mapping[Line, str] = field(default_factory=dict)
    """With `--against`: the parts of the patch that its faults lead to, as diffs."""

    def with_fault(self, fault: Fault, number: int = -1, leads: bool = False) -> Trial:
        """The trial with one more fault in one export, by default the last.

        One that `leads` comes before the others.
        """
        exports = list(self.verification.exports)
        others = exports[number].faults
        exports[number] = replace(exports[number], faults=(fault, *others) if leads else (*others, fault))
        return replace(self, verification=replace(self.verification, exports=tuple(exports)))


class Trials:
    """The first version that runs is the reference for the rest."""

    def __init__(self, worker: Worker, request: Request, setup: Setup) -> None:
        self._worker, self.request = worker, request
        setup = setup._replace(reference=uuid.uuid4().hex, fix_script=request.fix_script)
        self.runs = Runs(worker, setup, request.budget)
        self._first: Project | None = None
        self._late_exports: set[int] = set()
        """The numbers of the exports that the script reached only after fixes. Their reference has those fixes."""
        self._done: dict[object, Trial] = {}
        self._started, self._longest_run = time.monotonic(), 0.0
        self._awaits_last_check = False
        self.cut_short = ""
        """Why the search was ended while runs could still be made."""
        self.may_fix = True
        """False where the source has a fault that no fix can cure, as a patch that changes what the model computes."""

    def close(self) -> None:
        """Removes what was kept for these trials alone."""

    def run(self, project: Project, stage: str = "", export: bool = True, baseline: Trial | None = None) -> Trial:
        """Exports and judges one version of the source.

        Without `export`, the model is only watched, and compared with the original on the example.

        With a `baseline`, the run ends as soon as its graph misses an input that the baseline has right.
        Raises `Stopped` and `CannotRun`.
        """
        key = frozenset(project.changes.items()), project.settings.target, repr(self.runs.setup), export
        if key in self._done:  # dropping fixes often leads back to a version that has been run
            return replace(self._done[key], project=project)
        self._leave_room_for_last_check()
        is_repeatable = self._first is not None
        trial = self._examine(project, stage, export, baseline)
        if is_repeatable and not self._late_exports and not trial.fell_short:
            self._done[key] = trial
        self._awaits_last_check |= trial.held and trial.verification.confirmed
        return trial

    def last_check(self, trial: Trial) -> Trial:
        """What the script itself makes of a confirmed trial's version, run from start to end.

        Where that run cannot be finished, the result is the same trial with a fault that says why.
        """
        if not (trial.held and trial.verification.confirmed):
            return trial
        self._awaits_last_check, self.runs.outlook = False, ""
        try:
            checked = self._examine(trial.project, "last check", True, None, afresh=True)
        except (Stopped, CannotRun, Died) as error:
            kind = "untested" if isinstance(error, Stopped) else "script-fails"
            why = f"the graph was right, but the last check, a whole run of the script, did not finish: {error}"
            return trial.with_fault(Fault(kind, why))
        if checked.change:
            why = f"the graph was right, but a whole run of the script changes the model's results: {checked.change}"
            return trial.with_fault(Fault("changed-behaviour", why))
        return checked

    def _leave_room_for_last_check(self) -> None:
        """Raises `Stopped` where the budget would not cover both another trial and the last check."""
        budget = self.request.budget
        if budget and self._awaits_last_check and time.monotonic() - self._started + 2 * self._longest_run > budget:
            self.cut_short = f"the budget of {budget:g} s left room only for the last check; --budget sets it"
            raise Stopped(self.cut_short)

    def result_of(self, project: Project, stage: str, export: bool, baseline: Trial | None, afresh: bool) -> Result:
        """Has the worker run one version. Raises `Stopped`, and `CannotRun` unless it came to an export."""
        exports = baseline.verification.exports if baseline else ()
        needed = [frozenset(probe.label for probe in one.probes if probe.outcome == "right") for one in exports]
        started = time.monotonic()
        result = self.runs.examine(project, stage, export, needed, afresh)
        self._longest_run = max(self._longest_run, time.monotonic() - started)
        if failure := result.failure:
            words = self._worker.last_words() if failure.exited else ""
            stack = [(path, project.original_line(Path(path), line)) for path, line in failure.stack]
            raise CannotRun(failure.message + words, stack)
        if not result.examined:
            raise CannotRun(f"the script ended without calling {_EXPORTS}{self._worker.last_words()}")
        return result

    def start_over(self) -> None:
        """Forgets the reference, so that the next version that runs is recorded in its place."""
        self.runs.setup = self.runs.setup._replace(reference=uuid.uuid4().hex)
        self._first, self._done = None, {}

    def _examine(
        self, project: Project, stage: str, export: bool, baseline: Trial | None, afresh: bool = False
    ) -> Trial:
        try:
            result = self.result_of(project, stage, export, baseline, afresh)
        except CannotRun:
            if self._first is None:  # what was recorded so far is not to be used
                self.start_over()
            raise
        entries = result.examined
        if self._first is None:
            self._check_axis_names(entries)
            self._first = project
        elif project.changes != self._first.changes:
            self._late_exports |= {number for number, entry in enumerate(entries) if entry.recorded}
        verification = Verification(
            reference=self._reference(project, entries),
            exports=tuple(with_code(entry.export, project) for entry in entries),
            target=project.settings.target,
            versions=result.versions,
            notes=(*result.notes, _CPU_NOTE) if self.runs.setup.cpu else tuple(result.notes),
        )
        details = [Details.load(os.path.dirname(entry.graph)) for entry in entries]
        if not self._is_kept(verification):
            for graph in (Path(entry.graph) for entry in entries):
                _remove_graphs(graph.parent)
        return Trial(
            project=project,
            verification=verification,
            observations=tuple(map(observations, entries)),
            change=next((entry.change for entry in entries if entry.change), ""),
            exported=all(entry.exported for entry in entries),
            graphs=tuple(entry.graph for entry in entries),
            frozen=frozenset(line for entry in entries for line in _lines(entry.frozen)),
            doubted=frozenset(line for entry in entries for line in _lines(entry.doubted)),
            edits=tuple(edit for entry in entries for edit in entry.edits),
            held=result.held,
            fell_short=any(entry.fell_short for entry in entries),
            awkward_nodes=tuple(_lines(stack) for one in details for stack in one.awkward_nodes),
            operands=tuple({(Path(path), line): found for (path, line), found in one.operands} for one in details),
        )

    def _reference(self, project: Project, entries: list[Examined]) -> str:
        """What the graphs were compared with, to follow "matches"."""
        for entry in (entry for entry in entries if entry.compiled):
            return "the loaded program" if entry.export.exporter == "dynamo" else "the TorchScript module"
        if not project.changes:
            return "the model as it is now"
        late = [str(number + 1) for number in sorted(self._late_exports) if number < len(entries)]
        if late:
            reached = f"export {' and '.join(late)}, which the script reached only after fixes"
            return f"the model as it was before these fixes (for {reached}: the model with those fixes)"
        return "the model as it was before these fixes"

    def limit_exports(self, seconds: float | None) -> None:
        """Limits the processor time of each export from here on."""
        self.runs.setup = self.runs.setup._replace(export_seconds=seconds)

    def remedies(self, project: Project, numbers: list[int], edits_failed: bool = False) -> dict[int, str]:
        """For each of these exports, other options that were tried and give a right graph."""
        return self.runs.remedies(project, numbers, edits_failed)

    def keep(self, trial: Trial) -> tuple[Path, ...]:
        """Store a trial's graphs where `--output` says. If it is not confirmed, they say so in name and content."""
        if not self.request.output or not self._is_kept(trial.verification):
            return ()
        first, confirmed = self.request.output.absolute(), trial.verification.confirmed
        paths, marks = {}, []
        for number, (graph, export) in enumerate(zip(trial.graphs, trial.verification.exports, strict=True), 1):
            if export.operators:
                stem = first.stem if number == 1 else f"{first.stem}-{number}"
                paths[graph] = first.with_stem(stem if confirmed else stem + _UNCONFIRMED)
                if not confirmed:
                    faults = export.faults or trial.verification.faults
                    marks.append("; ".join(fault.message for fault in faults) or "no input was compared")
        job = KeepJob({graph: str(path) for graph, path in paths.items()}, marks)
        if paths and (failure := self._worker.keep(job).failure):
            raise ExportableError(f"cannot write {first}: {failure.message}")
        return tuple(paths.values())

    def _is_kept(self, verification: Verification) -> bool:
        return bool(self.request.output) and (verification.confirmed or self.request.keep_unconfirmed)

    def _check_axis_names(self, entries: list[Examined]) -> None:
        known = list(dict.fromkeys(name for entry in entries for name in entry.axes))
        for name in self.runs.setup.axes:
            if name not in known:
                raise ExportableError(f"--axis {name}: the export's dynamic axes are {', '.join(known) or 'none'}")


def _lines(lines: Iterable[tuple[str, int]]) -> tuple[Line, ...]:
    return tuple((Path(path), line) for path, line in lines)


def _remove_graphs(folder: Path) -> None:
    """A graph and its weights may take gigabytes, and a search makes many. What lies beside them stays."""
    for path in folder.glob("*"):
        if path.is_file() and path.suffix not in (".json", ".npz"):
            path.unlink()


@contextmanager
def open_trials(
    request: Request, progress: Progress | None, make: Callable[[Worker, Request, Setup], Trials] = Trials
) -> Iterator[Trials]:
    setup = setup_for(request)
    process = Worker(interpreter(request), request.timeout or DEFAULT_TIMEOUT, progress or (lambda step: None))
    with process as worker, closing(make(worker, request, setup)) as trials:
        yield trials
