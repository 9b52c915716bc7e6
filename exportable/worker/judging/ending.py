"""Judges the graph files that the script ends with, where they are not as an exporter wrote them."""

from __future__ import annotations

import dataclasses
import os
from typing import Any, Iterator

from ..export.graph import Graph
from ..export.keep import keep_graph, lend_weights
from ..export.program import save_program
from ..export.runtime import DoesNotLoad, run_probes
from ..host.events import Event
from ..host.steps import Steps, checksum, graph_stamp
from ..model.call import ExportCall
from ..probes.reference import Reference
from ..protocol.jobs import Progress
from ..protocol.verdicts import Examined, Fault, Place, Stack
from ..system.frames import distinct
from ..system.paths import stamp
from .later_graph import Likeness, compare_with_model

_ADVICE = "Drop that step, or change its options. If it is meant to cost precision, raise --tolerance."


def with_fault(entry: Examined, fault: Fault) -> Examined:
    return entry._replace(export=dataclasses.replace(entry.export, faults=(*entry.export.faults, fault)))


def judge_saved_program(
    program: Any, call: ExportCall | None, entry: Examined, recording: str, stack: Stack
) -> Examined:
    """Judges a program that the script has changed since its export.

    `call` is None where it comes from no known one.
    """
    places, reference = distinct([Place.at(stack, "this saves it")]), Reference.load(recording)
    if call is None or reference is None:
        warning = Fault(
            "untested-file", "a saved program was not judged: it comes from no export that was seen", places
        )
        return entry._replace(export=dataclasses.replace(entry.export, warnings=(*entry.export.warnings, warning)))
    path = os.path.join(os.path.dirname(entry.graph), "last.pt2")
    save_program(program, path)
    try:
        outcomes = run_probes(call, path, reference, reference.accepted(), entry.export.tolerance)
        details = [outcome.detail for outcome in outcomes.values() if outcome.kind in ("wrong", "error")]
    except DoesNotLoad as error:
        details = [f"it does not load: {error}"]
    if not details:
        return entry._replace(graph=path)
    message = f"the exported program is right, but the one that the script saves is not: {details[0]}"
    return with_fault(entry, Fault("spoiled-later", message, places, _ADVICE))


def judge_files(exports: list[Examined], recordings: dict[int, str], steps: Steps, progress: Progress) -> None:
    """Adds what it finds to the exports, which are all confirmed so far. `recordings` has their references."""
    history = steps.events.read("started", "exported", "opened", "changed", "made")
    history = [event for event in history if event.kind != "started" or event.export in recordings]
    numbers, reference_folders = list(recordings), list(recordings.values())
    for at in _later_files(history, steps):
        file = history[at]
        name = os.path.basename(file.path)
        progress(f"running {name} as the script left it")
        started = [event for event in history[:at] if event.kind == "started"][::-1]
        own = [event for event in started if event.path == file.path][:1]
        outcomes: dict[int, Likeness] = {}
        for index in [numbers.index(event.export) for event in own or started] or range(len(exports)):
            outcomes[index] = compare_with_model(
                _with_weights(file.path, exports[index]), exports[index], reference_folders[index]
            )
            if outcomes[index].kind == "right":
                break
        index = min(outcomes, key=lambda index: ("right", "wrong", "unlike").index(outcomes[index].kind))
        entry, (kind, detail) = exports[index], outcomes[index]
        export, writes = entry.export, Place.at(file.stack, "this writes it")
        if kind == "right":
            note = f"{name}, as the script leaves it, is right too{detail}."
            export = dataclasses.replace(export, notes=(*export.notes, note))
            if own or not any(stamp(event.path) for event in started if event.export == numbers[index]):
                entry = entry._replace(graph=os.path.join(os.path.dirname(entry.graph), "last.onnx"))
                keep_graph(file.path, entry.graph)
        elif kind == "wrong":
            step = _spoiling_step(history[: at + 1], entry, reference_folders[index])
            cause = "this step spoils it" if step.kind == "made" else "the graph that this writes is spoiled"
            message = f"the exporter's graph is right, but {name}, which the script makes from it, {detail}"
            fault = Fault("spoiled-later", message, distinct([Place.at(step.stack, cause), writes]), _ADVICE)
            export = dataclasses.replace(export, faults=(*export.faults, fault))
        else:
            message = f"{name} was not judged: its inputs and outputs are not those of an export that was seen"
            is_announced = any(event.kind == "opened" and event.path == file.path for event in history)
            if own or (not is_announced and detail == "pytorch"):
                advice = "Write a graph with other inputs or outputs to a file of its own, and export in plain Python."
                fault = Fault("untested", message, distinct([writes]), advice)
                export = dataclasses.replace(export, faults=(*export.faults, fault))
            else:
                warning = Fault("untested-file", message, distinct([writes]))
                export = dataclasses.replace(export, warnings=(*export.warnings, warning))
        exports[index] = entry._replace(export=export)


def _later_files(history: list[Event], steps: Steps) -> Iterator[int]:
    """The last change of each, as its place in the history."""
    exported = [(event.path, event.stamp) for event in history if event.kind == "exported"]
    first = min(at for at, event in enumerate(history) if event.kind == "started")
    opened = {event.path for event in history if event.kind == "opened"}
    destinations = set(steps.destinations())
    unwritten = destinations - {path for path, _ in exported}  # the call raised, and that is the fault
    backups = {event.path: event.stamp for event in steps.events.read("backup") if event.path not in destinations}
    for path, at in {event.path: at for at, event in enumerate(history) if event.kind == "changed"}.items():
        if not os.path.isfile(path) or path in unwritten or (path, graph_stamp(path)) in exported:
            continue
        is_from_before = at < first and path in opened
        if not is_from_before and not (path in backups and backups[path] == checksum(path)):
            yield at


def _with_weights(path: str, entry: Examined) -> str:
    """The graph's path, or that of a copy with the export's weights if it was saved without them."""
    folder = os.path.dirname(entry.graph)
    copy = os.path.join(folder, "lent.onnx")
    try:
        has_none = not Graph(path).model.graph.initializer
    except Exception:  # it is no ONNX graph, which the comparison will show
        return path
    return copy if has_none and lend_weights(path, os.path.join(folder, "model.onnx"), copy) else path


def _spoiling_step(history: list[Event], entry: Examined, reference_folder: str) -> Event:
    """The earliest of the steps at the end that all gave a wrong graph."""
    step = history[-1]
    for event in reversed(history[:-1]):
        if event.kind == "exported":
            break
        if os.path.exists(event.copy):
            kind = compare_with_model(event.copy, entry, reference_folder).kind
            if kind == "right":
                break
            step = event if kind == "wrong" else step
    return step
