"""Gathers, for each fault that is left, what the next step needs: whoever takes over should not have to debug."""

from __future__ import annotations

import ast
import os
import shutil
import textwrap
from collections.abc import Sequence
from pathlib import Path

from exportable.config.settings import Settings
from exportable.project import Project
from exportable.syntax.source import Source, Unreadable
from exportable.verify.cures import cure_for
from exportable.verify.request import Request, command_line
from exportable.verify.results import Fault, Handover, Place, Withdrawn
from exportable.verify.storage import lasting_folder, temporary_folder
from exportable.verify.trials import Trial
from exportable.worker.protocol.details import FAILING_INPUT

_SHOWN_BY_AN_INPUT = (
    "export-fails",
    "does-not-load",
    "runtime-error",
    "wrong-output",
    "pinned-axis",
    "changed-behaviour",
)
_MOST_LINES = 12


def handovers(trial: Trial, request: Request, withdrawn: Sequence[Withdrawn]) -> tuple[Handover, ...]:
    """One for each of the trial's faults. It saves the failing inputs."""
    found, project = [], trial.project
    for number, export in enumerate(trial.verification.exports):
        saved = _saved_input(trial, number) if any(f.kind in _SHOWN_BY_AN_INPUT for f in export.faults) else None
        for fault in export.faults:
            place = fault.places[0] if fault.places else None
            failing = saved if fault.kind in _SHOWN_BY_AN_INPUT else None
            handover = Handover(
                statement=_statement(place, project) if place else "",
                operands=tuple(trial.operands[number].get((place.path, place.line), ())) if place else (),
                hunk=trial.hunks.get((place.path, place.line), "") if place else "",
                failing_input=failing,
                replay=_replay(request, project.settings, failing) if failing else "",
                tried=_tried(fault, withdrawn, project),
                cure=cure_for(fault, export.exporter),
            )
            found.append(handover)
    return tuple(found)


def _saved_input(trial: Trial, number: int) -> Path | None:
    """Copies an export's failing input out of the worker's folder, over that of an earlier run."""
    source = Path(trial.graphs[number]).with_name(FAILING_INPUT)
    if not source.exists():
        return None
    try:
        settings = trial.project.settings
        folder = lasting_folder(settings, "failing") or temporary_folder(settings.root, "failing")
        destination = folder / f"export-{number + 1}.npz"
        shutil.copyfile(source, destination)
    except OSError:  # the verdict matters more than this file
        return None
    return destination


def _replay(request: Request, settings: Settings, failing: Path) -> str:
    """The run that was asked for, as a `verify` command to be given in the working folder."""
    here = Path(os.path.realpath(request.directory))
    words = ["exportable", "verify", *(["--isolated"] if settings.isolated else [])]
    for flag, values in (
        ("script", [request.script]),
        ("model", [request.model]),
        ("input", request.inputs),
        ("exporter", [request.exporter]),
        ("opset", [request.opset]),
        ("axis", request.axes),
        ("python", [request.python]),
        ("provider", [request.provider]),
        ("optimization", [request.optimization]),
        ("tolerance", [request.tolerance]),
        ("target", [] if settings.target == Settings.target else [settings.target]),
        ("asserts", [] if settings.asserts == Settings.asserts else [settings.asserts]),
        ("against", [request.against]),
        ("samples", [failing.relative_to(here) if failing.is_relative_to(here) else failing]),
    ):
        for value in map(str, filter(None, values)):
            words += [f"--{flag}={value}"] if value.startswith("-") else [f"--{flag}", value]
    if here == Path(os.path.realpath(os.curdir)):
        return command_line(words)
    return f"{command_line(['cd', str(here)])} && {command_line(words)}"


def _statement(place: Place, project: Project) -> str:
    """The innermost statement that holds the place. Of an `if`, a loop or a definition, only the head."""
    try:
        source = (
            project.source(place.path) if project.holds(place.path) else Source(place.path, place.path.read_bytes())
        )
        statements = [node for node in ast.walk(source.tree) if isinstance(node, ast.stmt)]
    except (OSError, Unreadable):
        return place.code
    around = [node for node in statements if node.lineno <= place.line <= (node.end_lineno or 0)]
    if not around:
        return place.code
    statement = max(around, key=lambda node: (node.lineno, node.col_offset))
    last = statement.end_lineno or statement.lineno
    if body := getattr(statement, "body", None):
        last = max(body[0].lineno - 1, statement.lineno)
    if place.line > last:  # such as an `else:`
        return place.code
    lines = source.lines[statement.lineno - 1 : last][:_MOST_LINES]
    return textwrap.dedent("\n".join(line.rstrip() for line in lines)).strip()


def _tried(fault: Fault, withdrawn: Sequence[Withdrawn], project: Project) -> tuple[str, ...]:
    stacks = ([(place.path, place.line), *place.callers] for place in fault.places)
    lines = {(path, project.original_line(path, line)) for stack in stacks for path, line in stack}
    tried = []
    for finding, reason in ((one.finding, one.reason) for one in withdrawn):
        if finding.fix and any(
            path == finding.path and finding.line <= line <= finding.end_line for path, line in lines
        ):
            tried.append(f"{finding.fix.title} (rule {finding.rule}): {reason}")
    return tuple(tried)
