"""A SARIF 2.1.0 log."""

from __future__ import annotations

import os
import re
import textwrap
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from exportable import __version__
from exportable.config.discovery import context_files, find_root, is_installed, resolved
from exportable.config.paths import checkout_of
from exportable.config.settings import Settings
from exportable.engine.registry import rules
from exportable.finding import Finding, Problem
from exportable.report import pages
from exportable.report.annotations import Annotation
from exportable.report.edits import TextEdit, fix_edits
from exportable.report.text import printable
from exportable.result import Result

if TYPE_CHECKING:
    from exportable.verify import Verification

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_LONGEST_DESCRIPTION = 1000  # characters, within what code scanning takes


def log(annotations: Sequence[Annotation], result: Result, verification: Verification | None) -> dict[str, Any]:
    home = cache(partial(_home, verification))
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
        "results": [_result(annotation, codes.index(annotation.code), result, home) for annotation in annotations],
    }
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}


def _rule(code: str) -> dict[str, Any]:
    """Code scanning requires both descriptions and the help of every rule."""
    if code not in rules():
        summary = f"A run of the export showed `{code}`."
        description = f"{summary} The result's message gives the cause, and docs/verification.md lists each kind."
        return {
            "id": code,
            "shortDescription": {"text": summary},
            "fullDescription": {"text": description},
            "help": {"text": description},
        }
    rule = rules()[code]
    return {
        "id": code,
        "shortDescription": {"text": rule.summary},
        "fullDescription": {"text": textwrap.shorten(pages.description(rule), _LONGEST_DESCRIPTION)},
        "help": {"text": pages.plain_text(rule), "markdown": pages.markdown(rule)},
        "properties": {"tags": [rule.family]},
    }


def _result(annotation: Annotation, rule_index: int, result: Result, home: Callable[[], Path]) -> dict[str, Any]:
    entry: dict[str, Any] = {
        "ruleId": annotation.code,
        "ruleIndex": rule_index,
        "level": annotation.level,
        "message": _message(annotation.message),
    }
    finding, path = annotation.finding, annotation.path
    region = _region(finding) if finding else {"startLine": annotation.line or 1, "startColumn": annotation.column or 1}
    if annotation.line_in_notebook:
        region = {"startLine": annotation.line_in_notebook}
        entry["message"] = _message(f"cell {annotation.cell}, line {annotation.line}: {annotation.message}")
    # GitHub rejects a whole log for one result that has no place, and cannot show an installed package.
    if path is None or (finding is None and is_installed(path)):
        if path:
            entry["message"] = _message(f"{path}:{annotation.line}: {annotation.message}")
        path, region = home(), {"startLine": 1}
    entry["locations"] = [{"physicalLocation": {"artifactLocation": _artifact(path), "region": region}}]
    # A viewer applies a fix without asking and cannot add a file, so only safe ones that need no new file are given.
    if finding and finding.fix and finding.fix.safe and not finding.hint:
        project = result.project_of(finding.path)
        edits = fix_edits(project, finding)
        if edits and all(map(project.holds, edits)):
            changes = [_change(path, file_edits) for path, file_edits in edits.items()]
            entry["fixes"] = [{"description": _message(finding.fix.title), "artifactChanges": changes}]
    return entry


def _home(verification: Verification | None) -> Path:
    """Where a fault with no line of the user's is put: at the export script, or else at the model's file."""
    exports = verification.exports if verification else ()
    for export in exports:
        if export.call and not is_installed(export.call.path):
            return export.call.path
    root = find_root([])
    files = context_files(Settings(root=root))
    definitions = [re.compile(rb"^class %s\b" % re.escape(each.model.encode()), re.MULTILINE) for each in exports]
    defining = (path for path in files if any(each.search(path.read_bytes()) for each in definitions))
    return next(defining, files[0] if files else root / "pyproject.toml")


def _change(path: Path, edits: list[TextEdit]) -> dict[str, Any]:
    replacements = [{"deletedRegion": _region(edit), "insertedContent": {"text": edit.content}} for edit in edits]
    return {"artifactLocation": _artifact(path), "replacements": replacements}


def _notification(problem: Problem) -> dict[str, Any]:
    place: dict[str, Any] = {"artifactLocation": _artifact(problem.path)}
    message = problem.message
    if problem.cell:
        message = f"cell {problem.cell}, line {problem.line}: {message}"
    elif problem.line:
        place["region"] = {"startLine": problem.line}
    level = "error" if problem.fatal else "warning"
    return {"level": level, "message": _message(message), "locations": [{"physicalLocation": place}]}


def _message(text: str) -> dict[str, str]:
    # A viewer reads `[text](target)` as a link, which is also how an entry of a module list is called.
    return {"text": "\n".join(map(printable, text.split("\n"))).replace("](", "]\\(")}


def _region(extent: Finding | TextEdit) -> dict[str, int]:
    start = {"startLine": extent.line, "startColumn": extent.column}
    return {**start, "endLine": extent.end_line, "endColumn": extent.end_column}


def _artifact(path: Path) -> dict[str, str]:
    """A file's address from the top of the repository, as code scanning reads it, or else from the working folder."""
    here = resolved(Path(os.curdir))
    # The working folder's checkout comes first, so that a submodule's files keep their folder.
    bases = (base for base in (checkout_of(here), checkout_of(path.parent), here) if base and path.is_relative_to(base))
    base = next(bases, None)
    return {"uri": quote(os.fsencode(path.relative_to(base).as_posix())) if base else path.as_uri()}
