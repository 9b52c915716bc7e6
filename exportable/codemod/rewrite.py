"""Makes the fixes of one file, and proves that the result compiles."""

from __future__ import annotations

import ast
import warnings
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import pairwise
from pathlib import Path

from exportable.codemod import CannotEdit
from exportable.codemod.export_only import with_guards
from exportable.codemod.guards import needed_guard
from exportable.codemod.helpers import Helpers
from exportable.codemod.imports import Imports
from exportable.codemod.joining import with_joined_guards
from exportable.codemod.layout import Layout
from exportable.codemod.notebooks import require_no_magic, require_same_cells
from exportable.codemod.splices import rescued_comments, splices_of
from exportable.codemod.templates import Renderer
from exportable.codemod.wrapping import wrapped
from exportable.facts.code import Code, Session
from exportable.finding import Finding, Problem
from exportable.project import Project
from exportable.syntax.cells import is_notebook
from exportable.syntax.edits import Edit, Fresh, Helper, Replace
from exportable.syntax.helpers import is_helper
from exportable.syntax.nodes import FUNCTIONS
from exportable.syntax.source import Source, Splice, Unreadable, split_lines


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
        # Neighbours often share one long fix, which is costly to render again for each of them.
        if _replaces_claimed_text(layout, finding, claimed):
            result.deferred.append(finding)
            continue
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


def _replaces_claimed_text(layout: Layout, finding: Finding, claimed: Sequence[Splice]) -> bool:
    targets = [edit.target for edit in _edits(finding) if isinstance(edit, Replace)]
    spans = [layout.span(target[0] if isinstance(target, Sequence) else target) for target in targets]
    return any(splice.start < stop and start < splice.stop for start, stop in spans for splice in claimed)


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


def _is_hidden(edit: Edit) -> bool:
    """Whether TorchScript compiles no new call of this edit. One that only names a value makes none."""
    if edit.guard:
        return not edit.guard.scripts and not any(isinstance(each, Helper) for each in edit.guard.test.holes.values())
    return all(isinstance(hole, (ast.AST, Fresh)) for hole in edit.template.holes.values())


class _Draft:
    """The splices of some fixes, with the imports and helpers that they need."""

    def __init__(self, code: Code, layout: Layout, findings: Sequence[Finding], helpers: Path) -> None:
        self._code = code
        self._layout = layout
        anchor = _anchor(code, findings)
        self._imports = Imports(code, layout, anchor)
        self._helpers = Helpers(code, layout, self._imports, anchor, helpers, needed_guard(code, layout, findings))
        self._crowded = _crowded_statements(code, layout, findings)
        self._taken_names: set[str] = set()
        self._splices: list[Splice] = []

    def add(self, finding: Finding) -> list[Splice]:
        if not _edits(finding):
            raise CannotEdit("the code has changed since it was checked")
        renderer = Renderer(self._code, self._layout, self._imports, self._helpers, self._taken_names, splices_of)
        renderer.is_hidden = all(_is_hidden(edit) for edit in _edits(finding))
        splices = [
            splice
            for edit in with_guards(renderer, _edits(finding), self._crowded)
            for splice in splices_of(renderer, edit)
        ]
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
        ordered = sorted(dict.fromkeys(self._splices), key=_position)
        if any(a.stop > b.start for a, b in pairwise(ordered)):
            raise ValueError("its edits overlap")
        try:
            edited = _valid(source, source.spliced(ordered))
            fitted = _changes(edited, self._helpers.settled(with_joined_guards(edited, ordered)))
            # Imports and helpers go above all that was edited, where the positions are still those of the old text.
            above = [*self._imports.splices(), *self._helpers.splices()]
            content = edited.spliced(sorted([*above, *fitted], key=_position))
        except UnicodeEncodeError:
            raise CannotEdit(f"it cannot be written in {source.encoding}") from None
        if content == source.data:
            raise ValueError("it changes nothing")
        new = _valid(source, content)
        if is_notebook(source.path):
            require_same_cells(source, new)
        return wrapped(new, self._layout)


def _crowded_statements(code: Code, layout: Layout, findings: Sequence[Finding]) -> set[ast.stmt]:
    """The statements in which more than one of these fixes replaces an expression."""
    fixes: Counter[ast.stmt] = Counter()
    for finding in findings:
        expressions = [edit.target for edit in _edits(finding) if isinstance(edit.target, ast.expr)]
        fixes.update({code.statement(layout.locate(node)) for node in expressions})
    return {statement for statement, count in fixes.items() if count > 1}


def _position(splice: Splice) -> tuple[int, int]:
    return splice.start, splice.stop


def _changes(old: Source, new: str) -> list[Splice]:
    """A splice for each run of lines that differs, so that all others keep their bytes."""
    if old.text == new:
        return []
    lines, starts = split_lines(new), old.line_starts
    steps = SequenceMatcher(None, old.lines, lines, autojunk=False).get_opcodes()
    return [Splice(starts[a], starts[b], "".join(lines[c:d])) for tag, a, b, c, d in steps if tag != "equal"]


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
