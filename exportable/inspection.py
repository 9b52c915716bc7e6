"""Runs the rules over one file."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from exportable.facts.code import Code, Session
from exportable.facts.liveness import live_parts, live_statements
from exportable.facts.observed import Observations
from exportable.finding import Finding, Problem
from exportable.index.summary import HELPER_FILE_PREFIX, is_helper
from exportable.project import Project
from exportable.registry import selected
from exportable.rule import Report, Rule, Trigger
from exportable.syntax import FUNCTIONS, Function, children, last_name

_Table = dict[type | str, list[Trigger]]


@dataclass
class Checked:
    findings: list[Finding] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)


def inspect_file(project: Project, path: Path, observations: Observations | None = None) -> Checked:
    checked = Checked()
    if path.name.startswith(HELPER_FILE_PREFIX) or (observations and path not in observations.files):
        return checked
    exporter = observations.exporter if observations else None
    rules = [rule for rule in selected(project.settings, path) if exporter in (None, *rule.exporters)]
    triggers = [trigger for rule in rules for trigger in rule.triggers]
    content = project.content(path)
    anywhere = [trigger for trigger in triggers if any(word.encode() in content for word in trigger.anywhere)]
    if not (anywhere or observations or path in project.reached):
        return checked

    code = Session(project, observations).code(path)
    reports: list[tuple[Rule, Report]] = []
    walks: list[tuple[list[Trigger], Iterable[ast.AST]]]
    walks = [([trigger for trigger in triggers if not trigger.anywhere], _exported_nodes(code))]
    walks += [(anywhere, _live_nodes([code.module], exporter, into_functions=True))] if anywhere else []
    for group, nodes in walks:
        for trigger, node in _matches(code, _table(group), nodes):
            try:
                reports += [(trigger.rule, report) for report in trigger.inspect(node, code)]
            except Exception as error:
                message = f"rule {trigger.rule.name} failed here, which is a bug: {type(error).__name__}: {error}"
                checked.problems.append(Problem(path, getattr(node, "lineno", None), message, fatal=True))
    checked.findings = _findings(project, code, reports)
    return checked


def _table(triggers: Iterable[Trigger]) -> _Table:
    table: _Table = {}
    for trigger in triggers:
        for key in trigger.keys:
            table.setdefault(key, []).append(trigger)
    return table


def _matches(code: Code, table: _Table, nodes: Iterable[ast.AST]) -> Iterator[tuple[Trigger, ast.AST]]:
    for node in nodes:
        if triggers := table.get(type(node)):
            for trigger in triggers:
                yield trigger, node
        if type(node) is ast.Call:
            name = last_name(node.func) or ""
            if type(node.func) is ast.Name and (qualified := code.qualified(node.func)):
                name = qualified.rpartition(".")[2]
            for trigger in table.get(name, ()):
                yield trigger, node


def _exported_nodes(code: Code) -> Iterator[ast.AST]:
    functions: list[Function]
    if code.watched:
        functions = [node for node in _functions(code.module) if node.lineno in code.run.functions]
    else:
        names = code.session.project.reached.get(code.path, ())
        functions = [node for name in names for node in code.defined(name) if isinstance(node, FUNCTIONS)]
    for function in functions:
        if not is_helper(function):
            yield function
            body = live_statements(function.body, code.exporter)
            yield from _live_nodes(body, code.exporter, into_functions=not code.watched)


def _functions(node: ast.AST) -> Iterator[Function]:
    for child in children(node):
        if isinstance(child, (*FUNCTIONS, ast.ClassDef)) and is_helper(child):
            continue
        if isinstance(child, FUNCTIONS):
            yield child
        if not isinstance(child, ast.expr):
            yield from _functions(child)


def _live_nodes(roots: Sequence[ast.AST], exporter: str | None, into_functions: bool) -> list[ast.AST]:
    """Without what only runs on the way to an exception, and without f-strings, whose insides cannot be edited."""
    found = list(roots)
    for node in found:
        kind = type(node)
        if kind is ast.Name or kind is ast.JoinedStr or kind is ast.Raise:
            continue
        if isinstance(node, ast.ClassDef):
            found += children(node) if into_functions and not is_helper(node) else ()
        elif isinstance(node, (ast.If, ast.IfExp, ast.BoolOp)):
            found += live_parts(node, exporter)
        elif isinstance(node, ast.Assert):
            found.append(node.test)
        elif isinstance(node, FUNCTIONS):
            if into_functions and not is_helper(node):
                found += live_statements(node.body, exporter)
        elif isinstance(node, (ast.For, ast.While)):
            found += [node.iter if isinstance(node, ast.For) else node.test, *node.orelse]
            found += live_statements(node.body, exporter)
        else:
            found += children(node)
    return found


def _findings(project: Project, code: Code, reports: list[tuple[Rule, Report]]) -> list[Finding]:
    if not reports:
        return []
    source = code.source
    occurrences: Counter[str] = Counter()
    findings = []
    seen = set()
    for rule, report in sorted(reports, key=lambda pair: (pair[1].node.lineno, pair[1].node.col_offset, pair[0].name)):
        node = report.node
        exporters = report.exporters or rule.exporters
        if code.exporter not in (None, *exporters) or (rule, node, report.message) in seen:
            continue
        seen.add((rule, node, report.message))
        end_line, end_column = _end_of_header(code, node)
        lines = [code.statement(node).lineno, *range(node.lineno, end_line + 1)]
        if code.suppressions.silences((rule.name, rule.family), lines):
            continue
        spelling = " ".join(code.text(node).partition("\n")[0].split())[:60]
        key = f"{rule.name} {code.path}:{project.original_line(code.path, node.lineno)} {spelling}"
        occurrences[key] += 1
        findings.append(
            Finding(
                rule=rule.name,
                path=code.path,
                line=node.lineno,
                column=source.column(node.lineno, node.col_offset) + 1,
                end_line=end_line,
                end_column=end_column + 1,
                message=report.message,
                harm=report.harm or rule.harm,
                exporters=exporters,
                advice=report.advice,
                hint=report.hint and not code.blamed(node),
                fix=report.fix,
                fallbacks=tuple(report.fallbacks),
                key=f"{key} #{occurrences[key]}",
            )
        )
    return findings


def _end_of_header(code: Code, node: ast.expr | ast.stmt) -> tuple[int, int]:
    """A compound statement is marked by its header alone."""
    last: ast.expr | ast.stmt = node
    if isinstance(node, (ast.If, ast.While, ast.For)):
        last = node.iter if isinstance(node, ast.For) else node.test
    elif isinstance(node, ast.stmt) and hasattr(node, "body"):
        return node.lineno, len(code.source.lines[node.lineno - 1].rstrip())
    line = last.end_lineno or last.lineno
    return line, code.source.column(line, last.end_col_offset or 0)
