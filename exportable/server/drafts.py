"""Findings while the user types: only the edited functions are inspected, and the rest move with their lines.

A draft can be wrong where the edit affects other code. It is never the basis of a fix, and a full check follows it.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from exportable import engine
from exportable.finding import Finding
from exportable.project import Project
from exportable.report.edits import changed_lines
from exportable.syntax.nodes import FUNCTIONS, first_line
from exportable.syntax.source import Unreadable, split_lines


def draft_findings(
    project: Project, path: Path, content: bytes, text: str, findings: Sequence[Finding]
) -> list[Finding]:
    """Those of `content`, given the `findings` of an earlier `text`, and the `project` that they came from."""
    try:
        source = project.with_content(path, content).source(path)
        functions = list(_functions(source.tree.body))
    except Unreadable:
        return []
    changes = changed_lines(split_lines(text), source.lines)
    # The lines on each side count too, as lines may only have been removed.
    spans = [(added.start, added.stop + 1) for _, added in changes]
    edited = [(name, start, stop) for name, start, stop in functions if any(start <= b and a <= stop for a, b in spans)]
    spans += [(start, stop) for _, start, stop in edited]

    def is_edited(finding: Finding) -> bool:
        return any(first <= finding.line <= last for first, last in spans)

    draft = project.draft(path, content, (name for name, _, _ in edited))  # Indexing takes longer than all the rest.
    kept = [moved for finding in findings if (moved := _moved(finding, changes)) and not is_edited(moved)]
    fresh = filter(is_edited, engine.check(draft, only=[path]).findings)
    return sorted([*kept, *fresh], key=lambda finding: (finding.line, finding.column))


def _moved(finding: Finding, changes: Sequence[tuple[slice, slice]]) -> Finding | None:
    """At its new line, unless that line was itself changed."""
    shift = 0
    for gone, added in changes:
        if gone.start < finding.line <= gone.stop:
            return None
        if gone.stop < finding.line:
            shift = added.stop - gone.stop
    return replace(finding, line=finding.line + shift, end_line=finding.end_line + shift)


def _functions(nodes: Sequence[ast.AST], prefix: str = "") -> Iterator[tuple[str, int, int]]:
    """The qualified name, first line and last line of each outermost function."""
    for node in nodes:
        if isinstance(node, FUNCTIONS):
            yield prefix + node.name, first_line(node), node.end_lineno or node.lineno
        elif isinstance(node, ast.ClassDef):
            yield from _functions(node.body, f"{prefix}{node.name}.")
        elif not isinstance(node, ast.expr):
            yield from _functions(list(ast.iter_child_nodes(node)), prefix)
