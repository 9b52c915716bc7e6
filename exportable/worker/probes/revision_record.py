"""What one revision of a model did on its probes, kept in a folder so that another revision can be compared with it."""

from __future__ import annotations

import contextlib
import hashlib
import os
import pickle
from typing import Any, Iterable, Iterator, NamedTuple

import numpy as np
import torch

from ..model.axes import Axis, Sum
from ..model.call import ExportCall
from ..model.guard import Guard
from ..model.state import Snapshot
from ..model.weights import randomised, zero_weights
from ..protocol.verdicts import Probe
from ..system.isolation import Crashed, isolated
from . import compare, eager_calls
from .eager_calls import ALL_MODES, PLAIN, EagerCall, Mode
from .inputs import ALL_PADDING, EXTREME, ZERO_PADDED, make_inputs
from .other_callers import OtherCall, other_calls

_CALLS_IN_A_ROW = 5
_SMALL_INPUT = 2**14
_TRAINED_WEIGHTS, _TRAINED_PROBES = 5e7, range(2, 41)
"""How many weights may get a gradient, over all probes; and the bounds on the number of such probes."""


class ModelRecord(NamedTuple):
    """What holds for the model as a whole."""

    name: str
    inputs: list[tuple[int, str]]
    """The rank and the type of each."""
    axes: dict[str, Axis]
    dimensions: list[Sum]
    state: dict[str, tuple[str, Any]]
    can_be_scripted: bool
    in_a_row: list[tuple[list[torch.Tensor], EagerCall]]
    """Some calls with nothing put back between them, as a cache would see them."""
    of_other_callers: list[tuple[OtherCall, EagerCall]]
    """Only those that gave finite outputs: no caller can rely on the others."""


class ProbeRecord(NamedTuple):
    probe: Probe
    inputs: list[torch.Tensor]
    calls: dict[Mode, EagerCall]


class Change(NamedTuple):
    """How the new revision differs, and the inputs that show it."""

    text: str
    inputs: list[torch.Tensor] | None = None


class Record:
    """A folder with a `ModelRecord`, and a `ProbeRecord` for each input. Folders of probes can be merged."""

    def __init__(self, folder: str) -> None:
        self._folder = folder

    def model(self) -> ModelRecord | None:
        return self._read("model") if os.path.exists(os.path.join(self._folder, "model")) else None

    def probes(self) -> Iterator[ProbeRecord]:
        """One at a time, since they may be large. The example comes first."""
        return (self._read(name) for name in self._probe_names())

    def holds(self, probe: Probe, inputs: list[torch.Tensor]) -> bool:
        digest = _digest(probe, inputs)
        return any(name.endswith(digest) for name in self._probe_names())

    def add(self, record: ModelRecord | ProbeRecord, after: Record | None = None) -> None:
        """A probe is numbered so that it would follow those of `after`, if the two folders were merged."""
        name = "model"
        if isinstance(record, ProbeRecord):
            number = len(self._probe_names()) + (len(after._probe_names()) if after else 0)
            name = f"probe-{number:05}-{_digest(record.probe, record.inputs)}"
        os.makedirs(self._folder, exist_ok=True)
        with open(os.path.join(self._folder, name), "wb") as file:
            pickle.dump(record, file, protocol=4)

    def _probe_names(self) -> list[str]:
        names = os.listdir(self._folder) if os.path.isdir(self._folder) else []
        return sorted(name for name in names if name.startswith("probe-"))

    def _read(self, name: str) -> Any:
        with open(os.path.join(self._folder, name), "rb") as file:
            return pickle.load(file)


def _digest(probe: Probe, inputs: list[torch.Tensor]) -> str:
    digest = hashlib.sha256(repr((probe.perturbed, [tensor.shape for tensor in inputs])).encode())
    for tensor in inputs:
        digest.update(compare.as_array(tensor).tobytes())
    return digest.hexdigest()[:24]


