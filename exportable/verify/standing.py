"""How good an export is, for telling whether a fix helped or harmed."""

from __future__ import annotations

import re
from collections.abc import Iterable

from exportable.finding import Finding
from exportable.verify.results import Export
from exportable.verify.trials import Trial
from exportable.verify.versions import Line


def _stage(export: Export) -> int:
    kinds = {fault.kind for fault in export.faults}
    return 0 if not export.operators else 1 if "does-not-load" in kinds else 2


def _right(export: Export, shared: set[str]) -> int:
    return sum(p.outcome in ("right", "unstable") and not p.perturbed and p.label in shared for p in export.probes)


def _refusals(export: Export) -> int:
    return sum(max(1, len(fault.places)) for fault in export.faults if fault.kind == "target-refuses")


def _score(export: Export, other: Export) -> tuple[int, ...]:
    shared = {probe.label for probe in other.probes}
    return _stage(export), _right(export, shared), export.confirmed, -_refusals(export)


def _pairs(new: Trial, old: Trial) -> list[tuple[Export, Export]]:
    return list(zip(new.verification.exports, old.verification.exports, strict=False))


def harm(new: Trial, old: Trial) -> str:
    """In what way the new export is worse. Empty where it is not."""
    for after, before in _pairs(new, old):
        if _score(after, before) < _score(before, after):
            known = {fault.message for fault in before.faults}
            messages = [fault.message for fault in after.faults if fault.message not in known]
            return f"with it, {messages[0]}" if messages else "it makes the export worse"
    return ""


def is_better(new: Trial, old: Trial) -> bool:
    return any(_score(after, before) > _score(before, after) for after, before in _pairs(new, old))


def is_right_more_often(new: Trial, old: Trial) -> bool:
    return any(_score(after, before)[1] > _score(before, after)[1] for after, before in _pairs(new, old))


def helps(new: Trial, old: Trial) -> bool:
    """One fault hides the next, so a fault that is gone counts even where the score has not moved."""
    if new.verification.confirmed and old.verification.confirmed:
        return _blemishes(new) < _blemishes(old)
    return is_better(new, old) or bool(_faulty_lines(old) - _faulty_lines(new) or _errors(old) - _errors(new))


def awkward_nodes(trial: Trial) -> int:
    """Those that ONNX Runtime runs and other runtimes often refuse."""
    return sum(export.operators.get(name, 0) for export in trial.verification.exports for name in ("If", "ScatterND"))


def cured_lines(new: Trial, old: Trial) -> set[Line]:
    """The lines of the original at which a fault or a tracer warning has gone."""
    return (_faulty_lines(old) - _faulty_lines(new)) | (as_read(old, old.frozen) - as_read(new, new.frozen))


def fault_stacks(trial: Trial) -> list[tuple[Line, set[Line]]]:
    """Each line of the original that a fault leads to, with the lines that called it."""
    places = [place for fault in trial.verification.faults for place in fault.places]
    return [(as_read(trial, [(place.path, place.line)]).pop(), as_read(trial, place.callers)) for place in places]


def fails_at(trial: Trial, fixed: Finding) -> bool:
    """Whether a fault leads to the lines of a fix, or to those that it added beside them."""
    places = [place for fault in trial.verification.faults for place in fault.places]
    lines = [line for place in places for path, line in place.stack if path == str(fixed.path)]
    old, new = (
        text.splitlines() for text in (trial.project.original(fixed.path) or b"", trial.project.content(fixed.path))
    )
    for line in lines:
        origin = trial.project.original_line(fixed.path, line)
        is_added = new[line - 1].strip() != old[origin - 1].strip()
        if fixed.line - is_added <= origin <= fixed.end_line + is_added:
            return True
    return False


def _blemishes(trial: Trial) -> int:
    return len(trial.frozen) + awkward_nodes(trial) + sum(len(each.warnings) for each in trial.verification.exports)


def _faulty_lines(trial: Trial) -> set[Line]:
    places = {(place.path, place.line) for fault in trial.verification.faults for place in fault.places}
    return as_read(trial, places | trial.doubted)


def _errors(trial: Trial) -> set[str]:
    return {re.sub(r"\d+", "", f.message)[:120] for f in trial.verification.faults if f.kind == "export-fails"}


def as_read(trial: Trial, lines: Iterable[Line]) -> set[Line]:
    return {(path, trial.project.original_line(path, line)) for path, line in lines}
