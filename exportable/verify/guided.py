"""`fix --script`, in the steps that docs/verification.md gives."""

from __future__ import annotations

import difflib
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from pathlib import Path

from exportable import engine
from exportable.config.paths import relative_path
from exportable.finding import Finding, Harm
from exportable.project import Project
from exportable.verify.conclusion import conclude, has_curable_fault
from exportable.verify.decode import decode_place
from exportable.verify.request import Request
from exportable.verify.results import Fault, GuidedFix, Progress, Verification
from exportable.verify.script.outdated import updated
from exportable.verify.script.search import Repair, ScriptSearch
from exportable.verify.script.sites import RULE
from exportable.verify.trials import CannotRun, Trials, open_trials
from exportable.verify.versions import Version, Workshop

_MOST_STARTS = 5
_STAND_IN = "the rewritten model run eagerly"


def guided_fix(project: Project, request: Request, progress: Progress | None = None) -> GuidedFix:
    """Writes no source file. Raises `ExportableError` where the script cannot be made to run."""
    with open_trials(request, progress) as trials:
        first, failure, outdated = _start(trials, project, request)
        workshop, finish = Workshop(trials), partial(_finished, minimal=request.minimal)
        scripts = ScriptSearch(workshop, first, finish, request.fix_script)
        may_edit = request.script and (request.fix_script or has_curable_fault(scripts.repaired(first).furthest.trial))
        edited = scripts.confirmed() if may_edit else None
        repair = edited if edited and request.fix_script else scripts.repaired(first)
        if outdated and not request.fix_script:
            return _left_outdated(project, first, (edited or repair).furthest, outdated)
        furthest, search = repair.furthest, repair.search
        best = finish(repair) if furthest.confirmed else search.borne_out(furthest)
        remedy = _remedy(best, edited.furthest) if edited and not best.confirmed else ""
        before = first.trial.verification
        after = conclude(trials, best.trial, best.checked.findings, False, remedy, edits_failed=scripts.has_tried)
    after = replace(after, script_changes=_script_changes(best))
    if not furthest.confirmed and best is not furthest:
        count = len(furthest.fixed) - len(best.fixed)
        fixes = f"{count} more fix{'es' * (count != 1)}, which --unsafe-fixes keeps,"
        after = replace(after, notes=(*after.notes, _how_far(furthest, fixes)))
    if not (best.confirmed or edited) and (closest := scripts.closest(furthest)):
        changes = ", and with ".join(_script_changes(closest)) + ", which was tried and taken back,"
        after = replace(after, notes=(*after.notes, _how_far(closest, changes)))
    if failure:
        note = f"The original cannot run here ({failure.message}), so the graph was compared with {_STAND_IN}."
        after = replace(after, reference=_STAND_IN, notes=(note, *after.notes))
    if refusal := outdated or failure:
        before = _as_unrunnable(before, refusal, project)
    return GuidedFix(
        project=best.trial.project,
        before=before,
        after=after,
        fixed=tuple(sorted(best.fixed, key=lambda finding: (finding.path, finding.line, finding.column))),
        withdrawn=search.withdrawn(best),
        remaining=tuple(best.checked.findings),
        problems=tuple(dict.fromkeys([*project.read_problems, *workshop.problems, *best.checked.problems])),
    )


def _finished(repair: Repair, minimal: bool) -> Version:
    version = repair.search.without_unblamed(repair.search.without_bypassed(repair.furthest))
    if minimal or version.borrowed:  # what is copied out of a package is kept to the least
        return (
            repair.search.minimal(version) if len(version.fixed) - len(repair.start.fixed) > 1 or minimal else version
        )
    return repair.search.tidied(version, was_right=repair.start.confirmed)


