"""`fix --script`: searches for a patch, gives it a last check, and says what became of it.

The steps are: find a version that runs (`starting.py`), repair the model (`search.py`, which explains the terms),
try edits of the export script (`script/`), tidy and prune the patch, and run the whole script once on the result.
"""

from __future__ import annotations

import difflib
import os
from dataclasses import replace
from typing import NamedTuple

from exportable.config.paths import relative_path
from exportable.errors import ExportableError
from exportable.finding import Checked, Problem
from exportable.project import Project
from exportable.verify.conclusion import Advising, conclude, has_curable_fault
from exportable.verify.decode import decode_place
from exportable.verify.opening import trials_for
from exportable.verify.request import Request
from exportable.verify.results import Fault, GuidedFix, Progress, Verification
from exportable.verify.script.search import ScriptSearch
from exportable.verify.script.sites import RULE
from exportable.verify.search import Search
from exportable.verify.starting import start
from exportable.verify.thresholds import threshold_notes
from exportable.verify.trials import CannotRun
from exportable.verify.versions import Patcher, Version

_EAGER_REFERENCE = "the rewritten model run eagerly"


class _Outcome(NamedTuple):
    """Where a search ended."""

    best: Version
    search: Search
    """The one that `best` came from."""
    advised: Version | None = None
    """A version with an edited script that is confirmed, but may not be kept without `--fix-script`."""
    closest: Version | None = None
    """Where no edit of the script gave a right graph, the edited version that got furthest."""
    edits_failed: bool = False
    """The edits of the export call were tried up to the last, the other exporter. So none is tried again for advice."""


def guided_fix(project: Project, request: Request, progress: Progress | None = None) -> GuidedFix:
    """Writes no source file. Raises `ExportableError` where the script cannot be made to run."""
    with trials_for(project, request, progress) as trials:
        # model_error: the original model does not run. call_error: torch rejects the export call as it is written.
        first, model_error, call_error = start(trials, project)
        patcher = Patcher(trials)
        outcome = _search(patcher, first)
        if call_error and not request.fix_script:
            return _advice_only(project, first, outcome.advised or outcome.best, call_error)
        outcome = _with_last_check(patcher, first, outcome)
        best, search = outcome.best, outcome.search
        checked, withdrawn = _findings_left(patcher, outcome), search.withdrawn(best)
        remedy = _remedy(best, outcome.advised) if outcome.advised and not best.confirmed else ""
        after = conclude(trials, best.trial, Advising(checked.findings, withdrawn, remedy, outcome.edits_failed))
    before, after = first.trial.verification, _with_notes(after, first, outcome)
    if model_error and request.against is None:
        after = _with_eager_reference(after, model_error)
    if original_error := call_error or model_error:
        before = _as_unrunnable(before, original_error, project)
    return GuidedFix(
        project=best.trial.project,
        before=before,
        after=after,
        fixed=tuple(sorted(best.fixed, key=lambda finding: (finding.path, finding.line, finding.column))),
        withdrawn=withdrawn,
        remaining=tuple(checked.findings),
        problems=tuple(dict.fromkeys([*project.read_problems, *patcher.problems, *checked.problems])),
    )


def _with_notes(verification: Verification, first: Version, outcome: _Outcome) -> Verification:
    best = outcome.best
    notes = [*verification.notes, *threshold_notes(first.trial, best.trial, best.fixed)]
    if outcome.closest and not best.confirmed:
        notes.append(_how_far(outcome.closest))
    return replace(verification, script_changes=_script_changes(best), notes=tuple(notes))


def _with_eager_reference(verification: Verification, error: CannotRun) -> Verification:
    note = f"The model cannot run here as it was ({error.message}), so the graph was compared with {_EAGER_REFERENCE}."
    return replace(verification, reference=_EAGER_REFERENCE, notes=(note, *verification.notes))


def _search(patcher: Patcher, first: Version) -> _Outcome:
    """Fixes in the model, and edits of the script where those are not enough. A bug in this tool loses no patch."""
    request = patcher.trials.request
    scripts = ScriptSearch(patcher, first, request.fix_script, request.minimal)
    if not patcher.trials.may_fix:
        return _Outcome(first, scripts.best_so_far())
    try:
        if request.fix_script and request.script and (solved := scripts.with_edits()):
            return _Outcome(solved.finish(), solved)
        in_model = scripts.repaired(first)  # this runs the search in the model, unless `with_edits` has
        solved = None
        if request.script and not request.fix_script and has_curable_fault(in_model.best.trial):
            solved = scripts.with_edits()  # only to advise on them
        advised = solved.best if solved and solved is not in_model else None
        closest = None if solved else scripts.closest(in_model.best)
        return _Outcome(in_model.finish(), in_model, advised=advised, closest=closest, edits_failed=scripts.has_tried)
    except Exception as error:
        _note_bug(patcher, first, error)
        search = scripts.best_so_far()
        return _Outcome(search.best, search)


