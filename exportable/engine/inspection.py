"""Runs the rules over one file."""

import ast
import math
from collections import Counter
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from exportable.authoring.rule import Report, Rule, Trigger
from exportable.engine.registry import rules, selected
from exportable.engine.walks import exported_nodes, nodes_anywhere
from exportable.engine.words import words_in
from exportable.facts.code import Code, Session
from exportable.facts.observed import Observations
from exportable.finding import Checked, Finding, Fix, Problem
from exportable.index.names import Symbol
from exportable.project import Project
from exportable.syntax.nodes import FUNCTIONS, last_name

_Match = tuple[ast.AST, list[Trigger]]
_ASIDE = "No export seems to run this code. If one does, name its model with `--entry-points`."


def inspect_file(project: Project, path: Path, observations: Observations | None = None) -> Checked:
    if observations and path not in observations.files:
        return Checked()
    exporter = observations.exporter if observations else None
    chosen = selected(project.settings, path)
    triggers = _triggers(tuple(chosen), project.settings.target, observations is not None, exporter)
    anywhere = [each for each in triggers if each.anywhere]
    present = words_in(project.content(path), frozenset().union(*(trigger.anywhere for trigger in anywhere)))
    anywhere = [trigger for trigger in anywhere if not present.isdisjoint(trigger.anywhere)]
    if not (anywhere or observations or path in project.index.reached):
        return Checked()
    with closing(Session(project, observations)) as session:
        code = session.code(path)
        problems: list[Problem] = []
        matches = _matches(code, [each for each in triggers if not each.anywhere], exported_nodes(code, problems))
        if anywhere:
            words = {word for trigger in anywhere if trigger.sees_expressions for word in trigger.anywhere}
            every_statement = not all(trigger.sees_expressions for trigger in anywhere)
            matches += _matches(code, anywhere, nodes_anywhere(code, words & present, every_statement))
        return Checked(_findings(project, code, _reports(code, matches, chosen, problems)), problems)


@lru_cache(maxsize=16)
def _triggers(chosen: tuple[Rule, ...], target: str, watched: bool, exporter: str | None) -> list[Trigger]:
    """The triggers of the chosen rules, and of other rules that take precedence over one of them, highest first."""
    own = [trigger for rule in chosen for trigger in rule.triggers]
    lowest = min((trigger.precedence for trigger in own if trigger.precedence is not None), default=math.inf)
    others = [rule for rule in rules().values() if rule not in chosen and rule.is_for(target)]
    outranking = [
        each for rule in others for each in rule.triggers if each.precedence is not None and each.precedence > lowest
    ]
    fitting = [
        each for each in own + outranking if exporter in (None, *each.rule.exporters) and (watched or not each.watched)
    ]
    return sorted(fitting, key=lambda trigger: -(trigger.precedence or 0))


def _reports(
    code: Code, matches: list[_Match], chosen: tuple[Rule, ...], problems: list[Problem]
) -> list[tuple[Rule, Report]]:
    reports: list[tuple[Rule, Report]] = []
    claimed: dict[ast.AST, int] = {}
    for node, triggers in matches:
        for trigger in triggers:
            if node in claimed and trigger.precedence is not None and claimed[node] > trigger.precedence:
                continue
            try:
                for report in trigger.inspect(node, code):
                    if trigger.precedence is not None:
                        claimed[node] = trigger.precedence
                    if trigger.rule in chosen:
                        reports.append((trigger.rule, report))
            except Exception as error:
                message = f"rule {trigger.rule.name} failed here, which is a bug: {type(error).__name__}: {error}"
                problems.append(Problem(code.path, getattr(node, "lineno", None), message, fatal=True))
    return reports


def _matches(code: Code, triggers: Iterable[Trigger], nodes: Iterable[ast.AST]) -> list[_Match]:
    """Each node that some triggers ask for, by its type or by the name that it calls, with those triggers."""
    mentioned = code.source.mentions
    table = _by_key(
        tuple(each for each in triggers if code.watched or not each.mentions or any(map(mentioned, each.mentions)))
    )
    found = []
    node: Any
    for node in nodes:
        if (kind := type(node)) in table:
            found.append((node, table[kind]))
        if kind is ast.Call:
            callee = node.func
            name = last_name(callee) or ""
            if type(callee) is ast.Name and (qualified := code.qualified(callee)):
                name = qualified.rpartition(".")[2]
            if name in table:
                found.append((node, table[name]))
    return found


@lru_cache(maxsize=64)
def _by_key(triggers: tuple[Trigger, ...]) -> dict[type | str, list[Trigger]]:
    table: dict[type | str, list[Trigger]] = {}
    for trigger in triggers:
        for key in trigger.keys:
            table.setdefault(key, []).append(trigger)
    return table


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
        is_aside = not code.watched and _is_aside(project, code, node)
        fix, *fallbacks = (each and _for_this_export(each, code) for each in (report.fix, *report.fallbacks))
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
                advice=report.advice or (_ASIDE if is_aside else None),
                hint=(report.hint or is_aside or (report.needs_run and not code.watched)) and not code.blamed(node),
                fix=fix,
                last_resort=report.last_resort,
                fallbacks=tuple(filter(None, fallbacks)),
                key=f"{key} #{occurrences[key]}",
            )
        )
    return findings


def _for_this_export(fix: Fix, code: Code) -> Fix:
    observations = code.session.observations
    return replace(fix, beyond_onnx_flag=True) if observations and not observations.sets_onnx_flag else fix


def _is_aside(project: Project, code: Code, node: ast.AST) -> bool:
    """Whether no export seems to run a node. Its function decides, or for a constructor its class."""
    reach = project.index.reach
    holders = [each for each in (node, *code.ancestors(node)) if isinstance(each, (*FUNCTIONS, ast.ClassDef))]
    symbols = [Symbol(code.path, code.qualified_name(each)) for each in holders]
    return next((each in reach.aside for each in symbols if each in reach.callers or each in reach.aside), False)


def _end_of_header(code: Code, node: ast.expr | ast.stmt) -> tuple[int, int]:
    """A compound statement is marked by its header alone."""
    last: ast.expr | ast.stmt = node
    if isinstance(node, (ast.If, ast.While, ast.For)):
        last = node.iter if isinstance(node, ast.For) else node.test
    elif isinstance(node, ast.stmt) and hasattr(node, "body"):
        return node.lineno, len(code.source.lines[node.lineno - 1].rstrip())
    line = last.end_lineno or last.lineno
    return line, code.source.column(line, last.end_col_offset or 0)
