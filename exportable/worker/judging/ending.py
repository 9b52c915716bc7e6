"""Judges the graph files that the script ends with, where they are not as an exporter wrote them."""

from __future__ import annotations

import dataclasses
import filecmp
import os
import pickle
from typing import Any, Iterator, NamedTuple

import numpy as np

from ..export.graph import Graph, is_program
from ..export.keep import keep_graph
from ..export.runtime import Runner, as_input, gist
from ..export.sessions import open_session
from ..host.events import Event
from ..host.journal import stamp
from ..host.steps import Steps
from ..probes import compare, noise
from ..probes.reference import Record, Reference
from ..protocol import Examined, Fault, Place, Progress
from ..system.frames import distinct
from ..system.isolation import Crashed, isolated

_HALVES = (10, 16)  # float16 and bfloat16, as ONNX numbers its types
_QUANTISING = ("Quantize", "QLinear", "Integer", "NBits")
_QUANTISED = "quantised"
QUANTISED_TOLERANCE = 0.1


class _Outcome(NamedTuple):
    kind: str
    """right, wrong, or unlike where its inputs and outputs are not the export's."""
    detail: str = ""


def judge_files(exports: list[Examined], reference_folders: list[str], steps: Steps, progress: Progress) -> bool:
    """Adds what it finds to the exports, which are all confirmed so far. Returns whether there was such a file."""
    history = steps.events.read("started", "exported", "opened", "changed", "made")
    numbers = sorted(event.export for event in history if event.kind == "started")
    found = list(_later_files(history, steps))
    for at in found:
        file = history[at]
        name = os.path.basename(file.path)
        progress(f"running {name} as the script left it")
        started = [event for event in history[:at] if event.kind == "started"][::-1]
        own = [event for event in started if event.path == file.path][:1]
        outcomes: dict[int, _Outcome] = {}
        for index in [numbers.index(event.export) for event in own or started] or range(len(exports)):
            outcomes[index] = _compare(file.path, exports[index], reference_folders[index])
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
            advice = "Drop that step, or change its options. If it is meant to cost precision, raise --tolerance."
            fault = Fault("spoiled-later", message, distinct([Place.at(step.stack, cause), writes]), advice)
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
    return bool(found)


def _later_files(history: list[Event], steps: Steps) -> Iterator[int]:
    """The last change of each, as its place in the history."""
    exported = [(event.path, event.stamp) for event in history if event.kind == "exported"]
    first = min(at for at, event in enumerate(history) if event.kind == "started")
    opened = {event.path: at for at, event in enumerate(history) if event.kind == "opened"}
    originals = [entry.original for entry in steps.files.journal.entries().values() if os.path.isfile(entry.original)]
    destinations = steps.files.destinations()
    for path, at in {event.path: at for at, event in enumerate(history) if event.kind == "changed"}.items():
        if not os.path.isfile(path) or (path, stamp(path)) in exported or opened.get(path, first) < first:
            continue
        may_be_backup = path in opened and path not in destinations
        if not (may_be_backup and any(filecmp.cmp(path, original, shallow=False) for original in originals)):
            yield at


def _spoiling_step(history: list[Event], entry: Examined, reference_folder: str) -> Event:
    """The earliest of the steps at the end that all gave a wrong graph."""
    step = history[-1]
    for event in reversed(history[:-1]):
        if event.kind == "exported":
            break
        if os.path.exists(event.copy):
            kind = _compare(event.copy, entry, reference_folder).kind
            if kind == "right":
                break
            step = event if kind == "wrong" else step
    return step


def _compare(path: str, entry: Examined, reference_folder: str) -> _Outcome:
    if is_program(entry.graph):
        return _Outcome("unlike")
    try:
        return isolated(lambda: _Comparison(entry, reference_folder).of(path))
    except Crashed as crash:
        return _Outcome("wrong", f"crashes {entry.export.runtime} ({crash})")


