"""Checks a graph that takes and returns the model's state against the original, which keeps it to itself."""

from __future__ import annotations

from typing import Any, Iterator

import torch

from ..export.runtime import gist, open_runner
from ..model import trees
from ..model.axes import Sizes
from ..probes import compare
from ..probes.reference import Reference
from ..probes.sequences import WRAPPED, Calls, load_memory
from ..protocol.verdicts import Fault
from ..system.isolation import Crashed, isolated
from ..system.wording import counted
from .evidence import Evidence


def check_fed_back(evidence: Evidence) -> None:
    folder = evidence.reference.folder
    if not folder.endswith(WRAPPED) or evidence.faults:
        return
    original, memory = Reference.load(folder[: -len(WRAPPED)]), load_memory(folder[: -len(WRAPPED)])
    assert original is not None and memory is not None
    try:
        failure = isolated(lambda: _first_failure(evidence, original, memory.sequences))
    except Crashed as crash:
        failure = f"{evidence.call.runtime.name} crashes ({crash})"
    if failure:
        evidence.add(Fault("carried-state", f"with its state fed back, the graph is not the original model: {failure}"))
    else:
        lengths = " and ".join(map(str, sorted({len(calls.inputs) for calls in memory.sequences})))
        count = len(memory.sequences)
        evidence.notes.append(
            f"With its state fed back, the graph gave the original model's outputs over "
            f"{counted(count, 'sequence')} of {lengths} calls, and on {len(original.accepted())} first calls."
        )


def _first_failure(evidence: Evidence, original: Reference, sequences: list[Calls]) -> str:
    call, reference = evidence.call, evidence.reference
    assert evidence.graph is not None
    if len(trees.tensors(call.args[0])) != len(original.record(0).inputs):
        return "it has other inputs"
    runner = open_runner(call, evidence.graph.path, reference.record(0))
    for calls in _with_first_calls(sequences, original):
        where = "".join(f" {name}={size}" for name, size in calls.sizes.items())
        state: list[torch.Tensor] = []
        for number, (inputs, wanted) in enumerate(zip(calls.inputs, calls.outputs), 1):
            which = f"call {number} of a sequence"
            if where:
                which += f" that starts at{where}"
            try:
                outputs = runner.run([*inputs, *(state or _first_state(evidence, calls.sizes))])
            except Exception as error:
                return f"{which} fails: {gist(str(error))}"
            found = compare.difference(outputs[: len(wanted)], wanted)
            if found.error > evidence.tolerance:
                return f"in {which}, {found.text}"
            state = [torch.as_tensor(output) for output in outputs[len(wanted) :]]
    return ""


def _with_first_calls(sequences: list[Calls], original: Reference) -> Iterator[Calls]:
    yield from sequences
    for number in original.accepted():
        record = original.record(number)
        yield Calls(original.plans[number].sizes, [record.inputs], [record.outputs])


def _first_state(evidence: Evidence, sizes: Sizes) -> list[torch.Tensor]:
    """What the model holds, or zeros where it holds nothing yet. An axis that grows is then empty."""
    call = evidence.call
    shapes = [list(tensor.shape) for tensor in call.example]
    for one in call.layout.dimensions():
        shapes[one.tensor][one.dim] = one.at({**dict.fromkeys(call.axes, 0), **sizes})
    state: list[torch.Tensor] = []
    start = len(trees.tensors(call.args[0]))
    for held, example in zip(call.model.state(), call.args[1]):
        values: list[Any] = trees.tensors(held)
        for at, tensor in enumerate(trees.tensors(example)):
            shape = shapes[start + len(state)]
            if at < len(values) and values[at].numel():
                shape = [size or -1 for size in shape]
                state.append(values[at].detach().expand(shape).to(tensor.dtype).cpu().clone())
            else:
                state.append(torch.zeros(shape, dtype=tensor.dtype))
    return state
