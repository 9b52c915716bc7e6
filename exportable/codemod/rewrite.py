"""Makes the fixes of one file, and proves that the result compiles."""

from __future__ import annotations

import ast
import warnings
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from exportable.codemod import CannotEdit
from exportable.codemod.helpers import Helpers
from exportable.codemod.imports import Imports
from exportable.codemod.layout import Layout
from exportable.codemod.notebooks import require_no_magic, require_same_cells
from exportable.codemod.splices import rescued_comments, splices_of
from exportable.codemod.templates import Renderer
from exportable.codemod.wrapping import wrapped
from exportable.facts.code import Code, Session
from exportable.finding import Finding, Problem
from exportable.index.summary import is_helper
from exportable.project import Project
from exportable.syntax.cells import is_notebook
from exportable.syntax.edits import Edit
from exportable.syntax.nodes import FUNCTIONS
from exportable.syntax.source import Source, Splice, Unreadable


@dataclass
class Rewritten:
    content: bytes
    fixed: list[Finding] = field(default_factory=list)
    deferred: list[Finding] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)


def rewrite_file(project: Project, path: Path, findings: Sequence[Finding], helpers: Path) -> Rewritten:
    """`helpers` is the folder of the functions that fixes may copy."""
    with closing(Session(project)) as session:
        return _rewrite(session.code(path), findings, helpers)


def _rewrite(code: Code, findings: Sequence[Finding], helpers: Path) -> Rewritten:
    layout = Layout(code)
    result = Rewritten(code.source.data)
    chosen: list[Finding] = []
    claimed: list[Splice] = []
    trial = _Draft(code, layout, findings, helpers)
    for finding in findings:
        try:
            splices = [splice for splice in trial.add(finding) if splice.text.strip() or not _is_gap(code, splice)]
        except Exception as error:
            result.problems.append(_problem(finding, error))
            continue
        if any(a.start <= b.stop and b.start <= a.stop for a in splices for b in claimed):
            result.deferred.append(finding)
        else:
            chosen.append(finding)
            claimed += splices
    # Fixes that are sound alone can clash, as two deletions that empty a block do. Then they go one at a time.
    for attempt in [chosen, *([finding] for finding in chosen if len(chosen) > 1)] if chosen else []:
        try:
            # A fresh draft, so that a fix which was left out leaves no import behind.
            draft = trial if len(attempt) == len(findings) else _Draft(code, layout, attempt, helpers).with_all(attempt)
            result.content = draft.content()
        except Exception as error:
            if len(attempt) == 1:
                result.problems.append(_problem(attempt[0], error))
            continue
        result.fixed = attempt
        result.deferred += chosen[chosen.index(attempt[-1]) + 1 :]
        break
    return result


def _is_gap(code: Code, splice: Splice) -> bool:
    return not code.source.text[splice.start : splice.stop].strip(" \t\f\\\r\n;")


def _problem(finding: Finding, error: Exception) -> Problem:
    if isinstance(error, CannotEdit):
        return Problem(
            finding.path, finding.line, f"the fix of {finding.rule} was held back, as {error}", cell=finding.cell
        )
    message = f"the fix of rule {finding.rule} failed here, which is a bug: {type(error).__name__}: {error}"
    return Problem(finding.path, finding.line, message, fatal=True, cell=finding.cell)


def _edits(finding: Finding) -> Sequence[Edit]:
    return finding.fix.edits if finding.fix else ()


class _Draft:
    """The splices of some fixes, with the imports and helpers that they need."""

    def __init__(self, code: Code, layout: Layout, findings: Sequence[Finding], helpers: Path) -> None:
        self._code = code
        self._layout = layout
        anchor = _anchor(code, findings)
        self._imports = Imports(code, layout, anchor)
        self._helpers = Helpers(code, layout, self._imports, anchor, helpers)
        self._taken_names: set[str] = set()
        self._splices: list[Splice] = []

    def add(self, finding: Finding) -> list[Splice]:
        if not _edits(finding):
            raise CannotEdit("the code has changed since it was checked")
        renderer = Renderer(self._code, self._layout, self._imports, self._helpers, self._taken_names, splices_of)
        splices = [splice for edit in _edits(finding) for splice in splices_of(renderer, edit)]
        anchors = [self._code.statement(renderer.located(edit.target)[0]) for edit in _edits(finding)]
        if is_notebook(self._code.path):
            require_no_magic(self._code, anchors)
        splices = rescued_comments(renderer, splices, anchors) + splices
        self._splices += splices
        return splices

    def with_all(self, findings: Sequence[Finding]) -> _Draft:
        for finding in findings:
            self.add(finding)
        return self

    def content(self) -> bytes:
        source = self._code.source
        everything = dict.fromkeys([*self._imports.splices(), *self._helpers.splices(), *self._splices])
        ordered = sorted(everything, key=lambda splice: (splice.start, splice.stop))
        if any(a.stop > b.start for a, b in pairwise(ordered)):
            raise ValueError("its edits overlap")
        try:
            content = source.spliced(ordered)
        except UnicodeEncodeError:
            raise CannotEdit(f"it cannot be written in {source.encoding}") from None
        if content == source.data:
            raise ValueError("it changes nothing")
        new = _valid(source, content)
        if is_notebook(source.path):
            require_same_cells(source, new)
        return wrapped(new, self._layout)


def _anchor(code: Code, findings: Sequence[Finding]) -> ast.stmt:
    """What imports and helpers go above: the first definition, or an earlier statement that is edited."""
    targets = [edit.target for finding in findings for edit in _edits(finding)]
    line = min(((t[0] if isinstance(t, Sequence) else t).lineno for t in targets), default=len(code.source.lines))
    body = code.module.body
    for statement in body:
        is_definition = isinstance(statement, (*FUNCTIONS, ast.ClassDef)) and not is_helper(statement)
        if is_definition or (statement.end_lineno or 0) >= line:
            return statement
    return body[-1]


def _valid(old: Source, content: bytes) -> Source:
    try:
        tree = (new := Source(old.path, content)).tree
    except Unreadable as error:
        raise ValueError(f"the result cannot be used, as {error}") from None
    if (fault := _compile_error(tree)) and not _compile_error(old.tree):
        raise ValueError(f"the result does not compile ({fault})")
    return new


def _compile_error(tree: ast.Module) -> str | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            compile(tree, "<fixed>", "exec", dont_inherit=True)
    except SyntaxError as error:
        return error.msg
    return None
