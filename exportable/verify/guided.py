"""`fix --script`, in the steps that docs/verification.md gives."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from pathlib import Path

from exportable import engine
from exportable.config.paths import relative_path
from exportable.finding import Finding, Harm
from exportable.project import Project
from exportable.verify.conclusion import conclude
from exportable.verify.decode import decode_place
from exportable.verify.request import Request
from exportable.verify.results import Fault, GuidedFix, Progress, Verification
from exportable.verify.search import Search
from exportable.verify.trials import CannotRun, Trials, open_trials
from exportable.verify.versions import Version, Workshop

_MOST_STARTS = 5
_STAND_IN = "the rewritten model run eagerly"


def guided_fix(project: Project, request: Request, progress: Progress | None = None) -> GuidedFix:
    """Writes no source file. Raises `ExportableError` where the script cannot be made to run."""
    with open_trials(request, progress) as trials:
        first, failure = _first_that_runs(trials, project)
        workshop = Workshop(trials)
        search = Search(workshop, project.settings.unsafe_fixes)
        furthest = search.with_fallbacks(search.repaired(first))
        if not furthest.confirmed:
            best = search.borne_out(furthest)
        elif request.minimal:
            best = search.minimal(search.without_bypassed(furthest))
        else:
            best = search.tidied(search.without_bypassed(furthest), was_right=first.confirmed)
        before = first.trial.verification
        after = conclude(trials, best.trial, best.checked.findings, fixes_are_open=False)
    if not furthest.confirmed and best is not furthest:
        after = replace(after, notes=(*after.notes, _how_far(furthest, best)))
    if failure:
        note = f"The original cannot run here ({failure.message}), so the graph was compared with {_STAND_IN}."
        before = _as_unrunnable(before, failure, project)
        after = replace(after, reference=_STAND_IN, notes=(note, *after.notes))
    return GuidedFix(
        project=best.trial.project,
        before=before,
        after=after,
        fixed=tuple(sorted(best.fixed, key=lambda finding: (finding.path, finding.line, finding.column))),
        withdrawn=search.withdrawn(best),
        remaining=tuple(best.checked.findings),
        problems=tuple(dict.fromkeys([*project.read_problems, *workshop.problems, *best.checked.problems])),
    )


def _first_that_runs(trials: Trials, original: Project) -> tuple[Version, CannotRun | None]:
    """The original, or else the least fixed version that runs, with the reason that the original does not."""
    try:
        return Version(trials.run(original, "original")), None
    except CannotRun as error:
        first = latest = error
    trusting = replace(original, settings=replace(original.settings, unsafe_fixes=True))
    paths, tried = set[Path](), [original.changes]
    for _ in range(_MOST_STARTS):
        paths |= {Path(path) for path, _ in latest.stack}
        # Ever more of the fixes: those in the files that the error passed, then all, then the assumed ones there too.
        nearby = partial(_may_unblock, paths=paths)
        tries = (
            engine.fix(start, wanted)
            for start, wanted in ((original, nearby), (original, _may_unblock), (trusting, nearby))
        )
        fixed = next((each for each in tries if each.project.changes not in tried), None)
        if not latest.stack or fixed is None:
            break
        tried.append(fixed.project.changes)
        project = original.changed(fixed.project.changes)
        try:
            return Version(trials.run(project, "with the static fixes"), tuple(fixed.fixed)), first
        except CannotRun as error:
            latest = error
    raise latest if latest.message != first.message else first


def _may_unblock(finding: Finding, paths: Collection[Path] | None = None) -> bool:
    return finding.harm is Harm.FAILS and not finding.hint and (paths is None or finding.path in paths)


def _as_unrunnable(verification: Verification, failure: CannotRun, project: Project) -> Verification:
    places = (decode_place(failure.stack, "it fails here", project),) if failure.stack else ()
    faults = (Fault("cannot-run", failure.message, places),)
    exports = (replace(export, operators={}, probes=(), faults=faults, warnings=()) for export in verification.exports)
    return replace(verification, exports=tuple(exports))


def _how_far(furthest: Version, best: Version) -> str:
    """The fault behind those that the withdrawn fixes got past is the one that a person has to mend."""
    fault, count = furthest.trial.verification.faults[0], len(furthest.fixed) - len(best.fixed)
    note = f"With {count} more fix{'es' * (count != 1)}, which --unsafe-fixes keeps, this is left: {fault.message}"
    for place in fault.places[:1]:
        line = furthest.trial.project.original_line(place.path, place.line)
        advice = [f.advice for f in furthest.checked.findings if (f.path, f.line) == (place.path, place.line)]
        note = f"{note.rstrip('.')} (at {relative_path(place.path)}:{line}). {next(filter(None, advice), fault.advice)}"
    return note.strip()