def _start(trials: Trials, project: Project, request: Request) -> tuple[Version, CannotRun | None, CannotRun | None]:
    """The least changed version that runs. With it, why the model does not as it is, and why the export call."""
    try:
        return Version(trials.run(project, "original")), None, None
    except CannotRun as error:
        refusal = latest = error
    start, made = project, tuple[Finding, ...]()
    for applied in updated(project, request, refusal):
        try:
            return Version(trials.run(applied.project, "with today's export call"), tuple(applied.fixed)), None, refusal
        except CannotRun as error:
            if request.fix_script and not made:
                start, made, latest = applied.project, tuple(applied.fixed), error
            if "dynamo" not in error.message:
                break
    version = _first_that_runs(trials, start, latest)
    return replace(version, fixed=(*made, *version.fixed)), latest, refusal if made else None


def _first_that_runs(trials: Trials, original: Project, first: CannotRun) -> Version:
    """The least fixed version that runs, where the original does not."""
    latest = first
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
            return Version(trials.run(project, "with the static fixes"), tuple(fixed.fixed))
        except CannotRun as error:
            latest = error
    raise latest if latest.message != first.message else first


def _may_unblock(finding: Finding, paths: Collection[Path] | None = None) -> bool:
    is_near = paths is None or finding.path in paths
    return finding.harm is Harm.FAILS and not finding.hint and finding.rule != RULE and is_near


def _as_unrunnable(verification: Verification, failure: CannotRun, project: Project, advice: str = "") -> Verification:
    places = (decode_place(failure.stack, "it fails here", project),) if failure.stack else ()
    faults = (Fault("cannot-run", failure.message, places, advice),)
    exports = (replace(export, operators={}, probes=(), faults=faults, warnings=()) for export in verification.exports)
    return replace(verification, exports=tuple(exports))


def _left_outdated(project: Project, first: Version, furthest: Version, refusal: CannotRun) -> GuidedFix:
    """Without `--fix-script` the script cannot be made to run, so nothing is changed."""
    advice = _remedy(Version(replace(first.trial, project=project)), furthest)
    verification = _as_unrunnable(replace(first.trial.verification, notes=()), refusal, project, advice)
    return GuidedFix(project, verification, verification, problems=tuple(project.read_problems))


def _script_changes(version: Version) -> tuple[str, ...]:
    titles = (finding.fix.title for finding in version.fixed if finding.rule == RULE and finding.fix)
    return tuple(dict.fromkeys(title.removeprefix("Export with ") for title in titles))


def _remedy(kept: Version, edited: Version) -> str:
    """What `--fix-script` would change in the script, as a patch."""
    old, new = kept.trial.project, edited.trial.project
    paths = sorted({finding.path for finding in edited.fixed if finding.rule == RULE})
    lines: list[str] = []
    for path in paths:
        texts = old.content(path) if old.holds(path) else new.original(path) or b"", new.content(path)
        before, after = (text.decode(errors="replace").splitlines() for text in texts)
        lines += difflib.unified_diff(before, after, relative_path(path), relative_path(path), n=1, lineterm="")
    outcome = "the graph was confirmed" if edited.confirmed else "the script then runs, but is not yet confirmed"
    more = sum(finding.rule != RULE and finding not in kept.fixed for finding in edited.fixed)
    fixes = f", with {more} more fix{'es' * (more != 1)} in the model" * bool(more)
    changes = ", and with ".join(_script_changes(edited))
    return "\n".join(
        [f"Export with {changes}: that was tried{fixes}, and {outcome}. --fix-script makes this edit:", *lines]
    )


def _how_far(furthest: Version, changes: str) -> str:
    """The fault behind those that the withdrawn fixes got past is the one that a person has to mend."""
    fault = furthest.trial.verification.faults[0]
    note = f"With {changes} this is left: {fault.message}"
    for place in fault.places[:1]:
        line = furthest.trial.project.original_line(place.path, place.line)
        advice = [f.advice for f in furthest.checked.findings if (f.path, f.line) == (place.path, place.line)]
        note = f"{note.rstrip('.')} (at {relative_path(place.path)}:{line}). {next(filter(None, advice), fault.advice)}"
    return note.strip()
