"""Checks a project and fixes it, in memory."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from exportable.engine.registry import HELPERS_FOLDER, RULES_FOLDER
from exportable.finding import Checked, Finding, Problem
from exportable.project import Project

if TYPE_CHECKING:
    from exportable.codemod.rewrite import Rewritten
    from exportable.facts.observed import Observations

_MAX_PASSES = 30


@dataclass
class Applied:
    project: Project
    fixed: list[Finding] = field(default_factory=list)
    deferred: list[Finding] = field(default_factory=list)
    """They overlap a fix that was made. Check again, and they come back if they still apply."""
    problems: list[Problem] = field(default_factory=list)


@dataclass
class Fixed:
    project: Project
    fixed: list[Finding] = field(default_factory=list)
    """At their lines in the files as they were read."""
    remaining: list[Finding] = field(default_factory=list)
    """At their lines in the fixed files."""
    problems: list[Problem] = field(default_factory=list)


def check(project: Project, observations: Observations | None = None, only: Iterable[Path] | None = None) -> Checked:
    """The findings in the project's files, or in `only` some of them."""
    paths = project.files if only is None else [path for path in only if project.covers(path)]
    cached = only is None and observations is None and not project.changes
    fingerprint = project.cache.fingerprint(project.contents, RULES_FOLDER) if cached else ""
    results = project.cache.findings(fingerprint) if cached else {}
    if missing := [path for path in paths if path not in results]:
        keep_edits = observations is not None or project.fit_in_memory(missing)
        work = partial(_check_file, observations=observations) if keep_edits else _check_without_edits
        fresh = project.each(work, missing)
        results.update({path: (each.findings, each.problems) for path, each in zip(missing, fresh, strict=True)})
        if cached:
            project.cache.store_findings(fingerprint, results)
    findings = [finding for path in paths for finding in results[path][0]]
    problems = [problem for path in paths for problem in results[path][1]]
    return Checked(findings, [*(project.read_problems if only is None else ()), *problems])


def _check_file(project: Project, path: Path, observations: Observations | None) -> Checked:
    from exportable.engine.inspection import inspect_file  # with the facts and the rules, which a warm run does without

    problem = project.index.problems.get(path)
    checked = Checked(problems=[problem]) if problem else inspect_file(project, path, observations)
    return _by_cell(project, path, checked) if path in project.notebooks else checked


def _by_cell(project: Project, path: Path, checked: Checked) -> Checked:
    """Moves findings to their lines within a cell. The rules see a notebook's code as one text."""
    findings, problems = [], []
    for finding in checked.findings:
        cell, above = project.cell_at(path, finding.line)
        findings.append(replace(finding, cell=cell, line=finding.line - above, end_line=finding.end_line - above))
    for problem in checked.problems:
        if problem.line:
            cell, above = project.cell_at(path, problem.line)
            problem = replace(problem, cell=cell, line=max(problem.line - above, 1))
        problems.append(problem)
    return Checked(findings, problems)


def _check_without_edits(project: Project, path: Path) -> Checked:
    """Checks a file, and drops the edits of its fixes, which would keep its tree in memory."""
    checked = _check_file(project, path, None)
    return Checked([finding.without_edits() for finding in checked.findings], checked.problems)


def apply(project: Project, findings: Iterable[Finding]) -> Applied:
    """Make the fixes of findings that `check` gave for this very project, in one pass."""
    by_path: dict[Path, list[Finding]] = {}
    for finding in findings:
        if finding.fix:
            by_path.setdefault(finding.path, []).append(finding)
    applied = Applied(project)
    if not by_path:
        return applied
    from exportable.codemod.guards import with_shared_guards

    contents = {}
    for path, rewritten in zip(
        by_path, project.each(partial(_rewrite_file, by_path=by_path), list(by_path)), strict=True
    ):
        contents[path] = rewritten.content
        applied.fixed += rewritten.fixed
        applied.deferred += rewritten.deferred
        applied.problems += rewritten.problems
    applied.project = with_shared_guards(project.changed(contents), project.index.names, HELPERS_FOLDER)
    return applied


def _rewrite_file(project: Project, path: Path, by_path: Mapping[Path, list[Finding]]) -> Rewritten:
    from exportable.codemod.rewrite import rewrite_file

    return rewrite_file(project, path, _with_edits(project, path, by_path[path]), HELPERS_FOLDER)


def _with_edits(project: Project, path: Path, findings: list[Finding]) -> list[Finding]:
    if all(finding.fix and finding.fix.edits for finding in findings):
        return findings
    again = [each for finding in _check_file(project, path, None).findings for each in finding.choices()]
    fresh = {(each.key, each.fix): each for each in again}
    return [fresh.get((finding.key, finding.fix), finding) for finding in findings]


def fix(project: Project, wanted: Callable[[Finding], bool] | None = None) -> Fixed:
    """Fix until nothing changes: the safe fixes, or all with `unsafe_fixes`, of the findings that are `wanted`."""

    def fixable(finding: Finding) -> bool:
        if finding.fix is None or finding.key in failed or (wanted and not wanted(finding)):
            return False
        return project.settings.unsafe_fixes or (finding.fix.safe and not finding.hint)

    result = Fixed(project)
    failed: set[str] = set()
    checked = check(project)
    problems = dict.fromkeys(checked.problems)
    by_path: dict[Path, list[Finding]] = {}
    for _ in range(_MAX_PASSES):
        for finding in checked.findings:
            by_path.setdefault(finding.path, []).append(finding)
        todo = [finding for finding in checked.findings if fixable(finding)]
        if not todo:
            break
        applied = apply(result.project, todo)
        failed |= {f.key for f in todo} - {f.key for f in (*applied.fixed, *applied.deferred)}
        result.fixed += [as_read(result.project, finding) for finding in applied.fixed]
        result.project = applied.project
        # Facts cross files, but a fix keeps what its code gives, so the other files' findings stand.
        stale = {finding.path for finding in todo}
        by_path = {path: findings for path, findings in by_path.items() if path not in stale}
        checked = check(result.project, only=sorted(stale))
        # A rule that fails is reported once, though fixes move its line.
        known = {(problem.path, problem.message) for problem in problems}
        problems.update({p: None for p in (*applied.problems, *checked.problems) if (p.path, p.message) not in known})
    else:
        return _fix_without(project, wanted, {(finding.path, finding.rule) for finding in todo})
    result.remaining = [finding for path in sorted(by_path) for finding in by_path[path]]
    result.fixed.sort(key=lambda finding: finding.position)
    result.problems = list(problems)
    return result


def _fix_without(project: Project, wanted: Callable[[Finding], bool] | None, unsettled: set[tuple[Path, str]]) -> Fixed:
    """Start again, and leave out each rule in the file where its fixes never came to an end."""
    result = fix(project, lambda each: (each.path, each.rule) not in unsettled and (wanted is None or wanted(each)))
    for path, rule in sorted(unsettled):
        message = f"the fixes of rule {rule} do not settle, which is a bug; none of them was made in this file"
        result.problems.append(Problem(path, None, message, fatal=True))
    return result


def as_read(project: Project, finding: Finding) -> Finding:
    """The finding with the line numbers that it has in the file as it was read."""
    line, end_line = (project.original_line(finding.path, n, finding.cell) for n in (finding.line, finding.end_line))
    return replace(finding, line=line, end_line=max(line, end_line))
