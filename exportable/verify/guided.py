"""The guided loop: fix, run the export again, and keep what holds."""

from __future__ import annotations

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from exportable import engine
from exportable.engine import Checked
from exportable.finding import Finding, Harm, Problem
from exportable.project import Project
from exportable.verify.conclusion import check_trial, conclude
from exportable.verify.decode import decode_place
from exportable.verify.process import Died
from exportable.verify.request import Request
from exportable.verify.results import Fault, GuidedFix, Progress, Verification, Withdrawn
from exportable.verify.standing import harm, helps, is_better
from exportable.verify.trials import CannotRun, Trial, Trials, open_trials

_MOST_TRIALS = 40
_MOST_FOLLOW_UPS = 5
_MOST_STARTS = 4
_PRUNING_SECONDS = 20.0
_Site = tuple[str, Path, int]
_STAND_IN = "the rewritten model run eagerly"


@dataclass(frozen=True)
class _State:
    trial: Trial
    fixed: tuple[Finding, ...] = ()

    @cached_property
    def checked(self) -> Checked:
        return check_trial(self.trial)


def guided_fix(project: Project, request: Request, progress: Progress | None = None) -> GuidedFix:
    """Writes no source file. Raises `ExportableError` where the script cannot be made to run."""
    with open_trials(request, progress) as trials:
        return _Loop(trials, project).run()


