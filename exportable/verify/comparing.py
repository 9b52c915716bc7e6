"""Compares two trials, to tell whether a fix helped the export or harmed it.

A probe is an input on which the graph is compared with the model. The questions here are not one scale: a trial can
cure one fault and bring another, and so both help and do harm. A fix is kept if it helps and does no harm.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable
from typing import NamedTuple

from exportable.finding import Finding
from exportable.verify.results import Export, Place
from exportable.verify.trials import Line, Trial
from exportable.worker.protocol.verdicts import axis_failing_only_at_one


class _Score(NamedTuple):
    """How good an export is. An earlier field outweighs all later ones."""

    stage: int
    """0 where the export fails, 1 where the graph does not load, and 2 where it runs."""
    right_probes: int
    has_no_fault: bool
    fewer_refusals: int
    """The number of nodes that the target refuses, negated."""


def _score(export: Export, other: Export) -> _Score:
    """Counts only the probes that `other` has too, so that the two scores can be compared.

    Probes with perturbed weights are left out, since only a graph with no fault is run on them. An unstable probe, on
    which rounding alone moves the model's output, is not the graph's fault.
    """
    kinds = {fault.kind for fault in export.faults}
    stage = 0 if not export.operators else 1 if "does-not-load" in kinds else 2
    shared = {probe.label for probe in other.probes if not probe.perturbed}
    right = sum(probe.outcome in ("right", "unstable") and probe.label in shared for probe in export.probes)
    refusals = sum(max(1, len(fault.places)) for fault in export.faults if fault.kind == "target-refuses")
    return _Score(stage, right, is_right(export), -refusals)


def is_right(export: Export) -> bool:
    """Whether the graph is right, even if the script goes on to fail for some other reason."""
    was_compared = any(probe.outcome == "right" for probe in export.probes)
    return was_compared and all(fault.kind == "script-fails" for fault in export.faults)


def _scores(after: Export, before: Export) -> tuple[_Score, _Score]:
    return _score(after, before), _score(before, after)


def _pairs(new: Trial, old: Trial) -> list[tuple[Export, Export]]:
    return list(zip(new.verification.exports, old.verification.exports, strict=False))


def why_worse(new: Trial, old: Trial) -> str:
    """Says in what way an export is worse in the new trial. Empty where none is."""
    for after, before in _pairs(new, old):
        new_score, old_score = _scores(after, before)
        if new_score < old_score:
            known = {fault.message for fault in before.faults}
            messages = [fault.message for fault in after.faults if fault.message not in known]
            return f"with it, {messages[0]}" if messages else "it makes the export worse"
    return ""


def is_better(new: Trial, old: Trial) -> bool:
    """Whether some export gets further in the new trial, or is right on more probes."""
    scores = (_scores(after, before) for after, before in _pairs(new, old))
    return any(new_score > old_score for new_score, old_score in scores)


def helps(new: Trial, old: Trial) -> bool:
    """Whether the new trial is a step forward.

    One fault hides the next, so a fault that is gone counts even where no more probes are right. Between two right
    graphs, the one with fewer warnings and awkward nodes is ahead.
    """
    if all(is_right(export) for trial in (new, old) for export in trial.verification.exports):
        return _count_warnings(new) < _count_warnings(old)
    return is_better(new, old) or bool(_faulty_lines(old) - _faulty_lines(new) or _errors(old) - _errors(new))


def cured_lines(new: Trial, old: Trial) -> set[Line]:
    """The lines of the original at which a fault, a tracer warning or an awkward node has gone."""
    return (_faulty_lines(old) - _faulty_lines(new)) | (_warned_lines(old) - _warned_lines(new))


def fault_stacks(trial: Trial) -> list[tuple[Line, set[Line]]]:
    """Each line of the original that a fault leads to, with the lines that called it."""
    return [
        (as_read(trial, [(place.path, place.line)]).pop(), as_read(trial, place.callers)) for place in _places(trial)
    ]


def fails_through(trial: Trial, fixed: Finding) -> bool:
    """Whether a fault is in the code that a fix wrote, or in anything which that code calls."""
    stacks = ([(place.path, place.line), *place.callers] for place in _places(trial))
    return any(_belongs_to(fixed, line, trial) for stack in stacks for line in stack)


def fails_after(trial: Trial, fixed: Finding) -> bool:
    """Whether a fault passes through a later line of the function in which a fix made an assumption.

    A fix that skips an early return, for one, goes wrong in the code that the return used to skip.
    """
    if fixed.fix is None or fixed.fix.safe:
        return False
    project, path = trial.project, fixed.path
    stacks = [[(place.path, place.line), *place.callers] for place in _places(trial)]
    lines = [line for stack in stacks for file, line in stack if file == path]
    return any(
        project.original_line(path, function.lineno) <= fixed.line <= project.original_line(path, line)
        for function in ast.walk(project.source(path).tree)
        if isinstance(function, ast.FunctionDef)
        for line in lines
        if function.lineno <= line <= (function.end_lineno or 0)
    )


def fails_in(trial: Trial, fixed: Finding) -> bool:
    """Whether a graph goes wrong in the very code that a fix wrote, or in a helper that it added.

    Unlike `fails_through`, this leaves out the user's code that the fix calls, and faults that no runtime showed.
    """
    for fault in trial.verification.faults:
        for place in fault.places if fault.kind in ("wrong-output", "runtime-error", "does-not-load") else ():
            for line in [(place.path, place.line), *place.callers]:
                if _belongs_to(fixed, line, trial):
                    return True
                if not _is_rewritten(line, trial):
                    break  # the stack is followed outwards only through lines that fixes wrote
    return False


def is_of_some_use(trial: Trial) -> bool:
    """Whether a graph matches its model on the example, or on any input at which no dynamic axis is 1."""
    right = (probe for export in trial.verification.exports for probe in export.probes if probe.outcome == "right")
    return any(probe.values == "example" or 1 not in probe.sizes.values() for probe in right)


def fails_only_at_one(trial: Trial) -> bool:
    """Whether each graph is right, or misses just the probes at which one dynamic axis is 1."""
    for export in trial.verification.exports:
        failing = [probe.sizes for probe in export.probes if probe.outcome in ("wrong", "error")]
        right = [probe.sizes for probe in export.probes if probe.outcome == "right"]
        if not (is_right(export) or axis_failing_only_at_one(failing, right)):
            return False
    return True


def as_read(trial: Trial, lines: Iterable[Line]) -> set[Line]:
    """The lines of the original that these lines of the trial's source come from."""
    return {(path, trial.project.original_line(path, line)) for path, line in lines}


