"""A graph has no memory. So it is wrong where one call of the model changes what a later one returns."""

from __future__ import annotations

import contextlib
import sys
from pathlib import Path
from types import FrameType
from typing import Any, Callable, Iterator, List

import torch

from ..model import scripted
from ..model.state import Slot, Snapshot
from ..probes import compare
from ..probes.sequences import large_then_smaller
from ..protocol.verdicts import Fault, Line, Place, Stack
from ..system.frames import current_stack, distinct, user_path
from ..system.isolation import Crashed, isolated
from ..system.wording import counted
from .escapes import outside_writes
from .evidence import MOST_PLACES, Evidence
from .fed_back import check_fed_back
from .program_state import program_keeps_state

_MOST_CALLS = 10
_LEAPS = (10**3, 10**6)
Inputs = List[torch.Tensor]


def check_state(evidence: Evidence) -> None:
    check_fed_back(evidence)
    if names := evidence.reference.drifting_weights:
        message = f"the model keeps state that the graph does not: each call changes the parameter {names[0]}"
        places = distinct(Place.at(stack, "this write outlives the call") for stack in outside_writes(evidence))
        evidence.add(Fault("carried-state", message, places))
        return
    if not evidence.reference.changes_state or evidence.reference.random or program_keeps_state(evidence):
        return
    cleared = Path(evidence.reference.folder, "state-is-harmless")
    if cleared.exists():
        return
    try:
        found = isolated(lambda: _Calls(evidence).find_fault())
    except Crashed as crash:
        found = Fault("carried-state", f"the model crashes when it is called again with its state ({crash})")
    if found:
        evidence.add(found)
    elif evidence.is_original and not evidence.setup.comparison:
        cleared.touch()  # outside export, each version with fixes does what the original does


class _Calls:
    def __init__(self, evidence: Evidence) -> None:
        self._call, self._reference = evidence.call, evidence.reference
        self._tolerance = evidence.tolerance * compare.EAGER_SHARE
        self._snapshot = Snapshot(self._call.model)

    def find_fault(self) -> Fault | None:
        try:
            with scripted.transparent():
                for history, leap, later, fresh in self._trials():
                    if text := self._difference(later, fresh):
                        return self._fault(history, leap, later, fresh, text)
            return None
        finally:
            self._snapshot.restore()

    def _trials(self) -> Iterator[tuple[list[Inputs], int, Inputs, list[Any]]]:
        """Puts the model into the states that some calls leave.

        Yields for each what it takes to test a later call: the earlier calls, their number, the later call, and what
        that gives on a fresh model.
        """
        calls = self._sequence()
        self._snapshot.restore()
        self._run(calls[0][0])
        for count, (later, fresh) in enumerate(calls[1:], 1):
            yield [inputs for inputs, _ in calls[:count]], 0, later, fresh
        for leap in _LEAPS:
            if self._replay([calls[0][0]], leap):
                yield [calls[0][0]], leap, *calls[0]

    def _sequence(self) -> list[tuple[Inputs, list[Any]]]:
        reference = self._reference
        plans = reference.plans
        numbers = sorted(reference.accepted()[1:], key=lambda n: (not plans[n].aim, not plans[n].watched))
        example, *others = (reference.record(number)[:2] for number in [0, *sorted(numbers[:_MOST_CALLS])])
        following = [(inputs, outputs) for inputs in _next_steps(example[0]) if (outputs := self._run_afresh(inputs))]
        resized = large_then_smaller(self._call, reference)
        others += [(inputs, outputs) for inputs in resized if (outputs := self._run_afresh(inputs))]
        return [example, example, *following, *others, example]

    def _run(self, inputs: Inputs) -> list[Any] | None:
        try:
            return self._call.run(inputs)[0]
        except Exception:  # the state may be of another size
            return None

    def _run_afresh(self, inputs: Inputs) -> list[Any] | None:
        self._snapshot.restore()
        return self._run(inputs)

    def _difference(self, inputs: Inputs, fresh: list[Any]) -> str:
        outputs = self._run(inputs)
        found = compare.difference(outputs, fresh) if outputs is not None else compare.Difference(0.0)
        return found.text if found.error > self._tolerance else ""

    def _replay(self, history: list[Inputs], leap: int) -> bool:
        """`leap` moves counters and running sums on as far as that many calls would. Returns whether it moved any."""
        self._snapshot.restore()
        for inputs in history:
            self._run(inputs)
        if not leap:
            return False
        once = [(slot, slot.copy()) for slot in self._snapshot.changed()]
        self._run(history[-1])
        return sum(slot.extrapolate(earlier, leap) for slot, earlier in once) > 0

    def _fault(self, history: list[Inputs], leap: int, later: Inputs, fresh: list[Any], text: str) -> Fault:
        self._replay(history, 0)
        slots = self._snapshot.changed()
        writers = first_writers(slots, lambda: self._replay(history, 0))
        stacks = {stack[0]: stack for stack in writers.values()}

        def matters(line: Line) -> bool:
            self._replay(history, leap)
            for slot in slots:
                if slot not in writers or writers[slot][0] != line:
                    slot.restore()
            return bool(self._difference(later, fresh))

        guilty = [stack for line, stack in list(stacks.items())[: 2 * MOST_PLACES] if matters(line)]
        places = distinct(Place.at(stack, "this write outlives the call") for stack in guilty or stacks.values())
        count = leap or len(history)
        detail = text.replace("where the model gives", "where a first call gives")
        message = f"the model keeps state that the graph does not: after {counted(count, 'call')}, {detail}"
        advice = "Pass the state in and out, as `fix --fix-script` does where it can, or reset it in each call."
        return Fault("carried-state", message, places, advice)


def _next_steps(inputs: Inputs) -> Iterator[Inputs]:
    """A position in a cache is a whole number, and only a later position reads what an earlier call wrote."""
    for at, tensor in enumerate(inputs[:_MOST_CALLS]):
        if tensor.dtype in (torch.int32, torch.int64) and tensor.numel():
            step = int(tensor.max() - tensor.min()) + 1
            yield [*inputs[:at], tensor + step, *inputs[at + 1 :]]


def first_writers(slots: list[Slot], run: Callable[[], Any]) -> dict[Slot, Stack]:
    """The line that first changes each slot."""
    found: dict[Slot, Stack] = {}
    latest: Stack = []
    marks: dict[Slot, Any] = {}

    def step(frame: FrameType, event: str, _: Any) -> Any:
        nonlocal latest
        if not user_path(frame.f_code.co_filename):
            return None
        for slot in slots:
            mark = slot.mark()
            if marks.setdefault(slot, mark) != mark and latest:
                found.setdefault(slot, latest)
        # After a return, the caller's line goes on.
        latest = current_stack()[1:] if event == "return" else current_stack()
        return step

    previous = sys.gettrace()
    sys.settrace(step)
    with contextlib.ExitStack() as stack:
        stack.callback(sys.settrace, previous)
        run()
    return found