def _with_last_check(patcher: Patcher, first: Version, outcome: _Outcome) -> _Outcome:
    """Trials repeat only the export call, so this runs the whole script once on the final patch."""
    best = outcome.best
    checked = replace(best, trial=patcher.trials.last_check(best.trial))
    if checked.confirmed or not best.confirmed:
        return outcome._replace(best=checked)
    # The original passed a whole run and the patch, which only tidies, does not. So the patch is dropped.
    if first.confirmed and not first.trial.held:
        return outcome._replace(best=first)
    # The script got to a later export for the first time. The search starts again from here, with no history.
    if len(checked.trial.graphs) > len(best.trial.graphs):
        checked = replace(checked, parent=None)
        return _with_last_check(patcher, checked, _search(patcher, checked))
    return outcome._replace(best=checked)


def _findings_left(patcher: Patcher, outcome: _Outcome) -> Checked:
    try:
        checked = outcome.best.checked
    except Exception as error:
        _note_bug(patcher, outcome.best, error)
        return Checked()
    return Checked(outcome.search.without_failed_fixes(checked.findings), checked.problems)


def _note_bug(patcher: Patcher, version: Version, error: Exception) -> None:
    if os.environ.get("EXPORTABLE_DEBUG"):
        raise error
    if isinstance(error, ExportableError):
        what = message = str(error)
    else:
        what = f"{type(error).__name__}: {error}"
        message = f"{what}. This is a bug in exportable, and EXPORTABLE_DEBUG=1 shows where"
    patcher.trials.cut_short = f"an error ended the search ({what})"
    patcher.problems[Problem(version.trial.project.settings.root, None, f"the search ended early: {message}")] = None


def _as_unrunnable(verification: Verification, failure: CannotRun, project: Project, advice: str = "") -> Verification:
    """The verification of a version that runs, made over to stand for the source as it is, which does not."""
    places = (decode_place(failure.stack, "it fails here", project),) if failure.stack else ()
    faults = (Fault("cannot-run", failure.message, places, advice),)
    exports = (replace(export, operators={}, probes=(), faults=faults, warnings=()) for export in verification.exports)
    return replace(verification, exports=tuple(exports))


def _advice_only(project: Project, first: Version, furthest: Version, refusal: CannotRun) -> GuidedFix:
    """Without `--fix-script`, an export call that torch refuses stays. Nothing is changed, and the edit is advice."""
    advice = _remedy(Version(replace(first.trial, project=project)), furthest)
    verification = _as_unrunnable(replace(first.trial.verification, notes=()), refusal, project, advice)
    return GuidedFix(project, verification, verification, problems=tuple(project.read_problems))


def _script_changes(version: Version) -> tuple[str, ...]:
    titles = (finding.fix.title for finding in version.fixed if finding.rule == RULE and finding.fix)
    return tuple(dict.fromkeys(title.removeprefix("Export with ") for title in titles))


def _remedy(kept: Version, edited: Version) -> str:
    """Advice that shows, as a patch, what `--fix-script` would change in the script."""
    old, new = kept.trial.project, edited.trial.project
    paths = sorted({finding.path for finding in edited.fixed if finding.rule == RULE})
    lines: list[str] = []
    for path in paths:
        texts = old.content(path) if old.holds(path) else new.original(path) or b"", new.content(path)
        before, after = (text.decode(errors="replace").splitlines() for text in texts)
        lines += difflib.unified_diff(before, after, relative_path(path), relative_path(path), n=1, lineterm="")
    outcome = "the graph was right" if edited.is_right else "the script then runs, but the graph is not yet right"
    tried = "that was tried"
    if more := sum(finding.rule != RULE and finding not in kept.fixed for finding in edited.fixed):
        tried += f", with {more} more {'fix' if more == 1 else 'fixes'} in the model"
    changes = ", and with ".join(_script_changes(edited))
    return "\n".join([f"Export with {changes}: {tried}, and {outcome}. --fix-script makes this edit:", *lines])


def _how_far(edited: Version) -> str:
    """A note on the fault that was left with an edited script. It may be easier to mend than the one without."""
    fault, changes = edited.trial.verification.faults[0], ", and with ".join(_script_changes(edited))
    note = f"With {changes}, which was tried and taken back, this is left: {fault.message}"
    for place in fault.places[:1]:
        line = edited.trial.project.original_line(place.path, place.line)
        advice = [f.advice for f in edited.checked.findings if (f.path, f.line) == (place.path, place.line)]
        note = f"{note.rstrip('.')} (at {relative_path(place.path)}:{line}). {next(filter(None, advice), fault.advice)}"
    return note.strip()
