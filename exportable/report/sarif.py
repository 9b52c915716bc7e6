"""A SARIF 2.1.0 log."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from exportable import __version__
from exportable.engine.registry import rules
from exportable.finding import Finding, Problem
from exportable.report.annotations import Annotation
from exportable.report.edits import TextEdit, fix_edits
from exportable.report.text import printable, shown_path
from exportable.result import Result

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"


def log(annotations: Sequence[Annotation], result: Result) -> dict[str, Any]:
    codes = sorted({annotation.code for annotation in annotations})
    run = {
        "tool": {"driver": {"name": "exportable", "version": __version__, "rules": [_rule(code) for code in codes]}},
        "columnKind": "unicodeCodePoints",
        "invocations": [
            {
                "executionSuccessful": not result.failed,
                "toolExecutionNotifications": [_notification(problem) for problem in dict.fromkeys(result.problems)],
            }
        ],
        "results": [_result(annotation, codes.index(annotation.code), result) for annotation in annotations],
    }
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}


def _rule(code: str) -> dict[str, Any]:
    if code not in rules():  # The kind of a fault that a run showed.
        return {"id": code}
    rule = rules()[code]
    return {
        "id": code,
        "shortDescription": {"text": rule.summary},
        "help": {"text": rule.page, "markdown": rule.page},
        "properties": {"tags": [rule.family]},
    }


def _result(annotation: Annotation, rule_index: int, result: Result) -> dict[str, Any]:
    entry: dict[str, Any] = {
        "ruleId": annotation.code,
        "ruleIndex": rule_index,
        "level": annotation.level,
        "message": _message(annotation.message),
    }
    finding = annotation.finding
    if annotation.path:
        region = _region(finding) if finding else {"startLine": annotation.line, "startColumn": annotation.column}
        entry["locations"] = [{"physicalLocation": {"artifactLocation": _artifact(annotation.path), "region": region}}]
    # A viewer applies a fix without asking and cannot add a file, so only safe ones that need no new file are given.
    if finding and finding.fix and finding.fix.safe and not finding.hint:
        project = result.project_of(finding.path)
        edits = fix_edits(project, finding)
        if edits and all(map(project.holds, edits)):
            changes = [_change(path, file_edits) for path, file_edits in edits.items()]
            entry["fixes"] = [{"description": _message(finding.fix.title), "artifactChanges": changes}]
    return entry


def _change(path: Path, edits: list[TextEdit]) -> dict[str, Any]:
    replacements = [{"deletedRegion": _region(edit), "insertedContent": {"text": edit.content}} for edit in edits]
    return {"artifactLocation": _artifact(path), "replacements": replacements}


def _notification(problem: Problem) -> dict[str, Any]:
    place: dict[str, Any] = {"artifactLocation": _artifact(problem.path)}
    if problem.line:
        place["region"] = {"startLine": problem.line}
    level = "error" if problem.fatal else "warning"
    return {"level": level, "message": _message(problem.message), "locations": [{"physicalLocation": place}]}


def _message(text: str) -> dict[str, str]:
    # A viewer reads `[text](target)` as a link, which is also how an entry of a module list is called.
    return {"text": "\n".join(map(printable, text.split("\n"))).replace("](", "]\\(")}


def _region(extent: Finding | TextEdit) -> dict[str, int]:
    start = {"startLine": extent.line, "startColumn": extent.column}
    return {**start, "endLine": extent.end_line, "endColumn": extent.end_column}


def _artifact(path: Path) -> dict[str, str]:
    shown = Path(shown_path(path))
    return {"uri": shown.as_uri() if shown.is_absolute() else quote(os.fsencode(shown.as_posix()))}
