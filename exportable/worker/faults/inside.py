"""Compares values inside the model with the graph's, where an argmax, a threshold or a scale would hide an error."""

from __future__ import annotations

import contextlib
import itertools
from typing import Any, Iterator, NamedTuple

import numpy as np

from ..export.graph import Graph, nodes_in, own_stack, subgraphs
from ..export.rounding import Rounding
from ..export.runtime import Runner
from ..model import scripted
from ..model.guard import Guard
from ..model.serving import DEFAULT
from ..model.state import Snapshot
from ..probes import compare
from ..probes.draws import replayed
from ..probes.pool import moved_axes
from ..probes.records import Record
from ..protocol.verdicts import Fault, Line, Place, Stack
from ..system.frames import distinct
from ..system.isolation import Crashed, isolated
from . import blame, causes
from .evidence import Evidence
from .hiding import SAMPLES, Operands, Operation, Sampled

_LOOSER = 10
"""Than the outputs' tolerance: an error inside may well cancel or shrink on its way out."""
_LAST_PLACE = 5e-7
"""What a runtime's curves are right to, however small the value."""
_LEAST_SHARE = 0.02
_NOISY_RUNS = 6
_MOST_DEPARTING = 2
_MOST_SUSPECTS = 8
_OLDEST_OPSET = 10  # the first whose Slice has steps


class _Node(NamedTuple):
    operator: str
    statement: Line | None
    operands: list[Sampled]
    result: Sampled | None


class _Difference(NamedTuple):
    number: int
    stack: Stack
    operator: str
    text: str


def check_inside(evidence: Evidence) -> None:
    graph = evidence.graph
    if graph is None or evidence.call.is_program or (graph.opset or 0) < _OLDEST_OPSET:
        return
    numbers = _telling_probes(evidence)
    try:
        found = isolated(lambda: _Comparison(evidence, graph).first_difference(numbers))
    except Crashed:  # with other outputs than the user's, so it says nothing about their graph
        return
    if found is not None:
        hiding = Place.at(found.stack, f"an operand of this `{found.operator}` differs, and its result hides that")
        origin = causes.first_differing_value(evidence, graph, found.number, None, found.stack)
        guesses = causes.as_guesses(blame.departing_places(evidence.watch([found.number]), found.number))
        where = causes.describe_probe(evidence, found.number)
        message = f"the outputs agree, but a value inside the model does not; {where}, it {found.text}"
        advice = "Other inputs may show it in the outputs. Pass real ones with --samples."
        evidence.add(Fault("wrong-inside", message, distinct([*origin, hiding, *guesses[:3]]), advice))


def _telling_probes(evidence: Evidence) -> list[int]:
    """A cheap one with as many axes moved as there are, and some on which the model takes another branch."""
    reference, example = evidence.reference, evidence.call.example_sizes
    plans = reference.plans
    right = [n for n in evidence.probes("right") if not (evidence.outcomes[n].detail or plans[n].perturbed)]
    cheap = [number for number in right if not reference.is_costly(number)]

    def rank(number: int) -> tuple[bool, bool, int]:
        plan = plans[number]
        is_roomy = all(size >= example[name] for name, size in plan.sizes.items())
        return plan.values in ("redrawn", "stretched"), is_roomy, len(moved_axes(example, plan.sizes))

    by_branches = {}
    for number in cheap:
        if places := blame.departing_places(evidence.watch([]), number):
            by_branches[tuple(place.stack[0] for place in places)] = number
    return list(dict.fromkeys([max(cheap, key=rank), *list(by_branches.values())[:_MOST_DEPARTING]])) if cheap else []


