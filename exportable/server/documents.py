"""The open documents, and the projects that they belong to."""

from __future__ import annotations

import gc
from dataclasses import dataclass, replace
from pathlib import Path

from exportable import engine
from exportable.config import read_settings
from exportable.discovery import find_root
from exportable.errors import ExportableError
from exportable.finding import Finding, Problem
from exportable.index.summary import Summary, without_places
from exportable.parallel import tuned_for_trees
from exportable.project import Project
from exportable.server.drafts import draft_findings
from exportable.source import Source, Unreadable


@dataclass
class Document:
    uri: str
    path: Path
    version: int
    text: str
    findings: tuple[Finding, ...] = ()
    """As last worked out."""
    target: str = ""
    settled: tuple[Project, str, tuple[Finding, ...]] | None = None
    """The last full check of text that parsed."""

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
        self._frozen: set[Path] = set()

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
        if last and project is not last and project.settings == last.settings and _meanings(project) == _meanings(last):
            project.names, project.reach = last.names, last.reach
        self._projects[root] = project
        return project

    def check(self, document: Document, *, draft: bool = False) -> list[Problem]:
        """Renew the document's findings. Half-typed code has none; only the tool's own failures are returned."""
        document.findings = ()
        if draft and document.settled:
            project, text, findings = document.settled
            with tuned_for_trees():
                document.findings = tuple(draft_findings(project, document.path, document.content, text, findings))
            return []
        try:
            project = self.project_of(document)
        except ExportableError as error:
            document.settled = None
            return [Problem(document.path, None, str(error), fatal=True)]
        with tuned_for_trees():
            checked = engine.check(project, only=[document.path])
            if document.settled is None and project.summaries.keys() - self._frozen:
                # A pass of the collector over a project's trees would stall some later edit for a second.
                self._frozen.update(project.summaries)
                gc.freeze()
        document.findings, document.target = tuple(checked.findings), project.settings.target
        if document.path in project.summaries or not project.covers(document.path):
            document.settled = project, document.text, document.findings
        return [problem for problem in checked.problems if problem.fatal]

    def _root_of(self, document: Document) -> Path:
        if document.path not in self._roots:
            self._roots[document.path] = find_root([document.path])
        return self._roots[document.path]


def _meanings(project: Project) -> dict[Path, Summary]:
    return {path: without_places(summary) for path, summary in project.summaries.items()}


def _load(root: Path, unsaved: dict[Path, bytes], last: Project | None) -> Project:
    """`last`, with all that it has worked out, if the disk holds nothing new."""
    # Only a fix that is chosen by name may rest on an assumption.
    settings = replace(read_settings(root), unsafe_fixes=False)
    unsaved = {path: content for path, content in unsaved.items() if not settings.excludes(path)}
    project = Project.load(unsaved, settings, overlay=unsaved)
    if last and last.settings == settings and {**last.contents, **unsaved} == project.contents:
        return last
    return project
