"""Diagnostics, and the code actions that answer them."""

from __future__ import annotations

from collections.abc import Iterator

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
    """Those of one document. Each carries its edit."""

    def __init__(
        self, documents: Documents, document: Document, codec: PositionCodec, client: types.ClientCapabilities
    ) -> None:
        self._document = document
        self._project = documents.project_of(document)
        self._codec = codec
        abilities = client.workspace.workspace_edit if client.workspace else None
        self._versioned = bool(abilities and abilities.document_changes)

    def for_finding(self, finding: Finding) -> Iterator[types.CodeAction]:
        answers = [diagnostic(finding, Positions(self._document.text, self._codec), self._project.settings.target)]
        kind = types.CodeActionKind.QuickFix
        if (fix := finding.fix) and (edit := self._edit_to(engine.apply(self._project, [finding]).project)):
            title = fix.title if fix.safe else f"{fix.title} (assumes that {fix.assumes})"
            yield types.CodeAction(title, kind, answers, is_preferred=fix.safe and not finding.hint, edit=edit)
        if silenced := with_ignore_comment(self._document.text, finding):
            edit = self._edit(silenced)
            yield types.CodeAction(f"Ignore {finding.rule} on this line", kind, answers, edit=edit)

    def fix_all(self) -> Iterator[types.CodeAction]:
        if any(finding.fix and finding.fix.safe and not finding.hint for finding in self._document.findings):
            fixed = engine.fix(self._project, lambda finding: finding.path == self._document.path)
            if edit := self._edit_to(fixed.project):
                yield types.CodeAction("Apply all of exportable's safe fixes", FIX_ALL, edit=edit)

    def _edit_to(self, fixed: Project) -> types.WorkspaceEdit | None:
        # Text that did not survive encoding would come back with `?` in it.
        if not fixed.changes or self._document.text != self._project.source(self._document.path).text:
            return None
        return self._edit(fixed.source(self._document.path).text)

    def _edit(self, text: str) -> types.WorkspaceEdit:
        document = self._document
        edits = Positions(document.text, self._codec).edits_to(text)
        if not self._versioned:
            return types.WorkspaceEdit(changes={document.uri: edits})
        name = types.OptionalVersionedTextDocumentIdentifier(document.uri, document.version)
        return types.WorkspaceEdit(document_changes=[types.TextDocumentEdit(name, edits)])