class _Comparison:
    """Runs the probes that the exporter's graph got right. The model itself may have been in another process."""

    def __init__(self, entry: Examined, reference_folder: str) -> None:
        reference = Reference.load(reference_folder)
        assert reference is not None
        with open(os.path.join(os.path.dirname(entry.graph), "feed"), "rb") as file:
            feed = pickle.load(file)
        self._export, self._reference, self._runtime = entry.export, reference, feed.runtime
        self._exported = Runner(feed, os.path.join(os.path.dirname(entry.graph), "model.onnx"), reference.record(0))

    def of(self, path: str) -> _Outcome:
        try:
            # Only ONNX Runtime reads its own format.
            is_ort = path.lower().endswith(".ort")
            session = open_session(path, self._runtime._replace(target="onnxruntime") if is_ort else self._runtime)
        except Exception as error:
            return _Outcome("wrong", f"does not load: {gist(str(error))}")
        ours = self._exported.session
        inputs = _paired(session.get_inputs(), ours.get_inputs())
        outputs = _paired(ours.get_outputs(), session.get_outputs())
        if inputs is None or outputs is None:
            return _Outcome("unlike", session.get_modelmeta().producer_name)
        tolerance, why = _tolerance(path, self._export.tolerance)
        for number, plan in enumerate(self._reference.plans):
            probe = self._export.probes[number] if number < len(self._export.probes) else None
            if probe and probe.outcome == "right" and not plan.perturbed and probe.sizes == plan.sizes:
                record = self._reference.record(number)
                feed = self._exported.named_inputs(record.inputs)
                try:
                    given = {
                        one.name: as_input(feed[name], one, True) for one, name in zip(session.get_inputs(), inputs)
                    }
                    got = Runner.flattened(session.run(outputs, given))
                except Exception as error:
                    return _Outcome("wrong", f"fails at {probe.label}: {gist(str(error))}")
                if text := self._difference(got, record, tolerance, why):
                    return _Outcome("wrong", f"is wrong at {probe.label}: {text}")
        return _Outcome("right", f", within {tolerance:g} since it is {why}" * bool(why))

    def _difference(self, got: list[Any], record: Record, tolerance: float, coarseness: str) -> str:
        want = [compare.as_array(value) for value in record.outputs]
        if len(got) == len(want):  # a conversion may change the width of a type
            alike = [ours.dtype.kind == theirs.dtype.kind for ours, theirs in zip(got, want)]
            got = [ours.astype(theirs.dtype) if same else ours for ours, theirs, same in zip(got, want, alike)]
        found = compare.difference(got, want)
        if found.error <= tolerance:
            return ""
        is_quantised = coarseness == _QUANTISED and np.isfinite(found.error)
        if is_quantised and all(_is_close_overall(ours, theirs, tolerance) for ours, theirs in zip(got, want)):
            return ""
        # The runtime breaks ties in its own way, which has been judged.
        exported = self._exported.run(record.inputs)
        size = tolerance / 30 if coarseness else 0.0
        runs = (self._exported.run(noise.disturbed(record.inputs, turn, size)) for turn in range(noise.MOST_RUNS))
        return "" if noise.explain(got, exported, runs, tolerance) else found.text


def _is_close_overall(got: Any, want: Any, tolerance: float) -> bool:
    """Quantising has one step size for a whole tensor, so small values are off by as much as large ones."""
    if want.dtype.kind != "f":
        return bool(np.array_equal(got, want))
    return bool(np.linalg.norm(got - want) <= tolerance * np.linalg.norm(want))


def _paired(wanted: list[Any], offered: list[Any]) -> list[str] | None:
    """For each wanted input or output, the name of the offered one: the same, or else the one at its place."""
    names = [one.name for one in offered]
    if all(one.name in names for one in wanted):
        return [one.name for one in wanted]
    is_alike = len(wanted) == len(offered) and all(_rank_fits(one, other) for one, other in zip(wanted, offered))
    return names if is_alike else None


def _rank_fits(one: Any, other: Any) -> bool:
    return not one.shape or not other.shape or len(one.shape) == len(other.shape)


def _tolerance(path: str, usual: float) -> tuple[float, str]:
    """With what the graph is that makes it wider."""
    if path.lower().endswith(".ort"):
        return usual, ""
    graph = Graph(path)
    if any(word in node.op_type for node in graph.nodes for word in _QUANTISING) and usual < QUANTISED_TOLERANCE:
        return QUANTISED_TOLERANCE, _QUANTISED
    if graph.element_types() & set(_HALVES) and usual < compare.HALF_PRECISION_TOLERANCE:
        return compare.HALF_PRECISION_TOLERANCE, "in half precision"
    return usual, ""
