"""Versions of the user's source, each with some fixes made and the export run on it."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from exportable import engine
from exportable.facts.observed import FileRun
from exportable.finding import Checked, Finding, Problem
from exportable.project import Project
from exportable.verify.comparing import is_right
from exportable.verify.conclusion import check_trial
from exportable.verify.process import Died
from exportable.verify.respelling import Respeller
from exportable.verify.trials import CannotRun, Line, Trial, Trials


class Choice(NamedTuple):
    """Identifies one of the fixes that a finding offers."""

    finding_key: str
    fallbacks_left: int


def choice(finding: Finding) -> Choice:
    return Choice(finding.key, len(finding.fallbacks))


def lines_of(finding: Finding) -> set[Line]:
    return {(finding.path, line) for line in range(finding.line, finding.end_line + 1)}


class Refuted(Exception):
    """Some fixes are no good. The message is the reason that the report gives for withdrawing them."""


@dataclass(frozen=True, eq=False)
class Version:
    """The source with some fixes made, and what its export came to. Line numbers are its own, but for `fixed`."""

    trial: Trial
    fixed: tuple[Finding, ...] = ()
    """Every fix made so far, with the line numbers of the original files."""
    parent: Version | None = None
    """The version that the latest batch of fixes was made on."""
    borrowed: frozenset[Path] = frozenset()
    """Installed files, which are fixed in memory only."""

    @property
    def confirmed(self) -> bool:
        return self.trial.verification.confirmed

    @property
    def is_right(self) -> bool:
        """Whether every graph is right, so that no fix in the model is called for. The script may still fail."""
        return all(map(is_right, self.trial.verification.exports))

    @property
    def has_graphs(self) -> bool:
        """Whether every export gave a graph."""
        return all(export.operators for export in self.trial.verification.exports)

    def trusts(self, finding: Finding) -> bool:
        """Whether the finding's fix needs no evidence from a run: it is safe, or the user allows assumed fixes."""
        if finding.fix is None or finding.hint:
            return False
        return finding.fix.safe or self.trial.project.settings.unsafe_fixes

    def _file_runs(self) -> list[tuple[Path, FileRun]]:
        return [run for seen in self.trial.observations for run in seen.files.items()]

    @cached_property
    def called(self) -> set[Line]:
        """The `def` line of each function that ran while the model was called."""
        return {(path, line) for path, run in self._file_runs() for line in run.functions}

    @cached_property
    def ran(self) -> set[Line]:
        """The first lines of the functions and statements that ran while the model was called."""
        return {(path, line) for path, run in self._file_runs() for line in run.functions | run.lines}

    @cached_property
    def checked(self) -> Checked:
        """The findings in the code that ran."""
        checked = check_trial(self.trial)
        if not self.borrowed:
            return checked
        # An installed file is patched only around the export call, so a fix in a constructor would come too late.
        findings = [each for each in checked.findings if each.path not in self.borrowed or self._has_run(each)]
        return Checked(findings, checked.problems)

    def _has_run(self, finding: Finding) -> bool:
        tree = self.trial.project.source(finding.path).tree
        around = [
            s for s in ast.walk(tree) if isinstance(s, ast.stmt) and s.lineno <= finding.line <= (s.end_lineno or 0)
        ]
        return (finding.path, max(statement.lineno for statement in around)) in self.ran

    @cached_property
    def blamed(self) -> set[Line]:
        """The lines that a fault leads to, at any depth of the stack."""
        return {(path, line) for path, run in self._file_runs() for line in run.blamed}

    def history(self) -> Iterator[Version]:
        """This version and those that it came from, latest first."""
        version: Version | None = self
        while version:
            yield version
            version = version.parent

    def as_read(self, finding: Finding) -> Finding:
        """One of this version's findings, at its lines in the original."""
        return engine.as_read(self.trial.project, finding)


