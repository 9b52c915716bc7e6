"""The open documents, and the projects that they belong to."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from exportable import engine
from exportable.config import read_settings
from exportable.discovery import find_root
from exportable.errors import ExportableError
from exportable.finding import Finding, Problem
from exportable.project import Project
from exportable.source import Source, Unreadable


@dataclass
class Document:
    uri: str
    path: Path
    version: int
    text: str
    findings: tuple[Finding, ...] = ()
    """Those of `text`, as last published."""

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

    def forget_disk(self) -> None:
        """Files or configs may have changed, so the next question reads them again."""
        self._roots.clear()
        self._projects.clear()

    def project_of(self, document: Document) -> Project:
        """With the unsaved text of every open document in it. Raises `ExportableError` for a faulty config."""
        root = self._root_of(document)
        unsaved = {each.path: each.content for each in self.by_uri.values() if self._root_of(each) == root}
        project = self._projects.get(root)
        if project is None:
            # Only a fix that is chosen by name may rest on an assumption.
            settings = replace(read_settings(root), unsafe_fixes=False)
            unsaved = {path: content for path, content in unsaved.items() if not settings.excludes(path)}
            project = Project.load(unsaved, settings, overlay=unsaved)
        for path, content in unsaved.items():
            if not project.settings.excludes(path) and (project.original(path) != content or not project.covers(path)):
                project = project.with_content(path, content)
        self._projects[root] = project
        return project

    def check(self, document: Document) -> list[Problem]:
        """Renew the document's findings. Half-typed code has none; only the tool's own failures are returned."""
        document.findings = ()
        try:
            checked = engine.check(self.project_of(document), only=[document.path])
        except ExportableError as error:
            return [Problem(document.path, None, str(error), fatal=True)]
        document.findings = tuple(checked.findings)
        return [problem for problem in checked.problems if problem.fatal]

    def _root_of(self, document: Document) -> Path:
        if document.path not in self._roots:
            self._roots[document.path] = find_root([document.path])
        return self._roots[document.path]
