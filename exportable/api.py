"""Set up, check, fix and verify from Python. The command line is built on these."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from exportable import engine
from exportable.config.discovery import find_root, resolved
from exportable.config.loading import Options, settings_for
from exportable.config.settings import Settings
from exportable.engine.registry import selectors
from exportable.errors import ExportableError
from exportable.finding import Finding, Problem
from exportable.project import Project
from exportable.project.skipping import with_skips_as_warnings
from exportable.result import Result

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from exportable.verify import GuidedFix, Request, Verification
    from exportable.verify.demo import Initialised

PathLike = str | os.PathLike[str]


def init(
    run: str,
    *,
    directory: PathLike = os.curdir,
    call: str | None = None,
    exporter: str | None = None,
    opset: int | None = None,
    python: str | None = None,
    timeout: float | None = None,
    progress: Callable[[str], None] | None = None,
) -> Initialised:
    """Run a demo, such as `demo.py --small`, and write an export script, its inputs and its config from what it does.

    The demo runs in `directory`, with its writes contained. `call` chooses among the models and methods that it calls.
    """
    from exportable.verify import Request
    from exportable.verify.demo import initialise

    if not os.path.isdir(directory):
        raise ExportableError(f"{directory}: no such folder")
    folder = Path(directory)
    demo = Request(script=run, directory=folder, exporter=exporter, opset=opset, python=python, timeout=timeout)
    return initialise(demo, call or "", settings_for(find_root([folder]), {}, selectors), progress or _silently)


def check(*paths: PathLike, content: bytes | None = None, **options: Unpack[Options]) -> Result:
    """Report on files and folders, by default the working folder. No source is changed, and none is run.

    `content` stands in for the one file that is named, which need not exist.
    """
    projects = _projects(paths, content, options)
    checks = [engine.check(project) for project in projects]
    findings = [finding for each in checks for finding in each.findings]
    return _result(projects, findings, (), [problem for each in checks for problem in each.problems])


def fix(
    *paths: PathLike,
    script: str | Request | None = None,
    write: bool = True,
    line: int | None = None,
    content: bytes | None = None,
    progress: Callable[[str], None] | None = None,
    **options: Unpack[Options],
) -> Result:
    """Apply the safe fixes. With `script`, run that export, and fix and re-export until it is confirmed.

    Without `write`, the changes are only in the result. `line` limits the work to the finding on that line of one file.
    `content` stands in for that file, which is then never written.
    """
    if script is None:
        result = _fix_statically(_projects(paths, content, options), line)
    elif line is not None or content is not None:
        raise ExportableError("a fix that runs the export takes whole files from disk, not one line or stdin")
    else:
        from exportable.verify import guided_fix

        whole = _one_project(paths, options)
        guided = guided_fix(whole, _request(script, whole.settings), progress or _silently)
        problems = with_skips_as_warnings(guided.problems)
        result = _result([guided.project], guided.remaining, guided.fixed, problems, guided)
    if write and content is None:
        from exportable.project import writing

        for project in result.projects:
            writing.write(project)
    return result


def verify_export(
    script: str | Request,
    *paths: PathLike,
    progress: Callable[[str], None] | None = None,
    **options: Unpack[Options],
) -> Verification:
    """Run the export of the source as it is, and judge the graph. No source is changed."""
    from exportable.verify import verify

    project = _one_project(paths, options)
    return verify(project, _request(script, project.settings), progress or _silently)


def _projects(paths: Sequence[PathLike], content: bytes | None, options: Options) -> list[Project]:
    """Each path is read as part of its own project, so its findings do not depend on what is named beside it."""
    if content is not None and (len(paths) != 1 or os.path.isdir(paths[0])):
        raise ExportableError("text from stdin or `content` stands in for exactly one file")
    named = [Path(path) for path in paths or [os.curdir]]
    folders = {resolved(path) for path in named if os.path.isdir(path)}
    roots: dict[Path, Path] = {}
    groups: dict[Path, list[Path]] = {}
    for path in named:
        # What lies inside another named folder goes with that one, or it would be fixed twice.
        place = resolved(path)
        start = next((p for p in reversed(place.parents) if p in folders), place if place in folders else place.parent)
        if start not in roots:
            roots[start] = find_root([start])
        groups.setdefault(roots[start], []).append(path)
    overlay = {} if content is None else {named[0]: content}
    return [
        Project.load(group, settings_for(root, options, selectors), overlay) for root, group in sorted(groups.items())
    ]


def _one_project(paths: Sequence[PathLike], options: Options) -> Project:
    named = [Path(path) for path in paths or [os.curdir]]
    return Project.load(named, settings_for(find_root(named), options, selectors))


def _fix_statically(projects: list[Project], line: int | None) -> Result:
    if line is not None and sum(len(project.files) for project in projects) > 1:
        raise ExportableError("--line needs exactly one file")
    if line is not None and any(path.suffix == ".ipynb" for project in projects for path in project.files):
        raise ExportableError("--line does not go with a notebook, where each cell has its own lines")
    fixes = []
    for project in projects:
        wanted = None if line is None else _on_line(project, line)
        fixes.append(engine.fix(project, wanted))
    return _result(
        [each.project for each in fixes],
        [finding for each in fixes for finding in each.remaining if wanted is None or wanted(finding)],
        [finding for each in fixes for finding in each.fixed],
        [problem for each in fixes for problem in each.problems],
    )


def _on_line(project: Project, line: int) -> Callable[[Finding], bool]:
    """The findings that start on the line, or else the innermost that run through it."""
    around = [finding for finding in engine.check(project).findings if finding.line <= line <= finding.end_line]
    start = max((finding.line for finding in around), default=None)
    keys = {finding.key for finding in around if finding.line == start}
    return lambda finding: finding.key in keys


def _result(
    projects: Iterable[Project],
    left: Sequence[Finding],
    fixed: Iterable[Finding],
    problems: Iterable[Problem],
    guided: GuidedFix | None = None,
) -> Result:
    findings = tuple(finding for finding in left if not finding.hint)
    hints = tuple(finding for finding in left if finding.hint)
    return Result(tuple(projects), findings, hints, tuple(fixed), tuple(problems), guided)


def _request(script: str | Request, settings: Settings) -> Request:
    from exportable.verify import Request

    request = Request(script=script) if isinstance(script, str) else script
    request = replace(request, python=request.python or settings.interpreter)
    if request.against is not None or settings.against is None:
        return request
    folder = settings.root / settings.against  # the config's paths start at the root
    is_elsewhere = folder.is_dir() and resolved(request.directory) != settings.root
    return replace(request, against=str(folder) if is_elsewhere else settings.against)


def _silently(step: str) -> None:
    pass
