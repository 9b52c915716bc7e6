"""How good an export is, for telling whether a fix helped or harmed."""

from __future__ import annotations

import re
from pathlib import Path

from exportable.verify.results import Export
from exportable.verify.trials import Trial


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


def helps(new: Trial, old: Trial) -> bool:
    """One fault hides the next, so a fault that is gone counts even where the score has not moved."""
    return is_better(new, old) or bool(_symptoms(old) - _symptoms(new))


def _symptoms(trial: Trial) -> set[tuple[Path, int] | str]:
    faults = trial.verification.faults
    places = {(place.path, place.line) for fault in faults for place in fault.places} | trial.doubted
    lines = {(path, trial.project.original_line(path, line)) for path, line in places}
    errors = {re.sub(r"\d+", "", fault.message)[:120] for fault in faults if fault.kind == "export-fails"}
    return {*lines, *errors}
