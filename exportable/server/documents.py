"""The open documents, and the projects that they belong to."""

from __future__ import annotations

import gc
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from exportable import engine
from exportable.config.discovery import find_root
from exportable.config.loading import read_settings
from exportable.engine.registry import selectors
from exportable.errors import ExportableError
from exportable.finding import Finding, Problem
from exportable.project import Project
from exportable.project.parallel import tuned_for_trees
from exportable.project.skipping import is_skip
from exportable.server.drafts import draft_findings
from exportable.syntax.source import Source, Unreadable

Settled = tuple[Project, str, tuple[Finding, ...]]
"""What drafts start from: a project of their own, a text that parsed, and its findings."""


class Outcome(NamedTuple):
    """Of a full check. Half-typed code has no findings, and only the tool's own failures are problems."""

    findings: tuple[Finding, ...] = ()
    target: str = ""
    settled: Settled | None = None
    problems: Sequence[Problem] = ()
    unsettles: bool = False
    """The config is faulty, so earlier findings say nothing."""


@dataclass
class Document:
    uri: str
    path: Path
    version: int
    text: str
    findings: tuple[Finding, ...] = ()
    """As last worked out."""
    target: str = ""
    settled: Settled | None = None

    def settle(self, outcome: Outcome) -> None:
        self.target = outcome.target or self.target
        self.settled = None if outcome.unsettles else outcome.settled or self.settled

    @property
    def content(self) -> bytes:
        """What saving would write. Text that its coding line cannot hold keeps its positions, as `?`."""
        head = "".join(self.text[:4096].splitlines(keepends=True)[:2])
        try:
            encoding = Source(self.path, head.encode("ascii", "replace")).encoding
        except Unreadable:
            encoding = "utf-8"
        return self.text.encode(encoding, "replace")


class Documents:
    def __init__(self) -> None:
        self.by_uri: dict[str, Document] = {}
        self._roots: dict[Path, Path] = {}
        self._projects: dict[Path, Project] = {}
        self._read_from_disk: set[Path] = set()
        self._for_drafts: tuple[Project, Project] | None = None

    def doubt_disk(self) -> None:
        """Files or configs may have changed, so the next question reads them again."""
        self._roots.clear()
        self._read_from_disk.clear()
        in_use = set(map(self._root_of, self.by_uri.values()))
        self._projects = {root: project for root, project in self._projects.items() if root in in_use}

    def project_of(self, document: Document) -> Project:
        """With the unsaved text of every open document in it. Raises `ExportableError` for a faulty config."""
        root = self._root_of(document)
        unsaved = {each.path: each.content for each in self.by_uri.values() if self._root_of(each) == root}
        project = last = self._projects.get(root)
        if project is None or root not in self._read_from_disk:
            project = _load(root, unsaved, last)
            self._read_from_disk.add(root)
        for path, content in unsaved.items():
            if not project.settings.excludes(path) and (project.original(path) != content or not project.covers(path)):
                project = project.with_content(path, content)
        self._projects[root] = project
        return project

    def draft(self, document: Document) -> None:
        """Renew the findings of a settled document, roughly. This may run while a `full_check` does."""
        if document.settled:
            project, text, findings = document.settled
            with tuned_for_trees():
                document.findings = tuple(draft_findings(project, document.path, document.content, text, findings))

    def full_check(self, document: Document) -> Callable[[], Outcome]:
        """The work for the document's present text. It may run in another thread, but not beside `project_of`."""
        text, path = document.text, document.path
        try:
            project = self.project_of(document)
        except ExportableError as error:
            return partial(Outcome, problems=[Problem(path, None, str(error), fatal=True)], unsettles=True)
        return partial(self._check, project, path, text)

    def _check(self, project: Project, path: Path, text: str) -> Outcome:
        gc.collect()  # only what has been made since the last check
        with tuned_for_trees():
            checked = engine.check(project, only=[path])
            if self._for_drafts is None or self._for_drafts[0] is not project:
                self._for_drafts = project, project.for_another_thread()
                self._for_drafts[1].index.names.subclasses  # noqa: B018 (or the next draft would pay for it)
            # A pass of the collector over a project's trees and index would stall an edit. They hold no cycles.
            gc.freeze()
        findings = tuple(checked.findings)
        parses = path in project.index.summaries or not project.covers(path)
        return Outcome(
            findings,
            project.settings.target,
            (self._for_drafts[1], text, findings) if parses else None,
            [problem for problem in checked.problems if problem.fatal and not is_skip(problem)],
        )

    def _root_of(self, document: Document) -> Path:
        if document.path not in self._roots:
            self._roots[document.path] = find_root([document.path])
        return self._roots[document.path]


def _load(root: Path, unsaved: dict[Path, bytes], last: Project | None) -> Project:
    """`last`, with all that it has worked out, if the disk holds nothing new."""
    # Only a fix that is chosen by name may rest on an assumption.
    settings = replace(read_settings(root, selectors), unsafe_fixes=False)
    unsaved = {path: content for path, content in unsaved.items() if not settings.excludes(path)}
    project = Project.load(unsaved, settings, overlay=unsaved)
    if last and last.settings == settings and {**last.contents, **unsaved} == project.contents:
        return last
    return project
