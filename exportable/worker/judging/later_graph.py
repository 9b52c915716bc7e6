"""Compares a graph that the script made from an export, such as a quantised one, with the model."""

from __future__ import annotations

import contextlib
import os
import pickle
from typing import Any, Callable, NamedTuple

import numpy as np
import onnx

from ..export.graph import Graph, is_program
from ..export.runtime import Runner, as_input, gist
from ..export.sessions import open_session
from ..export.shared_noise import SharedNoise, draws_noise
from ..probes import compare, noise
from ..probes.records import Record
from ..probes.reference import Reference
from ..protocol.verdicts import Examined
from ..system.isolation import Crashed, isolated

_HALVES = (10, 16)  # float16 and bfloat16, as ONNX numbers its types
_QUANTISING = ("Quantize", "QLinear", "Integer", "NBits")
_QUANTISED = "quantised"
QUANTISED_TOLERANCE = 0.1
_MOST_COLUMNS, _SHORTEST_COLUMN, _LEAST_SCORE = 128, 8, 1e-5


class Likeness(NamedTuple):
    kind: str
    """right, wrong, or unlike where its inputs and outputs are not the export's."""
    detail: str = ""


def compare_with_model(path: str, entry: Examined, reference_folder: str) -> Likeness:
    if is_program(entry.graph):
        return Likeness("unlike")
    try:
        return isolated(lambda: _Comparison(entry, reference_folder).of(path))
    except Crashed as crash:
        return Likeness("wrong", f"crashes {entry.export.runtime} ({crash})")


class _Comparison:
    """Runs the probes that the exporter's graph got right. The model itself may have been in another process."""

    def __init__(self, entry: Examined, reference_folder: str) -> None:
        reference = Reference.load(reference_folder)
        assert reference is not None
        with open(os.path.join(os.path.dirname(entry.graph), "feed"), "rb") as file:
            feed = pickle.load(file)
        self._export, self._reference, self._runtime = entry.export, reference, feed.runtime
        self._exported = Runner(feed, os.path.join(os.path.dirname(entry.graph), "model.onnx"), reference.record(0))

    def of(self, path: str) -> Likeness:
        try:
            # Only ONNX Runtime reads its own format.
            is_ort = path.lower().endswith(".ort")
            session = open_session(path, self._runtime._replace(target="onnxruntime") if is_ort else self._runtime)
        except Exception as error:
            return Likeness("wrong", f"does not load: {gist(str(error))}")
        ours = self._exported.session
        inputs = _paired(session.get_inputs(), ours.get_inputs())
        outputs = _paired(ours.get_outputs(), session.get_outputs())
        if inputs is None or outputs is None:
            return Likeness("unlike", session.get_modelmeta().producer_name)
        tolerance, why = _tolerance(path, self._export.tolerance)
        run = self._running(path, session, inputs, outputs)
        for number, plan in enumerate(self._reference.plans):
            probe = self._export.probes[number] if number < len(self._export.probes) else None
            if probe and probe.outcome == "right" and not plan.perturbed and probe.sizes == plan.sizes:
                record = self._reference.record(number)
                try:
                    got = run(record)
                except Exception as error:
                    return Likeness("wrong", f"fails at {probe.label}: {gist(str(error))}")
                if text := self._difference(got, record, tolerance, why):
                    return Likeness("wrong", f"is wrong at {probe.label}: {text}")
        return Likeness("right", f", within {tolerance:g} since it is {why}" if why else "")

    def _running(self, path: str, session: Any, inputs: list[str], outputs: list[str]) -> Callable[[Record], list[Any]]:
        """What runs the later graph on a probe, with the noise that the model drew."""
        names = [one.name for one in session.get_outputs()]
        example, shared = self._reference.record(0), None

        def given(record: Record) -> dict[str, Any]:
            feed = self._exported.named_inputs(record.inputs)
            return {one.name: as_input(feed[name], one, True) for one, name in zip(session.get_inputs(), inputs)}

        def chosen(results: list[Any]) -> list[Any]:
            return Runner.flattened([results[names.index(name)] for name in outputs])

        def is_right(results: list[Any]) -> bool:
            return compare.difference(chosen(results), example.outputs).error < QUANTISED_TOLERANCE

        def open_copy(model: onnx.ModelProto) -> Any:
            onnx.load_external_data_for_model(model, os.path.dirname(path))  # nothing is written beside the user's file
            return open_session(model.SerializeToString(), self._runtime)

        if example.draws and not path.lower().endswith(".ort") and draws_noise(graph := Graph(path)):
            with contextlib.suppress(Exception):  # it then draws its own, and differs
                noise_feed = SharedNoise(graph, open_copy)
                shared = noise_feed if noise_feed.pair(given(example), example.draws, is_right) else None

        def run(record: Record) -> list[Any]:
            if shared is not None and shared.serves(record.draws):
                return chosen(shared.run(given(record), record.draws))
            return Runner.flattened(session.run(outputs, given(record)))

        return run

    def _difference(self, got: list[Any], record: Record, tolerance: float, coarseness: str) -> str:
        want = [compare.as_array(value) for value in record.outputs]
        if len(got) == len(want):  # a conversion may change the width of a type
            alike = [ours.dtype.kind == theirs.dtype.kind for ours, theirs in zip(got, want)]
            got = [ours.astype(theirs.dtype) if same else ours for ours, theirs, same in zip(got, want, alike)]
        found = compare.difference(got, want)
        if coarseness and np.isfinite(found.error) and (text := lost_column(got, want)):
            return text
        if found.error <= tolerance:
            return ""
        is_quantised = coarseness == _QUANTISED and np.isfinite(found.error)
        if is_quantised and all(_is_close_overall(ours, theirs, tolerance) for ours, theirs in zip(got, want)):
            return ""
        # The runtime breaks ties in its own way, which has been judged.
        exported = self._exported.run(record.inputs, record.draws)
        size = tolerance / 30 if coarseness else 0.0
        runs = (
            self._exported.run(noise.disturbed(record.inputs, turn, size), record.draws)
            for turn in range(noise.MOST_RUNS)
        )
        return "" if noise.explain(got, exported, runs, tolerance) else found.text


