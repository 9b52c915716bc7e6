"""Runs a graph on the probes, and compares with the original's outputs."""

from __future__ import annotations

import contextlib
import itertools
import re
import time
from dataclasses import dataclass
from typing import Any, Iterator, Sequence

import numpy as np
import torch

from ..model.call import ExportCall, Feed
from ..model.serving import Runtime
from ..probes import compare
from ..probes.draws import Draw, replayed
from ..probes.records import Record
from ..probes.reference import Reference
from ..system.frames import one_line
from ..system.isolation import Crashed, isolated_stream
from . import openvino_session
from .graph import Graph
from .program import ProgramRunner
from .rounding import Rounding
from .sessions import open_session
from .shared_noise import OtherNoise, SharedNoise, draws_noise, in_order

RANDOM = "the model is random"
"""The detail of a probe whose noise the graph could not be given."""
_MOST_BINDINGS = 24
_TYPES = {"float": "float32", "double": "float64", "bfloat16": "float32"}


@dataclass
class Outcome:
    kind: str
    """right, wrong, error or unstable."""
    detail: str = ""
    error: float | None = None
    message: str = ""
    """All that the runtime said."""
    seconds: float = 0.0
    """The processor time that the graph took, where it was right."""


class DoesNotLoad(Exception):
    pass


def open_runner(call: ExportCall, path: str, example: Record, runtime: Runtime | None = None) -> Runner | ProgramRunner:
    return ProgramRunner(call, path) if call.is_program else Runner(call, path, example, runtime)


class Runner:
    def __init__(
        self, call: ExportCall | Feed, graph: str | bytes, example: Record, runtime: Runtime | None = None
    ) -> None:
        """`runtime` takes the place of the one that was asked for."""
        self._feed = call if isinstance(call, Feed) else call.feed
        self.session = open_session(graph, runtime or self._feed.runtime)
        self._inputs = self.session.get_inputs()
        self._noise: SharedNoise | None = None
        self._binding = self._bind(example)
        self.has_own_noise = False
        """It draws noise for which the model's cannot stand in."""
        if example.draws and isinstance(graph, str):
            self._share_noise(Graph(graph), example, runtime or self._feed.runtime)

    def run(self, tensors: list[torch.Tensor], draws: Sequence[Draw] = ()) -> list[Any]:
        """Runs the graph with the model's `draws` in place of the graph's own. Raises `OtherNoise`."""
        return self.flattened(self.run_raw(tensors, draws))

    def run_raw(self, tensors: list[torch.Tensor], draws: Sequence[Draw] = ()) -> list[Any]:
        if self._noise is not None and self._noise.serves(draws):
            return self._noise.run(self.named_inputs(tensors), draws)
        return list(self.session.run(None, self.named_inputs(tensors)))

    def _share_noise(self, graph: Graph, example: Record, runtime: Runtime) -> None:
        def is_right(outputs: list[Any]) -> bool:
            outputs = self.flattened(outputs)[: len(example.outputs)]
            return compare.difference(outputs, example.outputs).error < compare.TOLERANCE

        if draws_noise(graph):
            with contextlib.suppress(Exception):  # the verdict then says that the noise could not be shared
                noise = SharedNoise(graph, lambda model: open_session(graph.save_beside(model, "fed.onnx"), runtime))
                self._noise = noise if noise.pair(self.named_inputs(example.inputs), example.draws, is_right) else None
            self.has_own_noise = self._noise is None

    def named_inputs(self, tensors: list[torch.Tensor]) -> dict[str, Any]:
        values = self._feed.values(tensors)
        return {
            one.name: as_input(values[at], one, convert=not torch.is_tensor(values[at]))
            for one, at in zip(self._inputs, self._binding)
        }

    @staticmethod
    def flattened(outputs: list[Any]) -> list[Any]:
        items = (item for output in outputs for item in (output if isinstance(output, list) else [output]))
        return [item for item in items if item is not None]

    def _bind(self, example: Record) -> tuple[int, ...]:
        """Which of the call's values each graph input is. The tracer drops unused inputs, so order is not enough."""
        values = self._feed.values(example.inputs)
        names = self._feed.names[: len(values)]
        choices = [
            [names.index(one.name)]
            if one.name in names
            else [at for at in range(len(names), len(values)) if _fits(values[at], one)]
            for one in self._inputs
        ]
        if not all(choices):
            unknown = self._inputs[choices.index([])].name
            raise DoesNotLoad(f"the graph has an input, {unknown}, that is none of the export call's arguments")
        bindings = list(itertools.islice(in_order(choices), _MOST_BINDINGS))
        if not bindings:
            bindings = [tuple(choice[0] for choice in choices)]
        for self._binding in bindings if len(bindings) > 1 else ():
            try:
                if compare.difference(self.run(example.inputs), example.outputs).error < compare.TOLERANCE:
                    return self._binding
            except Exception:
                continue
        return bindings[0]