class _Loop:
    def __init__(self, trials: Trials, project: Project) -> None:
        self._trials, self._project = trials, project
        self._count = 0
        self._refuted: dict[str, Withdrawn] = {}
        self._idle: dict[str, Withdrawn] = {}
        """Assumed fixes that did not help. They get another chance once something else has."""
        self._problems: list[Problem] = []

    def run(self) -> GuidedFix:
        state, failure = self._start()
        before = state.trial.verification if failure is None else self._unrunnable(state, failure)
        state = self._with_fallbacks(self._climb([state]))
        if state.trial.verification.confirmed and not before.confirmed:
            state = self._thawed(state)
        after = conclude(self._trials, state.trial, state.checked.findings, fixes_are_open=False)
        if failure is not None:
            note = f"The original cannot run here ({failure.message}), so the graph was compared with {_STAND_IN}."
            after = replace(after, reference=_STAND_IN, notes=(note, *after.notes))
        settled = {finding.key.rstrip("+") for finding in state.fixed}
        withdrawn = {key.rstrip("+"): one for key, one in {**self._idle, **self._refuted}.items()}
        return GuidedFix(
            project=state.trial.project,
            before=before,
            after=after,
            fixed=tuple(sorted(state.fixed, key=lambda finding: (finding.path, finding.line, finding.column))),
            withdrawn=tuple(one for key, one in withdrawn.items() if key not in settled),
            remaining=tuple(state.checked.findings),
            problems=tuple(dict.fromkeys([*self._project.read_problems, *self._problems, *state.checked.problems])),
        )

    def _climb(self, states: list[_State]) -> list[_State]:
        """These states, and each better one that follows."""
        while self._count < _MOST_TRIALS and (following := self._round(states[-1])) is not None:
            if following is not states[-1]:
                self._idle.clear()
                states = [*states, following]
        return states

    def _with_fallbacks(self, states: list[_State]) -> _State:
        """A fix can help and still leave a fault at its own lines. Then its finding's next fix gets a turn."""
        tried: set[str] = set()
        while doubted := [f for f in states[-1].fixed if f.key not in tried and _is_doubted(f, states[-1].trial)]:
            finding, before = doubted[0], (dict(self._refuted), dict(self._idle))
            tried.add(finding.key)
            self._refuted[finding.key] = Withdrawn(finding, "another fix did better")
            self._idle.clear()
            earlier = [state for state in states if all(done.key != finding.key for done in state.fixed)]
            if earlier and is_better((others := self._climb(earlier))[-1].trial, states[-1].trial):
                states = others
            else:
                self._refuted, self._idle = before
        return states[-1]

    def _thawed(self, state: _State) -> _State:
        """With the fixes for what the tracer still freezes. No probe was hurt by that, but another input may be."""
        batch = [
            finding
            for finding in self._offered(state)
            if any((finding.path, line) in state.trial.frozen for line in range(finding.line, finding.end_line + 1))
        ]
        result = self._attempt(state, batch) if batch else ""
        if isinstance(result, str) or not result.trial.verification.confirmed:
            return state
        return result if len(result.trial.frozen) < len(state.trial.frozen) else state

    def _start(self) -> tuple[_State, CannotRun | None]:
        """The original, or else the least fixed version that runs, with the reason that the original does not."""
        try:
            return _State(self._trials.run(self._project, "original")), None
        except CannotRun as error:
            first = latest = error
        project, paths = self._project, set[Path]()
        for _ in range(_MOST_STARTS):
            paths |= {Path(path) for path, _ in latest.stack}
            fixed = engine.fix(self._project, partial(_may_unblock, paths=paths))
            if fixed.project.changes == project.changes:
                fixed = engine.fix(self._project, _may_unblock)
            if not latest.stack or fixed.project.changes == project.changes:
                break
            project = fixed.project
            try:
                return _State(self._trials.run(project, "with the static fixes"), tuple(fixed.fixed)), first
            except CannotRun as error:
                latest = error
        raise latest if latest.message != first.message else first

    def _unrunnable(self, state: _State, failure: CannotRun) -> Verification:
        places = (decode_place(failure.stack, "it fails here", self._project),) if failure.stack else ()
        faults = (Fault("cannot-run", failure.message, places),)
        verification = state.trial.verification
        exports = (
            replace(export, operators={}, probes=(), faults=faults, warnings=()) for export in verification.exports
        )
        return replace(verification, exports=tuple(exports))

    def _round(self, state: _State) -> _State | None:
        """The next state, the same one where a fix was only ruled out, or None where nothing is left to try."""
        offered = self._offered(state)
        sure = [finding for finding in offered if self._is_sure(finding)]
        open_ones = [] if state.trial.verification.confirmed else [f for f in offered if not self._is_sure(f)]
        blamed = [finding for finding in open_ones if _is_blamed(finding, state.trial)]
        if sure:
            # An export is the dear step, so the assumed fixes that nothing else stands in for go along at once.
            needed = [f for f in blamed if not any(_overlap(f, other) for other in sure)]
            if needed and _is_slow(state.trial):
                result = self._attempt(state, sure + needed)
                if isinstance(result, _State) and result.trial.verification.confirmed:
                    return result
            return self._settle(state, sure, must_help=False)
        if not open_ones:
            return None
        if blamed and len(blamed) < len(open_ones):
            result = self._attempt(state, blamed)
            if isinstance(result, str):
                return self._split(state, blamed, result, must_help=True)
            if helps(result.trial, state.trial):
                return self._pruned(state, blamed, result)
        return self._settle(state, sorted(open_ones, key=lambda finding: finding not in blamed), must_help=True)

    def _is_sure(self, finding: Finding) -> bool:
        return bool(finding.fix and not finding.hint and (finding.fix.safe or self._project.settings.unsafe_fixes))

    def _offered(self, state: _State) -> list[Finding]:
        offered = []
        for first in state.checked.findings:
            finding: Finding | None = first
            while finding and (finding.key in self._refuted or finding.key in self._idle):
                finding = finding.fallback()
            # A finding that comes back after its fix would be fixed for ever.
            if finding and finding.fix and sum(done.key == finding.key for done in state.fixed) < 3:
                offered.append(finding)
        return offered

    def _settle(self, state: _State, batch: Sequence[Finding], must_help: bool) -> _State:
        """Take the batch, or a part of it, or rule out at least one fix of it."""
        result = self._attempt(state, batch)
        if isinstance(result, str):
            return self._split(state, batch, result, must_help)
        if not must_help:
            return result
        if helps(result.trial, state.trial):
            return self._pruned(state, batch, result)
        for finding in batch:
            self._idle[finding.key] = Withdrawn(_as_read(state, finding), "it did not help the export")
        return state

    def _split(self, state: _State, batch: Sequence[Finding], reason: str, must_help: bool) -> _State:
        if len(batch) == 1:
            self._refuted[batch[0].key] = Withdrawn(_as_read(state, batch[0]), reason)
            return state
        for half in (batch[: len(batch) // 2], batch[len(batch) // 2 :]):
            if self._count < _MOST_TRIALS and (result := self._settle(state, half, must_help)) is not state:
                return result
        return state

    def _pruned(self, state: _State, batch: Sequence[Finding], result: _State) -> _State:
        """Without the assumed fixes that the result does not need, as far as that is quick to find out."""
        kept, deadline = list(batch), time.monotonic() + _PRUNING_SECONDS
        unblamed = [finding for finding in batch if not _is_blamed(finding, state.trial)]
        groups = [[finding] for finding in reversed(batch)]
        for group in (
            [unblamed[: len(unblamed) // 2], unblamed[len(unblamed) // 2 :]] if len(unblamed) > 3 else []
        ) + groups:
            rest = [finding for finding in kept if finding not in group]
            if not result.trial.verification.confirmed and any(finding not in unblamed for finding in group):
                continue
            if rest and len(rest) < len(kept) and time.monotonic() + result.trial.seconds < deadline:
                without = self._attempt(state, rest)
                if isinstance(without, _State) and not helps(result.trial, without.trial):
                    kept, result = rest, without
        return result

    def _attempt(self, state: _State, batch: Sequence[Finding]) -> _State | str:
        """The state with the batch and the fixes that it opens the way to, or why that is no good."""
        left_out = {finding.key for finding in self._offered(state) if finding not in batch}
        asked = {_site(state, finding) for finding in batch}
        result = self._step(state, batch, export=not _is_slow(state.trial))
        for _ in range(_MOST_FOLLOW_UPS):
            if isinstance(result, str):
                return result
            following = self._follow_ups(state, result, asked, left_out)
            if not following and not result.trial.exported:
                result = self._run(result.trial.project, result.fixed, export=True)
            elif not following or isinstance(further := self._step(result, following, not _is_slow(state.trial)), str):
                break
            else:
                result = further
        if isinstance(result, _State) and not result.trial.exported:
            result = self._run(result.trial.project, result.fixed, export=True)
        return result if isinstance(result, str) else harm(result.trial, state.trial) or result

    def _follow_ups(
        self, start: _State, state: _State, asked: Collection[_Site], left_out: Collection[str]
    ) -> list[Finding]:
        trial = state.trial
        done = {finding.key for finding in state.fixed}
        set_back = trial.exported and not is_better(trial, start.trial) and harm(trial, start.trial)
        return [
            finding
            for finding in self._offered(state)
            # One fix can hand a dynamic size to a line that then needs its own.
            if (set_back and _is_blamed(finding, trial))
            or (
                finding.key not in left_out
                and (self._is_sure(finding) or (_site(state, finding) in asked and finding.key not in done))
            )
        ]

    def _step(self, state: _State, batch: Sequence[Finding], export: bool) -> _State | str:
        applied = engine.apply(state.trial.project, batch)
        self._problems += [problem for problem in applied.problems if problem not in self._problems]
        if not applied.fixed:
            return "the edit could not be made"
        return self._run(applied.project, (*state.fixed, *(_as_read(state, one) for one in applied.fixed)), export)

    def _run(self, project: Project, fixed: tuple[Finding, ...], export: bool) -> _State | str:
        self._count += 1
        try:
            trial = self._trials.run(project, f"with {len(fixed)} fix{'es' * (len(fixed) != 1)}", export)
        except (CannotRun, Died) as error:
            return f"with it, {error}"
        return f"it changes what the model computes: {trial.change}" if trial.change else _State(trial, fixed)


def _may_unblock(finding: Finding, paths: Collection[Path] | None = None) -> bool:
    return finding.harm is Harm.FAILS and (paths is None or finding.path in paths)


def _is_slow(trial: Trial) -> bool:
    """Whether an export costs much more than watching the model."""
    return any(export.exporter == "dynamo" for export in trial.verification.exports)


def _is_blamed(finding: Finding, trial: Trial) -> bool:
    runs = [seen.files[finding.path] for seen in trial.observations if finding.path in seen.files]
    return any(line in run.blamed for run in runs for line in range(finding.line, finding.end_line + 1))


def _site(state: _State, finding: Finding) -> _Site:
    """Stays the same where another fix respells the code, as the key does not."""
    return finding.rule, finding.path, _as_read(state, finding).line


def _is_doubted(fixed: Finding, trial: Trial) -> bool:
    """Whether a fault leads to the lines of a fix that has a fallback, or to those that it added beside them."""
    places = [place for fault in trial.verification.faults for place in fault.places]
    lines = [line for place in places for line in ((place.path, place.line), *place.callers)]
    return bool(fixed.fallbacks) and any(
        path == fixed.path and fixed.line - 1 <= trial.project.original_line(path, line) <= fixed.end_line + 1
        for path, line in lines
    )


def _overlap(one: Finding, other: Finding) -> bool:
    return one.path == other.path and one.line <= other.end_line and other.line <= one.end_line


def _as_read(state: _State, finding: Finding) -> Finding:
    line, end = (state.trial.project.original_line(finding.path, at) for at in (finding.line, finding.end_line))
    return replace(finding, line=line, end_line=max(line, end))
