"""Runs the user's export on one version of the source after another, against one recording of the original."""

from __future__ import annotations

import base64
import os
import shutil
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from exportable.errors import ExportableError
from exportable.facts.observed import Observations
from exportable.project import Project
from exportable.verify.decode import decode_export, decode_observations
from exportable.verify.process import Worker
from exportable.verify.request import DEFAULT_TIMEOUT, Request, interpreter, job_fields
from exportable.verify.results import Progress, Verification

_CPU_NOTE = "There is no GPU here, so what the script puts on CUDA was run on the CPU."


class CannotRun(ExportableError):
    """The script fails before its export, or the model fails on the example."""

    def __init__(self, message: str, stack: Sequence[Any] = ()) -> None:
        where = f" (at {os.path.relpath(stack[0][0])}:{stack[0][1]})" if stack else ""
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
    seconds: float
    frozen: frozenset[tuple[Path, int]]
    """The lines at which the tracer warned that it keeps the example's value."""
    doubted: frozenset[tuple[Path, int]]
    """The guarded tests on the way to a failing node. A fault that only moved from there to the node is not gone."""


class Trials:
    """The first version that runs is the reference for the rest."""

    def __init__(self, worker: Worker, request: Request, fields: Mapping[str, Any]) -> None:
        self._worker, self._request = worker, request
        self._job: dict[str, Any] = {
            **fields,
            "directory": str(request.directory.absolute()),
            "cpu": False,
            "export_count": None,
            "reference": uuid.uuid4().hex,
        }
        self._has_reference = self._late_references = self._reworked = False

    def run(self, project: Project, stage: str = "", export: bool = True) -> Trial:
        """Without `export`, the model is only compared with the original and watched."""
        started = time.monotonic()
        result = self._run(project, stage, {"export": export, "observe": True})
        entries, notes = result["exports"], list(result["notes"])
        if failure := result.get("failure"):
            words = self._worker.last_words() if failure.get("exited") else ""
            error = CannotRun(failure["message"] + words, failure["stack"])
            if not entries or failure.get("in_model") or len(entries) < (self._job["export_count"] or 0):
                if not self._has_reference:  # what was recorded so far is not to be used
                    self._job["reference"] = uuid.uuid4().hex
                raise error
            if all(entry["operators"] for entry in entries):
                notes.append(f"After the export, {error}. Any later export in it was not seen.")
        if not entries:
            raise CannotRun(f"the script ended without calling torch.onnx.export{self._worker.last_words()}")
        if result["complete"]:
            self._job["export_count"] = len(entries)
        if not self._has_reference:
            self._check_axis_names(entries)
            self._has_reference = True
        elif any(entry["recorded"] for entry in entries):
            self._late_references = True
        if self._late_references:
            notes.append("The script reached a later export only after fixes, so that one is compared with fixed code.")
        self._reworked |= result["reworked"]
        if self._reworked:
            notes.append("The script changes the graph after the export. Only the exporter's own graph was judged.")
        verification = Verification(
            reference="the TorchScript module" if any(entry["compiled"] for entry in entries) else "the original model",
            exports=tuple(decode_export(entry, project) for entry in entries),
            target=project.settings.target,
            versions=result["versions"],
            notes=(*notes, *[_CPU_NOTE] * self._job["cpu"]),
        )
        if not (self._request.output and verification.confirmed):
            for entry in entries:
                shutil.rmtree(os.path.dirname(entry["graph"]), ignore_errors=True)
        return Trial(
            project=project,
            verification=verification,
            observations=tuple(map(decode_observations, entries)),
            change=next((entry["change"] for entry in entries if entry["change"]), ""),
            exported=all(entry["exported"] for entry in entries),
            graphs=tuple(entry["graph"] for entry in entries),
            frozen=frozenset((Path(path), line) for entry in entries for path, line in entry["frozen"]),
            doubted=frozenset((Path(path), line) for entry in entries for path, line in entry["doubted"]),
            seconds=time.monotonic() - started,
        )

    def remedies(self, project: Project, numbers: list[int]) -> dict[int, str]:
        """For each of these exports, other options that were tried and give a right graph."""
        found = self._run(project, "looking for advice", {"advise": numbers})["exports"]
        return {number: remedy for number, remedy in enumerate(found) if remedy}

    def keep(self, trial: Trial) -> tuple[Path, ...]:
        """Store the graphs of a confirmed trial where `--output` says."""
        if not self._request.output or not trial.verification.confirmed:
            return ()
        first = self._request.output.absolute()
        paths = [first, *(first.with_stem(f"{first.stem}-{n}") for n in range(2, len(trial.graphs) + 1))]
        result = self._worker.run({"keep": list(zip(trial.graphs, map(str, paths), strict=True))})
        if "failure" in result:
            raise ExportableError(f"cannot write {first}: {result['failure']['message']}")
        return tuple(paths)

    def _run(self, project: Project, stage: str, fields: Mapping[str, Any]) -> dict[str, Any]:
        sources = {str(path): base64.b64encode(content).decode() for path, content in project.changes.items()}
        job = {**fields, "sources": sources, "target": project.settings.target}
        result = self._worker.run({**self._job, **job}, stage)
        if result.get("needs_cpu") and not self._job["cpu"]:
            again = self._worker.run({**self._job, **job, "cpu": True}, stage)
            if again.get("failure") != result["failure"]:
                self._job["cpu"] = True
                return again
        return result

    def _check_axis_names(self, entries: list[dict[str, Any]]) -> None:
        known = list(dict.fromkeys(name for entry in entries for name in entry["axes"]))
        for name in self._job["axes"]:
            if name not in known:
                raise ExportableError(f"--axis {name}: the export's dynamic axes are {', '.join(known) or 'none'}")


@contextmanager
def open_trials(request: Request, progress: Progress | None) -> Iterator[Trials]:
    fields = job_fields(request)
    with Worker(interpreter(request), request.timeout or DEFAULT_TIMEOUT, progress or (lambda step: None)) as worker:
        yield Trials(worker, request, fields)