class _Comparison:
    def __init__(self, evidence: Evidence, graph: Graph) -> None:
        self._evidence, self._call, self._graph = evidence, evidence.call, graph
        self._example = evidence.reference.record(0)
        self._limit = _LOOSER * evidence.tolerance
        self._statement = evidence.watch([]).statement
        self._snapshot = Snapshot(self._call.model)
        loops = [body for node in graph.model.graph.node if node.op_type == "Loop" for body in subgraphs(node)]
        self._in_loops = {node.op_type for body in loops for node in nodes_in(body)}
        self._opened: tuple[list[tuple[Any, Line | None]], Runner] | None = None

    def first_difference(self, numbers: list[int]) -> _Difference | None:
        for number in numbers:
            record = self._evidence.reference.record(number)
            operations = self._operations(record, record.inputs, contextlib.nullcontext()).operations
            if not any(operation.hidden for operation in operations):
                continue
            try:
                nodes = self._nodes(record, operations)
            except Exception:  # the graph runs only as the runtime optimises it, or only on another provider
                return None
            suspects = list(itertools.islice(self._suspects(operations, nodes), _MOST_SUSPECTS))
            for operation, text in self._beyond_rounding(record, operations, suspects):
                return _Difference(number, operation.stack, operation.operator, text)
        return None

    def _operations(self, record: Record, inputs: list[Any], rounding: Any) -> Operands:
        """Records the operations that can hide a difference, as far as the model gets on its path for export."""
        operands = Operands()
        with contextlib.suppress(Exception), scripted.transparent(), Guard().installed() as guard:
            guard.on = True
            with replayed(record.draws), rounding, operands:
                self._call.run(inputs)
        self._snapshot.restore()
        return operands

    def _nodes(self, record: Record, operations: list[Operation]) -> list[_Node]:
        """The graph's nodes that the hiding operations may have become, with samples of their values."""
        if self._opened is None:
            hiding = [operation for operation in operations if operation.hidden]
            wanted = {(kind, self._statement(one.stack[0])) for one in hiding for kind in one.family.nodes}
            kinds = {kind for kind, _ in wanted}
            alike = [node for node in self._graph.model.graph.node if node.op_type in kinds]
            lined = [(node, next(map(self._statement, own_stack(node)), None)) for node in alike]
            chosen = [(node, line) for node, line in lined if line is None or (node.op_type, line) in wanted]
            names = dict.fromkeys(name for node, _ in chosen for name in (*node.input, node.output[0]) if name)
            if not names:
                return []
            path = self._graph.with_samples(list(names), SAMPLES)
            self._opened = chosen, Runner(self._call, path, self._example, DEFAULT._replace(optimization="none"))
        chosen, runner = self._opened
        results = dict(
            zip((one.name for one in runner.session.get_outputs()), runner.run_raw(record.inputs, record.draws))
        )

        def sample(name: str) -> Sampled | None:
            values = results.get(f"{name}/sample")
            if values is None or values.dtype.kind != "f":
                return None
            return Sampled(int(results[f"{name}/size"][0]), values.astype(np.float64))

        return [
            _Node(node.op_type, line, list(filter(None, map(sample, node.input))), sample(node.output[0]))
            for node, line in chosen
        ]

    def _suspects(self, operations: list[Operation], nodes: list[_Node]) -> Iterator[tuple[Operation, int, Sampled]]:
        """An operand that no node has, where the same operation in the graph has one that the model has nowhere."""
        for operation in (operation for operation in operations if operation.hidden):
            family = [node for node in nodes if node.operator in operation.family.nodes]
            if self._may_be_in_a_loop(operation, operations, family):
                continue
            for at in operation.hidden:
                ours = operation.operands[at]
                own = [node for node in family if node.statement == self._statement(operation.stack[0])]
                if any(self._is_same(theirs, ours) for node in (*own, *family) for theirs in node.operands):
                    continue
                known = [one for other in operations if other.family is operation.family for one in other.operands]
                strays = [
                    theirs
                    for node in family
                    if self._is_counterpart(node, operation)
                    for theirs in node.operands
                    if theirs.size == ours.size and not any(self._is_same(theirs, one) for one in known)
                ]
                if strays:
                    yield operation, at, min(strays, key=lambda one: float(np.median(_errors(one, ours))))

    def _may_be_in_a_loop(self, operation: Operation, operations: list[Operation], family: list[_Node]) -> bool:
        """Whether its statement ran more often than it has nodes, and a Loop holds such nodes.

        Values in a Loop cannot be read. A node outside it, as for a first turn that runs before the loop, stands for
        only one of the statement's operations, and must not be held against the others.
        """
        if not self._in_loops.intersection(operation.family.nodes):
            return False
        statement = self._statement(operation.stack[0])
        alike = [one for one in operations if one.family is operation.family and one.stack[:1] == operation.stack[:1]]
        return len(alike) > sum(node.statement == statement for node in family)

    def _is_counterpart(self, node: _Node, operation: Operation) -> bool:
        """Whether a node was made from an operation.

        It must come from the same line. A float result must agree too, since one line can make many such nodes.
        """
        statement = self._statement(operation.stack[0])
        if operation.result is None:
            return node.statement == statement
        has_result = node.result is not None and self._is_same(node.result, operation.result)
        return has_result and node.statement in (None, statement)

    def _is_same(self, theirs: Sampled, ours: Sampled) -> bool:
        if theirs.size != ours.size:
            return False
        return float(np.mean(_errors(theirs, ours) > self._limit)) < _LEAST_SHARE

    def _beyond_rounding(
        self, record: Record, operations: list[Operation], suspects: list[tuple[Operation, int, Sampled]]
    ) -> Iterator[tuple[Operation, str]]:
        """The model runs again with the graph's own ties and curves, and then with other roundings."""
        if not suspects:
            return
        call, example = self._call, self._example
        plain = DEFAULT._replace(optimization="none")
        rounding = Rounding(call, self._graph.path, lambda path: Runner(call, path, example, plain), self._limit)
        reruns = itertools.islice(rounding.reruns(record), 1 + _NOISY_RUNS)
        runs = [self._operations(record, inputs, mode) for inputs, mode in reruns]
        for operation, at, theirs in suspects:
            again = [run.like(operation, operations) for run in runs]
            values = [one.operands[at] for one in again if one and len(one.operands) == len(operation.operands)]
            if len(values) < len(runs) or any(one.size != theirs.size for one in values):
                continue  # rounding alone takes the model down another path
            ours, *noisy = values
            excess = _errors(theirs, ours) - 3 * np.max([_errors(one, ours) for one in noisy], axis=0)
            if np.mean(excess > self._limit) >= _LEAST_SHARE:
                worst = int(excess.argmax())
                yield operation, f"has {theirs.values[worst]:.5g} where the model has {ours.values[worst]:.5g}"


def _errors(theirs: Sampled, ours: Sampled) -> Any:
    """An infinity or a NaN is mostly masked later, so it does not count."""
    with np.errstate(invalid="ignore"):
        distances = np.abs(theirs.values - ours.values)
    counts = np.isfinite(distances) & (distances > _LAST_PLACE)
    return np.where(counts, compare.errors(theirs.values, ours.values), 0.0) if counts.any() else np.zeros(counts.shape)