def _dtype(graph_input: Any) -> str:
    name = re.sub(r".*\((\w+)\)+", r"\1", graph_input.type)
    return _TYPES.get(name, name)


def _fits(value: Any, graph_input: Any) -> bool:
    array = compare.as_array(value)
    if torch.is_tensor(value) and array.dtype.name != _dtype(graph_input):
        return False
    sizes = graph_input.shape
    if sizes == [1] and not torch.is_tensor(value):  # how older exporters take a dynamic int
        return True
    return len(sizes) == array.ndim and all(not isinstance(a, int) or a == b for a, b in zip(sizes, array.shape))


def as_input(value: Any, graph_input: Any, convert: bool) -> Any:
    """A value as the array that one of the graph's inputs takes. With `convert`, the value takes the input's type."""
    array = np.array(compare.as_array(value), dtype=_dtype(graph_input) if convert else None, order="C")
    return array.reshape(1) if convert and not array.ndim and graph_input.shape == [1] else array


def run_probes(
    call: ExportCall,
    path: str,
    reference: Reference,
    numbers: list[int],
    tolerance: float,
    runtime: Runtime | None = None,
) -> dict[int, Outcome]:
    """`runtime` takes the place of the one that was asked for. Raises `DoesNotLoad`."""
    runtime = runtime or call.runtime
    outcomes: dict[int, Outcome] = {}
    while len(outcomes) < len(numbers):
        left, loaded = numbers[len(outcomes) :], False
        try:
            for item in isolated_stream(lambda left=left: _outcomes(call, path, reference, left, tolerance, runtime)):  # type: ignore[misc]
                if isinstance(item, DoesNotLoad):
                    raise item
                if loaded:
                    outcomes[numbers[len(outcomes)]] = item
                loaded = True
        except Crashed as crash:
            if not loaded:
                raise DoesNotLoad(f"it crashed ({crash})") from None
            outcomes[numbers[len(outcomes)]] = Outcome("error", f"{runtime.name} crashed ({crash})")
    return outcomes


def _outcomes(
    call: ExportCall, path: str, reference: Reference, numbers: list[int], tolerance: float, runtime: Runtime
) -> Iterator[Any]:
    example = reference.record(reference.accepted(reference.plans[numbers[0]].perturbed)[0])
    try:
        runner = open_runner(call, path, example, runtime)
    except Exception as error:
        yield DoesNotLoad(str(error))
        return
    yield "loaded"
    rounding, confirmed_wrong = Rounding(call, path, lambda other: Runner(call, other, example, runtime), tolerance), 0
    for number in numbers:
        record = reference.record(number)
        try:
            if record.draws and number == numbers[0]:
                runner.run(record.inputs)  # the graph's own Random nodes must run too
            started = time.process_time()
            outputs = run_on(runner, record)
            seconds = time.process_time() - started
        except OtherNoise as error:
            yield Outcome("wrong", str(error), message=f"Name:'{error.node}'")
            continue
        except Exception as error:
            yield Outcome("error", gist(str(error)), message=str(error))
            continue
        size, text, _ = compare.difference(outputs, record.outputs)
        is_random = reference.random or (isinstance(runner, Runner) and runner.has_own_noise)
        if size <= tolerance:
            yield Outcome("right", error=size, seconds=seconds)
        elif is_random and (np.isfinite(size) or reference.randomness.sets_shapes):
            yield Outcome("unstable", RANDOM)
        elif confirmed_wrong < 2 and (explained := rounding.explain(outputs, record)):
            if explained.is_telling:
                yield Outcome("right", "but for rounding or the order of ties", explained.error)
            else:
                yield Outcome("unstable", "rounding noise moves the model's own output as much")
        else:
            confirmed_wrong += 1
            yield Outcome("wrong", text, size if np.isfinite(size) else None)


def run_on(runner: Runner | ProgramRunner, record: Record) -> list[Any]:
    """Runs a graph on a record's inputs, with the noise that the model drew.

    Raises `OtherNoise`, and the runtime's errors.
    """
    if isinstance(runner, Runner):
        return runner.run(record.inputs, record.draws)
    with replayed(record.draws):
        return runner.run(record.inputs)


def gist(message: str) -> str:
    """The runtime's message without its status codes, file names and C++ signatures."""
    if re.match(r"(?:Exception from|Check '.*' failed at) \S+:\d+:", message):
        return openvino_session.gist(message)
    message = re.sub(r"This is an invalid model\. In Node,.*\) , Error ", "", message, flags=re.DOTALL)
    message = re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : |Load model from \S+ failed:", "", message)
    message = re.sub(
        r"Non-zero status code returned while running (\w+) node. Name:'[^']*' Status Message:", r"\1:", message
    )
    message = re.sub(r"\S+\.(?:h|cc|cpp):\d+ .*? was false\.", "", message)
    message = re.sub(r"\S+\.(?:h|cc|cpp):\d+ (?:.*?\)(?: const)? )?", "", message)
    return one_line(message.replace("Please fix either the inputs/outputs or the model.", ""), 200)
