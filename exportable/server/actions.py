"""Diagnostics, and the code actions that answer them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path

from lsprotocol import types
from pygls.workspace import PositionCodec

from exportable import engine
from exportable.finding import Finding, Harm
from exportable.project import Project
from exportable.report.findings import explanation
from exportable.server.documents import Document, Documents
from exportable.server.ignoring import with_ignore_comment
from exportable.server.positions import Positions

FIX_ALL = "source.fixAll.exportable"


def diagnostic(finding: Finding, positions: Positions, target: str) -> types.Diagnostic:
    severity = types.DiagnosticSeverity.Warning
    if finding.hint:
        severity = types.DiagnosticSeverity.Hint
    elif finding.harm is Harm.NOT_PORTABLE:
        severity = types.DiagnosticSeverity.Information
    return types.Diagnostic(
        positions.range_of(finding), explanation(finding, target), severity, code=finding.rule, source="exportable"
    )


class Actions:
    """Those of one document. Each carries its edit, and none is offered that the client cannot carry out whole."""

    def __init__(
        self, documents: Documents, document: Document, codec: PositionCodec, client: types.ClientCapabilities
    ) -> None:
        self._document = document
        self._open = {each.path: each for each in documents.by_uri.values()} | {document.path: document}
        self._project = documents.project_of(document)
        self._codec = codec
        abilities = client.workspace.workspace_edit if client.workspace else None
        self._versioned = bool(abilities and abilities.document_changes)
        self._creates = bool(abilities and types.ResourceOperationKind.Create in (abilities.resource_operations or ()))

    def for_finding(self, finding: Finding) -> Iterator[types.CodeAction]:
        answers = [diagnostic(finding, Positions(self._document.text, self._codec), self._project.settings.target)]
        kind = types.CodeActionKind.QuickFix
        if (fix := finding.fix) and (edit := self._edit_to(engine.apply(self._project, [finding]).project)):
            title = fix.title if fix.safe else f"{fix.title} (assumes that {fix.assumes})"
            yield types.CodeAction(title, kind, answers, is_preferred=fix.safe and not finding.hint, edit=edit)
        if silenced := with_ignore_comment(self._document.text, finding):
            edit = self._edit({self._document.path: silenced})
            yield types.CodeAction(f"Ignore {finding.rule} on this line", kind, answers, edit=edit)

    def fix_all(self) -> Iterator[types.CodeAction]:
        if any(finding.fix and finding.fix.safe and not finding.hint for finding in self._document.findings):
            fixed = engine.fix(self._project, lambda finding: finding.path == self._document.path)
            if edit := self._edit_to(fixed.project):
                yield types.CodeAction("Apply all of exportable's safe fixes", FIX_ALL, edit=edit)

    def _edit_to(self, fixed: Project) -> types.WorkspaceEdit | None:
        # Text that did not survive encoding would come back with `?` in it.
        intact = all(
            self._text(path) == self._project.source(path).text for path in fixed.changes if self._exists(path)
        )
        if not fixed.changes or not intact or not (self._creates or all(map(self._exists, fixed.changes))):
            return None
        return self._edit({path: fixed.source(path).text for path in fixed.changes})

    def _edit(self, texts: Mapping[Path, str]) -> types.WorkspaceEdit:
        edits = {path: Positions(self._text(path), self._codec).edits_to(text) for path, text in texts.items()}
        if not (self._versioned or self._creates):
            return types.WorkspaceEdit(changes={self._uri(path): file_edits for path, file_edits in edits.items()})
        changes: list[types.TextDocumentEdit | types.CreateFile] = []
        for path in sorted(edits, key=self._exists):
            if not self._exists(path):
                changes.append(types.CreateFile(self._uri(path)))
            version = self._open[path].version if path in self._open else None
            name = types.OptionalVersionedTextDocumentIdentifier(self._uri(path), version)
            changes.append(types.TextDocumentEdit(name, edits[path]))
        return types.WorkspaceEdit(document_changes=changes)

    def _exists(self, path: Path) -> bool:
        return self._project.holds(path)

    def _text(self, path: Path) -> str:
        if path in self._open:
            return self._open[path].text
        return self._project.source(path).text if self._exists(path) else ""

    def _uri(self, path: Path) -> str:
        return self._open[path].uri if path in self._open else path.as_uri()