class Patcher:
    """Makes new versions from old ones. Each of its methods runs the export, and it counts those runs."""

    def __init__(self, trials: Trials) -> None:
        self.trials = trials
        self.runs = 0
        self.problems: dict[Problem, None] = {}
        self._respeller = Respeller(trials)

    def with_respellings(self, version: Version) -> Version | None:
        """The same version, whose findings include new spellings of its faulty lines. None if none is found."""
        return self._informed(version) if self._respeller.search(version.trial) else None

    def _informed(self, version: Version) -> Version:
        """With the spellings that have been found since this version was run."""
        trial = self._respeller.informed(version.trial)
        return version if trial.observations == version.trial.observations else replace(version, trial=trial)

    def apply_fixes(self, start: Version, batch: Sequence[Finding], baseline: Trial | None = None) -> Version:
        """`start` with the fixes of some of its findings.

        Fixes that overlap cannot be made together. So some are made, a run without an export finds the others again,
        and the export comes last. Raises `Refuted` if the fixes change what the model computes, or if the graph is
        wrong on a probe that `baseline` has right.
        """
        version = start
        while True:
            applied = engine.apply(version.trial.project, batch)
            self.problems.update(dict.fromkeys(applied.problems))
            if not applied.fixed:
                raise Refuted("the edit could not be made")
            fixed = (*version.fixed, *map(version.as_read, applied.fixed))
            waiting = [version.as_read(finding) for finding in applied.deferred]
            trial = self._run(applied.project, len(fixed), export=not waiting, baseline=baseline)
            version = Version(trial, fixed, start, start.borrowed)
            if not (batch := _found_again(version, waiting)):
                break
        if version.trial.exported:
            return version
        return replace(
            version, trial=self._run(version.trial.project, len(version.fixed), export=True, baseline=baseline)
        )

    def edit_script(self, base: Version, project: Project, edits: Sequence[Finding], stage: str) -> Version:
        """`base` with the script edited. It has no parent: fixes cannot be replayed across that. Raises `Refuted`."""
        applied = engine.apply(project, edits)
        if not applied.fixed:
            raise Refuted("the edit could not be made")
        try:
            trial = self.trials.run(applied.project, stage)
        except (CannotRun, Died) as error:
            raise Refuted(f"with it, {error}") from None
        if trial.change or len(trial.verification.exports) < len(base.trial.verification.exports):
            raise Refuted("it changes what is exported")
        return Version(trial, (*base.fixed, *(engine.as_read(project, edit) for edit in applied.fixed)))

    def drop_fixes(self, version: Version, dropped: Collection[Finding], baseline: Trial | None = None) -> Version:
        """`version` without some fixes: the others are made again on the last version that had none of those.

        Raises `Refuted`.
        """
        start = next((each for each in version.history() if set(dropped).isdisjoint(each.fixed)), version)
        if start is version:
            return version
        kept = [finding for finding in version.fixed if finding not in dropped]
        return self._replayed(self._informed(start), kept, baseline)

    def _replayed(self, start: Version, fixes: Collection[Finding], baseline: Trial | None) -> Version:
        """`start` with fixes that a later version had, some of which may show only once others are made."""
        version = start
        while True:
            missing = [finding for finding in fixes if finding not in version.fixed]
            batch = _found_again(version, missing, exactly=True)
            if not batch:
                break
            is_last = {finding.key for finding in missing} <= {finding.key for finding in batch}
            version = self.apply_fixes(version, batch, baseline if is_last else None)
        return start if version is start else replace(version, parent=start)

    def _run(self, project: Project, count: int, export: bool, baseline: Trial | None) -> Trial:
        self.runs += 1
        stage = "with 1 fix" if count == 1 else f"with {count} fixes"
        try:
            trial = self.trials.run(project, stage, export, baseline)
        except (CannotRun, Died) as error:
            raise Refuted(f"with it, {error}") from None
        if trial.fell_short:
            raise Refuted("the graph is right on fewer inputs")
        if trial.change:
            raise Refuted(f"it changes what the model computes: {trial.change}")
        return self._respeller.informed(trial)


def _found_again(version: Version, wanted: Sequence[Finding], exactly: bool = False) -> list[Finding]:
    """The findings of `version` that match findings of another version, each with the fix that was chosen there.

    A match has the same rule and the same original line. With `exactly` it must have the same key too.
    """
    done = {finding.key for finding in version.fixed}
    found = []
    for finding in version.checked.findings:
        line = version.as_read(finding).line
        on_its_line = [old for old in wanted if (old.rule, old.path, old.line) == (finding.rule, finding.path, line)]
        with_its_key = [old for old in on_its_line if old.key == finding.key]
        if finding.fix and finding.key not in done and (with_its_key or (on_its_line and not exactly)):
            fallbacks_left = len((with_its_key or on_its_line)[0].fallbacks)
            chosen = (each for each in finding.choices() if len(each.fallbacks) == fallbacks_left)
            found.append(next(chosen, finding))
    return found