class RunningModel:
    """The revision that this process runs. Each call leaves the model as it was."""

    def __init__(self, call: ExportCall, tolerance: float, may_drop_checks: bool) -> None:
        """`tolerance` is that for a graph. Two eager calls must agree more closely."""
        self._call, self._snapshot = call, Snapshot(call.model)
        self._graph_tolerance, self._tolerance = tolerance, tolerance * compare.EAGER_SHARE
        self._may_drop_checks = may_drop_checks

    def model_record(self, inputs: Iterable[list[torch.Tensor]], with_other_callers: bool) -> ModelRecord:
        """The first few of `inputs` are used for the calls in a row."""
        call, chosen = self._call, [tensors for _, tensors in zip(range(_CALLS_IN_A_ROW - 1), inputs)]
        chosen += chosen[:1]
        state, in_a_row = eager_calls.state_summaries(call.model), list(zip(chosen, self._in_a_row(chosen)))
        ordinary = make_inputs(call, call.example_sizes, "redrawn")
        others = self._other_calls(list(other_calls(call, ordinary))) if with_other_callers else []
        working = [(other, result) for other, result in others if not result.error and _are_finite(result.outputs)]
        scripts, dimensions = eager_calls.can_be_scripted(call.model), call.layout.dimensions()
        return ModelRecord(call.name, signature(call), call.axes, dimensions, state, scripts, in_a_row, working)

    def probe_records(self, probes: Iterable[tuple[Probe, list[torch.Tensor]]]) -> Iterator[ProbeRecord]:
        """Training mode and gradients cost several calls, so they are for the first probes that are not large."""
        model = self._call.model
        weights = sum(map(torch.numel, model.parameters())) if isinstance(model, torch.nn.Module) else 0
        left = min(max(int(_TRAINED_WEIGHTS / (weights + 1)), _TRAINED_PROBES[0]), _TRAINED_PROBES[-1])
        largest = max(4 * sum(map(torch.numel, self._call.example)), _SMALL_INPUT)
        for probe, inputs in probes:
            is_trained = left > 0 and probe.outcome != "rejected" and sum(map(torch.numel, inputs)) <= largest
            left -= is_trained
            yield self.probe_record(probe, inputs, ALL_MODES if is_trained else [PLAIN])

    def probe_record(self, probe: Probe, inputs: list[torch.Tensor], modes: Iterable[Mode]) -> ProbeRecord:
        with self._weights(probe.perturbed):
            calls = {mode: eager_calls.observe(self._call, inputs, mode, self._snapshot) for mode in modes}
        return ProbeRecord(probe, inputs, calls)

    def change_from(self, model: ModelRecord, probes: Iterable[ProbeRecord]) -> Change | None:
        """The first way in which this revision differs from an older one, outside export."""
        state = eager_calls.state_summaries(self._call.model)
        if text := eager_calls.state_difference(state, model.state, self._tolerance):
            return Change(text)
        for old in probes:
            if change := self.change_between(self.probe_record(old.probe, old.inputs, old.calls), old):
                return change
        calls = self._in_a_row([inputs for inputs, _ in model.in_a_row])
        for number, (new, (_, old_call)) in enumerate(zip(calls, model.in_a_row), 1):
            if text := eager_calls.difference(new, old_call, self._tolerance, self._may_drop_checks):
                return Change(f"in call {number} of several in a row, {text}")
        for other, old_call in model.of_other_callers:
            if text := eager_calls.difference(self._other_call(other), old_call, self._tolerance):
                return Change(f"on {other.label}, {text}")
        return None

    def change_between(self, new: ProbeRecord, old: ProbeRecord) -> Change | None:
        for mode, old_call in old.calls.items():
            may_drop_checks = self._may_drop_checks or mode.gradients
            if text := eager_calls.difference(new.calls[mode], old_call, self._tolerance, may_drop_checks):
                where = f"in training mode, on {old.probe.label}" if mode.training else f"on {old.probe.label}"
                return Change(f"{where}, {text}", old.inputs)
        return None

    def change_during_export(self, probes: Iterable[ProbeRecord]) -> Change | None:
        """The first probe on which the code for export only does not give the recorded outputs."""
        with Guard().installed() as guard:
            guard.on = True
            for old in (one for one in probes if not one.calls[PLAIN].error):
                new = self.probe_record(old.probe, old.inputs, [PLAIN]).calls[PLAIN]
                if new.error:
                    return Change(f"on {old.probe.label}, the model raises {new.error}", old.inputs)
                if text := eager_calls.output_difference(new, old.calls[PLAIN], self._graph_tolerance):
                    return Change(f"on {old.probe.label}, {text}", old.inputs)
        return None

    def telling_values(self) -> list[str]:
        """The kinds of extreme values on which the code for export only gives other outputs than the rest of the code.

        The search for probes leaves out those that take no new path, as zeros may not at `x > 0` written as `x >= 0`.
        """
        call, found = self._call, []
        with Guard().installed() as guard:
            for values in (*EXTREME, ZERO_PADDED, ALL_PADDING):
                inputs, guard.on = make_inputs(call, call.example_sizes, values), False
                plain = eager_calls.observe(call, inputs, PLAIN, self._snapshot)
                if not guard.consulted:
                    break
                guard.on = True
                exported = eager_calls.observe(call, inputs, PLAIN, self._snapshot)
                if plain.error or exported.error or not _are_finite(plain.outputs):
                    continue
                if eager_calls.output_difference(exported, plain, self._graph_tolerance):
                    found.append(values)
        return found

    def _other_calls(self, others: list[OtherCall]) -> list[tuple[OtherCall, EagerCall]]:
        """Leaves out those that crash the interpreter, as a compiled kernel may on an input that it does not expect."""
        try:
            return isolated(lambda: [(other, self._other_call(other)) for other in others])
        except Crashed:
            middle = len(others) // 2
            return self._other_calls(others[:middle]) + self._other_calls(others[middle:]) if middle else []

    def _other_call(self, other: OtherCall) -> EagerCall:
        return eager_calls.observe(self._call, other.inputs, other.mode, self._snapshot)

    def _in_a_row(self, inputs: list[list[torch.Tensor]]) -> list[EagerCall]:
        calls = [eager_calls.observe(self._call, tensors, PLAIN, None) for tensors in inputs]
        self._snapshot.restore()
        return calls

    @contextlib.contextmanager
    def _weights(self, perturbed: bool) -> Iterator[None]:
        chosen = zero_weights(self._call.model) if perturbed else {}
        with randomised(chosen):
            yield


def _are_finite(outputs: Iterable[Any]) -> bool:
    return all(np.isfinite(compare.as_array(output)).all() for output in outputs)


def signature(call: ExportCall) -> list[tuple[int, str]]:
    return [(tensor.dim(), str(tensor.dtype)) for tensor in call.example]
