"""The document that `--output-format json` prints."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from exportable import __version__
from exportable.finding import Finding
from exportable.report.edits import fix_edits
from exportable.result import Result

if TYPE_CHECKING:
    from exportable.verify import GuidedFix, Verification


def document(result: Result, run: Verification | GuidedFix | None, *, hints: bool) -> dict[str, Any]:
    verification = None
    if run:
        from exportable.report.verdict import as_json

        verification = as_json(run)
    listed = [*result.findings, *(result.hints if hints else ())]
    return {
        "version": __version__,
        "confirmed": bool(run and run.confirmed),
        "findings": [_open_finding(finding, result) for finding in listed],
        "hints": len(result.hints),
        "fixed": [_fixed_finding(finding) for finding in result.fixed],
        "changed": [str(path) for path in sorted(result.changes)],
        "problems": [{**asdict(problem), "path": str(problem.path)} for problem in result.problems],
        "verification": verification,
        "error": None,
    }


def error_document(message: str) -> dict[str, Any]:
    """The JSON for a command that could not do its job. It has the keys of any other document."""
    return {**document(Result(()), None, hints=False), "error": message}


def _fixed_finding(finding: Finding) -> dict[str, Any]:
    fix = finding.fix
    return {
        "rule": finding.rule,
        "path": str(finding.path),
        "cell": finding.cell,
        "line": finding.line,
        "message": finding.message,
        "harm": finding.harm.value,
        "exporters": finding.exporters,
        "fix": fix and {"title": fix.title, "safe": fix.safe, "assumes": fix.assumes},
    }


def _open_finding(finding: Finding, result: Result) -> dict[str, Any]:
    entry = _fixed_finding(finding)
    entry |= {name: getattr(finding, name) for name in ("column", "end_line", "end_column", "advice", "hint")}
    if finding.fix:
        project = result.project_of(finding.path)
        entry["fix"]["edits"] = [
            {"path": str(path), "new_file": not project.holds(path), **edit._asdict()}
            for path, edits in fix_edits(project, finding).items()
            for edit in edits
        ]
    return entry
