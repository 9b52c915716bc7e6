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
from exportable.report.edits import shared_ends
from exportable.source import Unreadable, split_lines
from exportable.syntax import FUNCTIONS, first_line


def draft_findings(
    project: Project, path: Path, content: bytes, text: str, findings: Sequence[Finding]
) -> list[Finding]:
    """Those of `content`, given the `findings` of an earlier `text`, and the `project` that they came from."""
    draft = project.with_content(path, content)
    try:
        source = draft.source(path)
        functions = list(_functions(source.tree.body))
    except Unreadable:
        return []
    old, new = split_lines(text), source.lines
    head, tail = shared_ends(old, new)
    # The lines on each side count too, as lines may only have been removed.
    first, last = head, len(new) - tail + 1
    edited = [(name, start, stop) for name, start, stop in functions if start <= last and first <= stop]
    first = min([first, *(start for _, start, _ in edited)])
    last = max([last, *(stop for _, _, stop in edited)])

    # Working out what the models reach takes far longer than all the rest.
    draft.reach = project.reach
    draft.reached = {path: sorted({name for name, _, _ in edited}.intersection(project.reached.get(path, ())))}
    shift = len(new) - len(old)
    return [
        *(finding for finding in findings if finding.line < first),
        *(finding for finding in engine.check(draft, only=[path]).findings if first <= finding.line <= last),
        *(
            replace(finding, line=finding.line + shift, end_line=finding.end_line + shift)
            for finding in findings
            if finding.line + shift > last
        ),
    ]


def _functions(nodes: Sequence[ast.AST], prefix: str = "") -> Iterator[tuple[str, int, int]]:
    """The qualified name, first line and last line of each outermost function."""
    for node in nodes:
        if isinstance(node, FUNCTIONS):
            yield prefix + node.name, first_line(node), node.end_lineno or node.lineno
        elif isinstance(node, ast.ClassDef):
            yield from _functions(node.body, f"{prefix}{node.name}.")
        elif not isinstance(node, ast.expr):
            yield from _functions(list(ast.iter_child_nodes(node)), prefix)
