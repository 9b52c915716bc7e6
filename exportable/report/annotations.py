"""Findings and a verification's faults in one flat form, for the formats that CI systems read."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from exportable.finding import Finding
from exportable.project import Project
from exportable.project.notebook import Notebook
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
    line_in_notebook: int | None = None
    """CI systems know no cells, so they are pointed at the line of the JSON that holds the cell's line."""

    @property
    def cell(self) -> int | None:
        return self.finding.cell if self.finding else None


def of_findings(findings: Iterable[Finding], result: Result) -> Iterator[Annotation]:
    for one in findings:
        message = explanation(one, result.project_of(one.path).settings.target)
        in_file = file_line(result, one.path, one.cell, one.line) if one.cell else None
        yield Annotation(
            one.rule, "note" if one.hint else "error", message, one.path, one.line, one.column, one, in_file
        )


def file_line(result: Result, path: Path, cell: int, line: int) -> int:
    """The line of a notebook's JSON, with its fixes made, that holds a line of a cell."""
    return _notebook(result.project_of(path), path).file_line(cell, line)


@lru_cache(maxsize=1)
def _notebook(project: Project, path: Path) -> Notebook:
    return Notebook(project.saved(path)) if path in project.changes else project.notebooks[path]


def of_verification(verification: Verification) -> Iterator[Annotation]:
    from exportable.report.verdict import diagnostics

    for one in diagnostics(verification):
        yield Annotation(
            one.code, "warning" if one.is_warning else "error", one.message, one.path, one.line, one.column
        )