def _belongs_to(fixed: Finding, line: Line, trial: Trial) -> bool:
    """Whether a line is one that the fix rewrote, or one that was added right beside those."""
    if line[0] != fixed.path:
        return False
    # An added line has the original number of its neighbour, which may be the one just outside the finding.
    margin = 1 if _is_rewritten(line, trial) else 0
    return fixed.line - margin <= trial.project.original_line(*line) <= fixed.end_line + margin


def _is_rewritten(line: Line, trial: Trial) -> bool:
    """Whether a fix wrote or changed the line."""
    (path, number), project = line, trial.project
    if path not in project.changes:
        return False
    origin = project.original_line(path, number)
    new = project.content(path).splitlines()[number - 1 : number]
    old = (project.original(path) or b"").splitlines()[origin - 1 : origin]
    return [text.strip() for text in new] != [text.strip() for text in old]


def _places(trial: Trial) -> list[Place]:
    return [place for fault in trial.verification.faults for place in fault.places]


def _count_warnings(trial: Trial) -> int:
    """Those of the tracer and of the verdict, and the nodes that many runtimes refuse."""
    warnings = sum(len(export.warnings) for export in trial.verification.exports)
    return len(trial.frozen) + len(trial.awkward_nodes) + warnings


def _warned_lines(trial: Trial) -> set[Line]:
    return as_read(trial, [*trial.frozen, *(stack[0] for stack in trial.awkward_nodes if stack)])


def _faulty_lines(trial: Trial) -> set[Line]:
    return as_read(trial, {(place.path, place.line) for place in _places(trial)} | trial.doubted)


def _errors(trial: Trial) -> set[str]:
    """The exporter's errors without their numbers, which move with every edit."""
    failures = (fault for fault in trial.verification.faults if fault.kind == "export-fails")
    return {re.sub(r"\d+", "", fault.message)[:120] for fault in failures}
