"""Gives all of a report one numbering of lines: that of the files as they are on disk when it is read."""

from __future__ import annotations

import bisect
import os
import re
from dataclasses import replace
from pathlib import Path

from exportable.finding import Finding
from exportable.project import Project
from exportable.project.lines import line_origins
from exportable.verify.results import Export, Fault, GuidedFix, Place

_IN_TEXT = re.compile(r"\(at ([^()]+):(\d+)\)")


def as_on_disk(guided: GuidedFix, *, written: bool) -> GuidedFix:
    """A run gives its faults at their new lines. Its fixes, and the lines that its sentences name, are at the old."""
    project, after = guided.project, guided.after
    if not written:
        return replace(guided, after=replace(after, exports=tuple(_old_export(one, project) for one in after.exports)))

    def moved(finding: Finding) -> Finding:
        return replace(finding, line=_new_line(project, finding.path, finding.line))

    return replace(
        guided,
        fixed=tuple(map(moved, guided.fixed)),
        withdrawn=tuple(
            replace(one, finding=moved(one.finding), reason=_new_text(one.reason, project)) for one in guided.withdrawn
        ),
        after=replace(after, notes=tuple(_new_text(note, project) for note in after.notes)),
    )


def _new_line(project: Project, path: Path, line: int) -> int:
    original = project.original(path) if path in project.changes else None
    if original is None:
        return line
    origins = line_origins(original, project.changes[path])
    return min(bisect.bisect_left(origins, line) + 1, len(origins))


def _new_text(text: str, project: Project) -> str:
    def renumbered(match: re.Match[str]) -> str:
        return f"(at {match[1]}:{_new_line(project, Path(os.path.realpath(match[1])), int(match[2]))})"

    return _IN_TEXT.sub(renumbered, text)


def _old_export(export: Export, project: Project) -> Export:
    def old_place(place: Place) -> Place:
        """The code stays that of the fixed text, which is what failed."""
        callers = tuple((path, project.original_line(path, line)) for path, line in place.callers)
        return replace(place, line=project.original_line(place.path, place.line), callers=callers)

    def old_fault(fault: Fault) -> Fault:
        return replace(fault, places=tuple(map(old_place, fault.places)))

    faults, warnings = tuple(map(old_fault, export.faults)), tuple(map(old_fault, export.warnings))
    return replace(export, call=export.call and old_place(export.call), faults=faults, warnings=warnings)
