"""Finds the first line whose result is nowhere among the values that the graph computes."""

from __future__ import annotations

import bisect
import contextlib
from typing import Any, Callable, List, NamedTuple

import numpy as np
import torch

from ..export.graph import Graph, own_stack
from ..export.program import ProgramRunner
from ..export.runtime import Runner
from ..model import scripted, trees
from ..model.call import ExportCall
from ..model.guard import Guard
from ..model.state import Snapshot
from ..probes import compare
from ..probes.draws import replayed
from ..probes.records import Record
from ..protocol.verdicts import Stack
from ..system.frames import current_stack
from ..watch.steps import Steps

_MOST_ELEMENTS = 2**28  # all of a graph's values are held at once
_Values = Callable[[Record], List[Any]]


class _Value(NamedTuple):
    step: int
    stack: Stack
    name: str
    size: int
    total: float


def _fingerprint(array: Any) -> float:
    """A sum that the order of the values does not change, and in which a NaN or another sign shows."""
    values = np.nan_to_num(array.astype(np.float64), nan=1e6, posinf=0, neginf=0)
    return float(np.where(values < 0, -1.5 * values, values).sum())


class _Recorder(Steps):
    def __init__(self, inputs: list[torch.Tensor]) -> None:
        super().__init__(inputs)
        self.values: list[_Value] = []
        self.outputs: list[int] = []
        """The steps that made them."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        step, result = len(self.steps), super().__torch_function__(function, types, args, kwargs)
        name = getattr(function, "__name__", "")
        for tensor in trees.tensors(args[0] if name == "__setitem__" else result)[:1]:
            if tensor.numel() and len(self.steps) > step:
                total = _fingerprint(compare.as_array(tensor))
                self.values.append(_Value(step, current_stack(), name, tensor.numel(), total))
        return result


def first_divergence(
    call: ExportCall, graph: Graph, failing: Record, passing: Record | None, hidden_at: Stack | None = None
) -> Stack:
    """`hidden_at` is where a wrong value ends, if it does not reach an output."""
    run = _eager_run(call, failing)
    if sum(value.size for value in run.values) > _MOST_ELEMENTS:
        return []
    graphs_values = _every_value(call, graph, passing or failing)
    missing = _missing(run.values, graphs_values, failing)
    if passing is not None:  # a result that the graph has for one input and lacks for the other tells most
        others = _missing(_eager_run(call, passing).values, graphs_values, passing)
        never_there = {(value.stack[0], value.name) for value in others if value.stack}
        for value in missing:
            if value.stack and (value.stack[0], value.name) not in never_there:
                return value.stack
    with_nodes = {stack[0] for stack in map(own_stack, graph.nodes) if stack}
    hiding = [value.step for value in run.values if hidden_at and value.stack == hidden_at]
    carried = _carried_to(hiding or run.outputs, run, {value.step for value in missing})
    # A result may also be missing because it was fused or folded away. Then those that are made of it are there.
    for value in sorted(missing, key=lambda value: not run.steps[value.step].from_input):
        writes = value.name == "__setitem__" or (value.name.endswith("_") and not value.name.endswith("__"))
        if value.step in carried and value.stack and (writes or value.stack[0] in with_nodes):
            return value.stack
    return []


def _carried_to(ends: list[int], run: _Recorder, missing: set[int]) -> set[int]:
    """The steps from which an unbroken chain of missing values leads to these."""
    found = set(ends)
    for step in range(len(run.steps) - 1, -1, -1):
        if step in found:
            found.update(missing.intersection(run.steps[step].parents))
    return found


def _every_value(call: ExportCall, graph: Graph, example: Record) -> _Values:
    if call.is_program:
        program = ProgramRunner(call, graph.path)
        return lambda record: program.every_value(record.inputs)
    everything = [name for node in graph.model.graph.node for name in node.output]
    runner = Runner(call, graph.with_outputs(everything), example, call.runtime._replace(optimization="none"))
    return lambda record: runner.run(record.inputs, record.draws)


def _eager_run(call: ExportCall, record: Record) -> _Recorder:
    """Records an eager call on the path that the exporter takes, unless that path itself does not give the model's
    outputs.
    """
    snapshot = Snapshot(call.model)
    for exporting in (True, False):
        recorder = _Recorder(record.inputs)
        with contextlib.suppress(Exception), scripted.transparent(), Guard().installed() as guard:
            guard.on = exporting
            with replayed(record.draws), recorder:
                outputs = call.run(record.inputs)[0]
            recorder.outputs = [step for one in trees.tensors(outputs) for step in recorder.makers_of(one)]
            is_faithful = compare.difference(outputs, record.outputs).error <= compare.default_tolerance(outputs)
            if is_faithful or not guard.consulted:
                break
        snapshot.restore()
    snapshot.restore()
    return recorder


def _missing(values: list[_Value], graphs_values: _Values, record: Record) -> list[_Value]:
    totals: dict[int, list[float]] = {}
    for array in [*graphs_values(record), *map(compare.as_array, record.inputs)]:
        totals.setdefault(array.size, []).append(_fingerprint(array))
    for found in totals.values():
        found.sort()

    def is_there(value: _Value) -> bool:
        found = totals.get(value.size, [])
        at = bisect.bisect_left(found, value.total * (1 - 2e-5))
        return at < len(found) and found[at] <= value.total * (1 + 2e-5)

    return [value for value in values if not is_there(value)]
