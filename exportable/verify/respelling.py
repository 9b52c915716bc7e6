"""Asks the worker for other spellings of the lines that no fix has cured, and shows them to the rules."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from exportable.verify.trials import Trial, Trials
from exportable.worker.protocol.respellings import Respelling, Suspect
from exportable.worker.protocol.verdicts import GUESS

_ERRORS = ("export-fails", "does-not-load", "runtime-error")
_FAULTS_OF_ONE_OPERATION = (*_ERRORS, "wrong-output", "wrong-inside", "pinned-axis", "lost-write")
_MOST_LINES = 3
"""For one export, at one time."""


class Respeller:
    """Remembers what was found for each exporter, since it holds for every version of the source."""

    def __init__(self, trials: Trials) -> None:
        self._trials = trials
        self._found: dict[tuple[str, Path], list[Respelling]] = {}
        self._tried: set[tuple[str, str, bytes]] = set()

    def search(self, trial: Trial) -> bool:
        """Tries the faulty lines that have not been tried. Returns whether a spelling was found. Raises `Stopped`."""
        suspects = [one for one in _suspects(trial) if self._is_new(one, trial)]
        found = self._trials.runs.respellings(trial.project, suspects) if suspects else []
        for export, respelling in found:
            self._found.setdefault((trial.observations[export].exporter, Path(respelling.path)), []).append(respelling)
        return bool(found)

    def informed(self, trial: Trial) -> Trial:
        """The trial, with all that has been found among its observations."""
        observations = []
        for seen in trial.observations:
            files = {
                path: run._replace(respellings=tuple(self._found.get((seen.exporter, path), ())))
                for path, run in seen.files.items()
            }
            observations.append(seen._replace(files=files))
        return replace(trial, observations=tuple(observations))

    def _is_new(self, suspect: Suspect, trial: Trial) -> bool:
        path, line = suspect.line
        text = trial.project.content(Path(path)).splitlines()[line - 1].strip()
        key = (
            trial.observations[suspect.export].exporter,
            f"{path}:{trial.project.original_line(Path(path), line)}",
            text,
        )
        is_new = key not in self._tried
        self._tried.add(key)
        return is_new


def _suspects(trial: Trial) -> Iterator[Suspect]:
    """For each place that a fault leads to, the innermost line that may be edited."""
    project = trial.project
    for number, (export, seen) in enumerate(zip(trial.verification.exports, trial.observations, strict=True)):
        lines: dict[tuple[Path, int], bool] = {}
        for fault in export.faults if export.format == "onnx" else ():
            for rank, place in enumerate(fault.places if fault.kind in _FAULTS_OF_ONE_OPERATION else ()):
                stack = [(place.path, place.line), *place.callers]
                own = [(path, line) for path, line in stack if path in seen.files and project.holds(path)]
                own = [(path, line) for path, line in own if project.covers(path) or path in project.changes]
                is_certain = fault.kind in _ERRORS and rank == 0 and not place.cause.startswith(GUESS)
                if own:
                    lines.setdefault(own[0], is_certain)
        for (path, line), is_certain in list(lines.items())[:_MOST_LINES]:
            expressions = seen.files[path].expressions
            traced = [span for span, value in expressions.items() if value.traced and seen.exporter == "torchscript"]
            yield Suspect(number, (str(path), line), frozenset(traced), is_certain)
