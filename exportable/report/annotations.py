"""Findings and a verification's faults in one flat form, for the formats that CI systems read."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from exportable.finding import Finding
from exportable.report.findings import explanation
from exportable.result import Result

if TYPE_CHECKING:
    from exportable.verify import Verification


class Annotation(NamedTuple):
    code: str
    level: Literal["error", "warning", "note"]
    message: str
    path: Path | None
    line: int
    column: int
    finding: Finding | None = None


def of_findings(findings: Iterable[Finding], result: Result) -> Iterator[Annotation]:
    for one in findings:
        message = explanation(one, result.project_of(one.path).settings.target)
        yield Annotation(one.rule, "note" if one.hint else "error", message, one.path, one.line, one.column, one)


def of_verification(verification: Verification) -> Iterator[Annotation]:
    from exportable.report.verdict import diagnostics

    for one in diagnostics(verification):
        yield Annotation(
            one.code, "warning" if one.is_warning else "error", one.message, one.path, one.line, one.column
        )