def lost_column(got: list[Any], want: list[Any]) -> str:
    """One step size for a whole output can turn a column of scores beside pixels into zeros, within any tolerance."""
    for index, (ours, theirs) in enumerate(zip(got, want)):
        for axis, length in enumerate(theirs.shape if theirs.dtype.kind == "f" else ()):
            if not 1 < length <= _MOST_COLUMNS or theirs.size < length * _SHORTEST_COLUMN:
                continue
            mine, true = (np.moveaxis(one, axis, 0).reshape(length, -1).astype(np.float64) for one in (ours, theirs))
            has_content = (np.median(np.abs(true), 1) > 0) & (np.abs(true).max(1) > _LEAST_SCORE) & (true.std(1) > 0)
            is_flat = mine.std(1) == 0
            is_far = np.linalg.norm(mine - true, axis=1) > np.linalg.norm(true, axis=1) / 2
            for column in np.flatnonzero(has_content & is_flat & is_far)[:1]:
                return (
                    f"output {index} has {mine[column, 0]:.3g} all through index {column} of its axis {axis}, "
                    f"where the model gives up to {np.abs(true[column]).max():.3g}"
                )
    return ""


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
    """The tolerance for a graph that the script made, and words for why it is wider than usual, if it is."""
    if path.lower().endswith(".ort"):
        return usual, ""
    graph = Graph(path)
    if any(word in node.op_type for node in graph.nodes for word in _QUANTISING) and usual < QUANTISED_TOLERANCE:
        return QUANTISED_TOLERANCE, _QUANTISED
    if graph.element_types() & set(_HALVES) and usual < compare.HALF_PRECISION_TOLERANCE:
        return compare.HALF_PRECISION_TOLERANCE, "in half precision"
    return usual, ""
