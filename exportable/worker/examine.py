"""Judges one export call: probes, export, ONNX Runtime, and the lines behind each fault."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from typing import Any, Callable, Iterable

from . import blame, size_guards, targets
from .builders import layer_places
from .call import ExportCall
from .coverage import stray_axes, untested_axes, untested_branches, untested_outputs
from .divergence import first_divergence
from .exporting import Attempt, attempt_export
from .faults import WARNINGS, Fault, Place, distinct
from .frames import Line, Stack
from .graph import Graph
from .isolation import Crashed, isolated
from .pooling import check_pooling
from .reference import Reference, adopt_weights, behaviour_change, record_reference
from .runtime import DoesNotLoad, Outcome, gist, run_probes
from .search import Plan
from .state import Snapshot
from .watch import Watched, Watcher

_MOST_PLACES = 6
_MOST_WATCHED_FAILURES = 4
_NOTABLE_ERROR, _NOTABLE_FACTOR = 1e-5, 100


class Examination:
    def __init__(self, call: ExportCall, job: dict[str, Any], folder: str, progress: Callable[[str], None]) -> None:
        self.call, self._job, self._folder, self._progress = call, job, folder, progress
        self.path = os.path.join(folder, "model.onnx")
        self._faults: list[Fault] = []
        self._warnings: list[Fault] = []
        self._notes = list(call.notes)
        self._outcomes: dict[int, Outcome] = {}
        self._watched: Watched | None = None
        self._suspects: list[Stack] = []
        self._frozen: set[Line] = set()
        self._guarded: set[Line] = set()
        self._doubted: set[Line] = set()
        self._graph: Graph | None = None
        self._error = ""
        os.makedirs(folder)

    def run(self, reference_folder: str) -> dict[str, Any]:
        """Raises `CannotRun`."""
        reference = Reference.load(reference_folder)
        recorded = reference is None
        if reference is None:
            self._progress("probing the model")
            reference, self._watched = record_reference(self.call, reference_folder)
        self._reference = reference
        self._tolerance = self._job["tolerance"] or reference.tolerance
        change = "" if recorded else self._behaviour_change()
        exported = self._job["export"] and not change
        if exported:
            self._judge(self.path, perturbed=False)
            if reference.accepted(perturbed=True) and not self._faults:
                self._judge(os.path.join(self._folder, "perturbed.onnx"), perturbed=True)
            self._check_coverage()
        return {**self._report(), "change": change, "recorded": recorded, "exported": exported}

    def _behaviour_change(self) -> str:
        self._progress("comparing with the original's eager outputs")
        call, reference = self.call, self._reference
        return adopt_weights(call, reference) or behaviour_change(
            call, reference, max(self._tolerance, reference.tolerance)
        )

    def _judge(self, path: str, perturbed: bool) -> None:
        call, reference = self.call, self._reference
        self._progress("exporting with perturbed weights" if perturbed else "exporting")
        with reference.weights(call, perturbed):
            attempt = attempt_export(call, path, call.options)
            if attempt.error:
                self._export_failed(attempt)
                return
            graph = Graph(path)
            if not perturbed:
                self._graph = graph
                self._frozen = {stack[0] for _, stack in attempt.frozen}
                self._guarded = {guard.stack[0] for guard in attempt.guards if guard.stack}
                self._add_guard_probes(attempt)
            self._progress("running the graph in ONNX Runtime")
            pinned = self._pinned_axes(graph)
            numbers = [
                number
                for number in reference.accepted(perturbed)
                if not any(call.axes[name].optional and self._moves(number, name) for name in pinned)
            ]
            try:
                outcomes = run_probes(call, path, reference, numbers, self._tolerance)
            except DoesNotLoad as error:
                self._error = gist(str(error))
                places = _node_places(
                    self.call, graph, str(error), "ONNX Runtime cannot load the {} node that this line makes"
                )
                self._faults.append(
                    Fault("does-not-load", f"ONNX Runtime cannot load the graph: {self._error}", places)
                )
            else:
                self._distrust_departures(attempt, outcomes)
                self._outcomes.update(outcomes)
                self._explain_failures(graph, attempt, outcomes, pinned)
        if not perturbed:
            self._check_graph(graph)

    def _distrust_departures(self, attempt: Attempt, outcomes: dict[int, Outcome]) -> None:
        """Just past a threshold, a frozen branch can be wrong by less than the tolerance. It still stands out."""
        errors = {number: one.error or 0.0 for number, one in outcomes.items() if one.kind == "right"}
        excused = {number for number, one in outcomes.items() if one.kind == "unstable" and not self._reference.random}
        is_notable = not self._job["tolerance"] and max(errors.values(), default=0.0) > _NOTABLE_ERROR
        departing = blame.departures(self._watch([]), attempt) if is_notable or excused else set()
        for number in departing & excused:
            outcomes[number] = Outcome("wrong", "the output differs, and the model takes another branch there")
        usual = max((error for number, error in errors.items() if number not in departing), default=self._tolerance)
        for number in departing & errors.keys() if is_notable else ():
            if errors[number] > max(_NOTABLE_ERROR, _NOTABLE_FACTOR * usual):
                detail = f"the output is off by {errors[number]:.0e}, and on the example's branch by {usual:.0e}"
                outcomes[number] = Outcome("wrong", detail, errors[number])

    def _export_failed(self, attempt: Attempt) -> None:
        self._error = attempt.error
        places = attempt.places
        if not places:
            places = [Place(guard.stack, f"the exporter assumed {guard} here") for guard in self._broken(attempt)]
            places += [Place(stack, blame.warning_cause(message)) for message, stack in attempt.frozen]
        self._suspects += [stack for _, stack in attempt.frozen] + [guard.stack for guard in self._broken(attempt)]
        self._faults.append(
            Fault("export-fails", f"the export fails: {attempt.error}", distinct(places)[:_MOST_PLACES])
        )

    def _broken(self, attempt: Attempt) -> list[size_guards.SizeGuard]:
        """The guards that some input that the model accepts makes false, those that most do first."""
        probed = [self._reference.plans[number].sizes for number in self._reference.accepted()]
        counted = [(sum(not guard.holds(sizes) for sizes in probed), guard) for guard in attempt.guards]
        return [guard for count, guard in sorted(counted, key=lambda entry: -entry[0]) if count]

    def _add_guard_probes(self, attempt: Attempt) -> None:
        reference = self._reference
        probed = [reference.plans[number].sizes for number in reference.accepted()]
        wanted = size_guards.breaking_sizes(self.call, attempt.guards, probed, [p.sizes for p in reference.plans])

        def record() -> list[Plan]:
            snapshot = Snapshot(self.call.model)
            for sizes in wanted:
                reference.add(self.call, Plan(sizes, "redrawn"))
                snapshot.restore()
            return reference.plans

        if wanted:
            with contextlib.suppress(Crashed):
                reference.plans = isolated(record)

    def _moves(self, number: int, name: str) -> bool:
        return self._reference.plans[number].sizes[name] != self.call.axes[name].example

    def _pinned_axes(self, graph: Graph) -> list[str]:
        call = self.call
        shapes = [one.type.tensor_type.shape.dim for one in graph.model.graph.input][: len(call.example)]
        if not call.dynamo or len(shapes) < len(call.example):  # the tracer labels whatever it is asked to
            return []
        return [
            name
            for name, axis in call.axes.items()
            if any(
                use.dim < len(shapes[use.tensor]) and shapes[use.tensor][use.dim].HasField("dim_value")
                for use in axis.uses
            )
        ]

    def _explain_failures(
        self, graph: Graph, attempt: Attempt, outcomes: dict[int, Outcome], pinned: list[str]
    ) -> None:
        failing = [number for number, outcome in outcomes.items() if outcome.kind in ("wrong", "error")]
        for name in pinned:
            axis = self.call.axes[name]
            if axis.optional:
                self._notes.append(f"The exporter fixed the axis {name} at {axis.example}, as Dim.AUTO allows.")
            elif any(self._moves(number, name) for number in failing):
                self._faults.append(self._pinned_fault(name, attempt))
        failing = [number for number in failing if not any(self._moves(number, name) for name in pinned)]
        if not failing:
            return
        self._progress("looking for the cause")
        sizes = {
            number: self._reference.plans[number].sizes
            for number, outcome in outcomes.items()
            if outcome.kind == "right" or number in failing
        }
        watched = self._watch(failing)
        places = blame.frozen_places(watched, attempt, sizes, failing)
        if watched.only_the_guard_stops(failing):
            self._suspects += [place.stack for place in places]  # a fix there may give way, but the node tells more
            self._doubted.update(place.stack[0] for place in places)
            places = []
        wrong = [number for number in failing if outcomes[number].kind == "wrong"]
        if wrong and not places:
            passing = next((number for number in sizes if number not in failing), None)
            places.append(
                Place(self._divergence(graph, wrong[0], passing), "the graph's values part from the model's here")
            )
        for number in failing[:12]:
            places += _node_places(self.call, graph, outcomes[number].message, "the {} node that this line makes fails")
        if not distinct(places):
            places = [Place(stack, blame.warning_cause(message)) for message, stack in attempt.frozen]
        self._suspects += [place.stack for place in places]
        first = outcomes[failing[0]]
        kind, verb = ("wrong-output", "is wrong") if first.kind == "wrong" else ("runtime-error", "fails")
        where = _describe(self._reference.plans[failing[0]], self.call)
        message = f"the graph {verb} on {len(failing)} of {len(outcomes)} inputs; {where}, {first.detail}"
        fault = Fault(kind, message, distinct(places)[:_MOST_PLACES])
        if len(set(map(id, self.call.example))) < len(self.call.example):
            fault.advice = "The script passes one tensor as two inputs, which the exporter takes for one. Pass a copy."
        self._faults.append(fault)

    def _pinned_fault(self, name: str, attempt: Attempt) -> Fault:
        axis = self.call.axes[name]
        others = [{**self.call.example_sizes, name: axis.example + step} for step in (1, 64, axis.example * 7 + 3)]
        places = [
            Place(guard.stack, f"the exporter assumed {guard} here, which fixes the axis")
            for guard in attempt.guards
            if not any(map(guard.holds, others))
        ]
        return Fault(
            "pinned-axis", f"the axis {name} was to be dynamic, but is fixed at {axis.example}", distinct(places)[:3]
        )

    def _divergence(self, graph: Graph, failing: int, passing: int | None) -> Stack:
        def search() -> Stack:
            record = self._reference.record
            try:
                return first_divergence(self.call, graph, record(failing), None if passing is None else record(passing))
            except Exception:  # the fault stands, with its line unknown
                return []

        try:
            return isolated(search)
        except Crashed:
            return []

    def _watch(self, failing: list[int]) -> Watched:
        reference = self._reference
        numbers = [number for number in reference.accepted() if reference.plans[number].watched]
        numbers += [number for number in failing if number not in numbers][:_MOST_WATCHED_FAILURES]

        def watch() -> Watched:
            runs = {}
            with Watcher(self.call).installed() as watcher:
                for number in numbers:
                    for exporting in (True, False):
                        with contextlib.suppress(Exception):
                            runs[number] = watcher.run(reference.record(number).inputs, exporting, number < 4)[0]
                            break
                return watcher.report(runs)

        if self._watched is None or (failing and not self._watched.paths.keys() & set(failing)):
            self._watched = isolated(watch)
        return self._watched

    def _check_graph(self, graph: Graph) -> None:
        asked = self.call.options.get("opset_version")
        if asked is not None and graph.opset is not None and graph.opset != asked:
            advice = f"The exporter could not convert the graph. Ask for opset {graph.opset}, or pass dynamo=False."
            message = f"opset {asked} was asked for, but the graph has opset {graph.opset}"
            self._faults.append(Fault("wrong-opset", message, advice=advice))
        self._file(stray_axes(self.call, graph))
        found = list(targets.check(graph, self._job["target"], self.call))
        if self._job["target"] != "onnxruntime":
            right = [number for number, outcome in self._outcomes.items() if outcome.kind == "right"]
            found += check_pooling(self.call, graph, self._reference, right)
        self._suspects += [place.stack for fault in found for place in fault.places]
        self._file(found)

    def _file(self, faults: Iterable[Fault]) -> None:
        for fault in faults:
            (self._warnings if fault.kind in WARNINGS else self._faults).append(fault)

    def _check_coverage(self) -> None:
        reference = self._reference
        right = [number for number, outcome in self._outcomes.items() if outcome.kind == "right"]
        if reference.zero_weights and any(reference.plans[number].perturbed for number in self._outcomes):
            count, first = len(reference.zero_weights), reference.zero_weights[0]
            self._notes.append(f"Weights that are all zero ({count}, such as {first}) were also tried perturbed.")
        if reference.random:
            advice = "Call model.eval(), or pass the noise in as an input."
            message = "the model is random, so only the shapes and types of its outputs could be compared"
            self._faults.append(Fault("random-model", message, advice=advice))
        if self._faults:
            return
        unstable = sum(outcome.kind == "unstable" for outcome in self._outcomes.values())
        if unstable:
            self._notes.append(
                f"On {unstable} inputs rounding noise alone changes the model's output. They do not count."
            )
        if reference.unreached:
            statement_of = self._watch([]).statement_of
            frozen = {(line[0], statement_of.get(line, line[1])) for line in self._frozen | self._guarded}
            self._file(untested_branches(reference, frozen))
        self._file(untested_outputs(reference, right))
        self._file(untested_axes(self.call, reference, right, unstable))

    def _report(self) -> dict[str, Any]:
        call, graph = self.call, self._graph
        blamed = self._suspects + [place.stack for fault in self._faults for place in fault.places]
        return {
            "call": call.where,
            "model": call.name,
            "compiled": call.is_compiled,
            "exporter": "dynamo" if call.dynamo else "torchscript",
            "opset": graph.opset if graph else call.options.get("opset_version"),
            "asked_opset": call.options.get("opset_version") or (graph and graph.opset),
            "operators": graph.operators() if graph else {},
            "axes": list(call.axes),
            "limits": {name: axis.limit() for name, axis in call.axes.items() if axis.limited},
            "probes": [self._probe(number) for number in range(len(self._reference.plans))],
            "faults": [dataclasses.asdict(fault) for fault in self._faults],
            "warnings": [dataclasses.asdict(fault) for fault in self._warnings],
            "notes": self._notes,
            "tolerance": self._tolerance,
            "error": self._error,
            "blamed": sorted({line for stack in blamed for line in stack}),
            "frozen": sorted(self._frozen),
            "doubted": sorted(self._doubted),
            "files": self._watch([]).files if self._job["observe"] else {},
            "graph": self.path,
        }

    def _probe(self, number: int) -> dict[str, Any]:
        plan = self._reference.plans[number]
        outcome = self._outcomes.get(number) or Outcome("rejected" if plan.rejected else "skipped", plan.rejected)
        fields = {"outcome": outcome.kind, "detail": outcome.detail, "error": outcome.error}
        return {"sizes": plan.sizes, "values": plan.values, "perturbed": plan.perturbed, **fields}


def _node_places(call: ExportCall, graph: Graph, message: str, cause: str) -> list[Place]:
    node = graph.node_in(message) if message else None
    if node is None:
        return []
    return distinct(
        [Place(graph.stack(node), cause.format(node.op_type)), *layer_places(call.model, graph.origin(node))]
    )


def _describe(plan: Plan, call: ExportCall) -> str:
    moved = " ".join(f"{name}={size}" for name, size in plan.sizes.items() if size != call.axes[name].example)
    where = f"at {moved}" if moved else "on the example" if plan.values == "example" else f"with {plan.values} values"
    return where + " and perturbed weights" * plan.perturbed
