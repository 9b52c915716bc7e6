"""Establishes by experiment why a graph is wrong on a probe.

The model is turned into its graph step by step. Each statement whose result is not the example's is held to the
example's, in the order in which they run. One that then changes the outputs is a cause. Where there is none, the cause
is the first value that differs.
"""

from __future__ import annotations

import dataclasses
from typing import Iterable

from ..export.graph import Graph
from ..probes import compare
from ..probes.draws import replayed
from ..probes.records import Record
from ..protocol.verdicts import GUESS, Line, Place, Stack, spelled_values
from ..system import overlay
from ..system.isolation import Crashed, isolated
from ..watch.watcher import Watcher
from .divergence import first_divergence
from .evidence import Evidence
from .holding import Holding

_MOST_RUNS_FOR_ONE, _MOST_WORK = 12, 20.0
_LEAST_EFFECT = 1e-6
_CAUSES = {
    "test": "this test goes the other way {}, and the graph holds only the example's branch",
    "loop": "this loop runs a different number of times {}, and the graph repeats it as often as the example did",
    "choice": "Python's min or max picks the other number {}, and the graph holds the example's pick",
    "number": "Python computes a different number here {}, and the graph holds the example's",
    "tensor": "this tensor has other values {}, and the graph holds the example's as a constant",
}


@dataclasses.dataclass
class Causes:
    shown: dict[int, list[Place]] = dataclasses.field(default_factory=dict)
    """By probe."""
    cleared: set[Line] = dataclasses.field(default_factory=set)
    """The statements that were held to no effect, or that only pass on what an earlier one froze."""


def find_causes(evidence: Evidence, errors: dict[int, float | None]) -> Causes:
    """`errors` has the probes to explain, each with how far the graph is off there, if that is a number."""
    if evidence.call.is_compiled:
        return Causes()
    evidence.watch([])
    try:
        return isolated(lambda: _Experiment(evidence).run(errors))
    except Crashed:
        return Causes()


class _Experiment:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence, self._reference = evidence, evidence.reference
        self._watcher = Watcher(evidence.call)
        self._found = Causes()

    def run(self, errors: dict[int, float | None]) -> Causes:
        evidence, example = self._evidence, self._reference.record(0)
        guarded = evidence.guarded_statements(self._reference.plans[number].sizes for number in errors)
        with self._watcher.installed():
            holding = Holding(self._watcher, evidence.watch([]), guarded)
            try:
                holding.learn(example.inputs, replayed(example.draws))
            except Exception:  # its code for export runs only under a tracer
                return self._found
            for number, error in errors.items():
                if self._found.shown and self._watcher.work > _MOST_WORK:
                    break
                self._found.shown[number] = self._explain(holding, number, error)
        guilty = {evidence.watch([]).statement(one.stack[0]) for places in self._found.shown.values() for one in places}
        self._found.cleared -= guilty
        return self._found

    def _explain(self, holding: Holding, number: int, error: float | None) -> list[Place]:
        """First come the statements that account for a good part of the graph's error."""
        record, where = self._reference.record(number), describe_probe(self._evidence, number)
        least = max(_LEAST_EFFECT, min(self._evidence.tolerance, (error or 1.0) / 4))
        held: set[Line] = set()
        effects: list[tuple[float, Place]] = []
        run = first = holding.run(record.inputs, held, replayed(record.draws))
        while run.error is None and len(held) < _MOST_RUNS_FOR_ONE:
            statement = next((line for line in run.departures if line not in held), None)
            if statement is None:
                self._found.cleared.update(first.departures)
                break
            departure = run.departures[statement]
            held.add(statement)
            before, run = run, holding.run(record.inputs, held, replayed(record.draws))
            effect = float("inf") if run.error else compare.difference(run.outputs, before.outputs).error
            self._found.cleared.add(statement)
            if effect >= least:
                place = Place.at(departure.stack, _CAUSES[departure.role].format(where))
                effects.append((effect, self._with_nearest_turn(place, where)))
        return [place for _, place in sorted(effects, key=lambda one: one[0] < (error or 1.0) / 4) if place.stack]

    def _with_nearest_turn(self, place: Place, where: str) -> Place:
        for plan in self._reference.plans if place.stack else ():
            aim = plan.aim
            if aim and (aim.stack[0][0], aim.text) == (place.stack[0][0], overlay.text_at(place.stack[0])):
                nearest = (
                    "" if where == f"at {aim.turn}" else f". The nearest size that changes the result is {aim.turn}"
                )
                return dataclasses.replace(place, cause=place.cause + nearest)
        return place


def first_differing_value(
    evidence: Evidence, graph: Graph, failing: int, passing: int | None, hidden_at: Stack | None = None
) -> list[Place]:
    """The line of the first value on which the graph and the model differ. Empty where that is not found."""

    def search() -> Stack:
        record = evidence.reference.record
        other: Record | None = None if passing is None else record(passing)
        try:
            return first_divergence(evidence.call, graph, record(failing), other, hidden_at)
        except Exception:  # the fault stands, with its line unknown
            return []

    try:
        stack = isolated(search)
    except Crashed:
        return []
    return [Place.at(stack, "this is the first value on which the graph and the model differ")] if stack else []


def as_guesses(places: Iterable[Place]) -> list[Place]:
    return [dataclasses.replace(place, cause=GUESS + place.cause) for place in places]


def describe_probe(evidence: Evidence, number: int) -> str:
    """Words for a probe's input, such as `at height=33` or `with negated values`."""
    plan, axes = evidence.reference.plans[number], evidence.call.axes
    moved = " ".join(f"{name}={size}" for name, size in plan.sizes.items() if size != axes[name].example)
    parts = [f"at {moved}"] if moved else []
    if plan.values == "example":
        parts.append("on the example")
    elif not moved or plan.values not in ("redrawn", "stretched"):
        parts.append(f"with {spelled_values(plan.values)}")
    if plan.perturbed:
        parts.append("and perturbed weights")
    return " ".join(parts)
