"""Runs the other arm of each test of values that no probe reversed.

The tensor behind the test is altered until the test goes the other way. The model then runs on those values twice:
as it is, and held to the example's arm, as its graph is. The test is cleared if the outputs are the same.
"""

from __future__ import annotations

import math
from typing import Callable, Iterator, NamedTuple, Sequence

import torch

from ..probes import compare
from ..protocol.verdicts import Line, Place, Stack
from ..system import overlay
from ..system.frames import traceback_stack
from ..watch import checks
from ..watch.dataflow import Escape
from ..watch.steps import Alteration, Steps
from ..watch.watcher import Watched, Watcher
from .evidence import Evidence
from .holding import HeldRun, Holding

_MOST_ALTERED_STEPS = 8
_MOST_MASKS = 4
_MOST_CONSTANTS = 4
_CHANGES_OUTPUT = "when this test goes the other way, the outputs are not those of the arm that the graph holds"
_NOT_RUN = "no values were found on which this test's other arm runs, and the graph does not hold that arm"
_FROZEN_COUNT = "the number of selected items goes into Python here, and the graph is wrong when that number changes"


class ValueTest(NamedTuple):
    line: Line
    escape: Escape
    """Where its values left torch."""
    constants: Sequence[float] = ()
    """What Python may have compared them with."""


def filled_with(number: float) -> list[Alteration]:
    """Puts the number in one place of a tensor, in every third, and in all."""

    def at(places: Callable[[int], slice]) -> Alteration:
        def alter(x: torch.Tensor) -> torch.Tensor:
            x = x.clone(memory_format=torch.contiguous_format)
            x.view(-1)[places(x.numel())] = number
            return x

        return alter

    return [at(lambda n: slice(n // 2, n // 2 + 1)), at(lambda n: slice(1, n, 3)), at(lambda n: slice(n))]


def _alterations(dtype: torch.dtype | None, constants: Sequence[float]) -> list[Alteration]:
    if dtype is None:  # a Python bool, which `Steps` turns round
        return [torch.logical_not]
    if dtype == torch.bool:
        return [*filled_with(True), *filled_with(False)]
    near = [
        one for number in constants[:_MOST_CONSTANTS] for one in (number, 2 * abs(number) + 1, -2 * abs(number) - 1)
    ]
    found: list[Alteration] = [torch.abs, lambda x: -x.abs(), torch.zeros_like, torch.ones_like]
    if dtype.is_floating_point:
        found += [lambda x: x * 1e3, lambda x: x * 1e-3, lambda x: x * 1e12]
        found += [filled_with(math.nan)[0], filled_with(math.inf)[0]]
    return [*found, *(alter for number in dict.fromkeys(near) for alter in filled_with(number))]


class OtherArms:
    """Call its methods in a fork, with the watcher installed."""

    def __init__(self, evidence: Evidence, watched: Watched, watcher: Watcher) -> None:
        self._evidence, self._watched = evidence, watched
        self._inputs = evidence.reference.record(0).inputs
        self._holding = Holding(watcher, watched)
        self._steps = Steps(self._inputs)
        self._live = self._steps.ancestors(self._holding.learn(self._inputs, self._steps))

    def of_test(self, test: ValueTest) -> Place | None:
        """The test's place, unless its other arm only raises or gives the same outputs."""
        statement = self._watched.statement(test.line)
        held = {statement, self._watched.statement(test.escape.stack[0])}
        stack = test.escape.stack if test.escape.stack[0] == test.line else [test.line]
        example = self._watched.paths.get(0)
        is_branch = example is not None and statement in example.tests  # or else a truth value that is only kept
        errors = []
        numbers, constants = self._behind(self._step_of(test.escape))
        for number in numbers:
            was_compared = False
            for alter in _alterations(self._steps.steps[number].dtype, [*test.constants, *constants]):
                run = self._run(number, alter)
                if statement not in (run.reversed_tests if is_branch else run.departures):
                    continue
                if run.error is not None:
                    errors.append(run.error)
                elif self._differs(run, self._run(number, alter, held)):
                    return Place.at(stack, _CHANGES_OUTPUT)
                else:
                    was_compared = True
            if was_compared:
                return None
        return None if errors and all(map(_is_deliberate, errors)) else Place.at(stack, _NOT_RUN)

    def of_selections(self) -> Iterator[Place]:
        """A mask decides how many items it selects. Python may test that number, or compute with it."""
        masks = list(dict.fromkeys(step.sizing_mask for step in self._steps.steps if step.sizing_mask is not None))
        for mask in masks[-_MOST_MASKS:]:
            flips = [(mask, alter) for alter in (torch.zeros_like, torch.ones_like, filled_with(True)[0])]
            reaches_python, place = self._first_frozen_count(flips)
            if reaches_python and place is None:
                # The other arm may make the mask anew, as `where(x > 9, -x, x)` does. Then only other values tell.
                numbers, constants = self._behind(mask)
                sources = [(number, self._steps.steps[number].dtype) for number in numbers if number != mask]
                trials = [(number, alter) for number, dtype in sources for alter in _alterations(dtype, constants)]
                _, place = self._first_frozen_count(trials)
            if place:
                yield place

    def _first_frozen_count(self, trials: Sequence[tuple[int, Alteration]]) -> tuple[bool, Place | None]:
        """Whether Python does something else in any of these altered runs, and where that changes an output."""
        has_departed = False
        for number, alter in trials:
            run = self._run(number, alter)
            held = [line for line in run.departures if not self._watched.went_both_ways(line)]
            if held and run.error is None:
                has_departed = True
                if self._differs(run, self._run(number, alter, set(held))):
                    first = run.departures[held[0]]
                    return True, Place.at(first.stack, _CHANGES_OUTPUT if first.role == "test" else _FROZEN_COUNT)
        return has_departed, None

    def _run(self, number: int, alter: Alteration, held: set[Line] | None = None) -> HeldRun:
        return self._holding.run(self._inputs, held or (), Steps(self._inputs, (number, alter)))

    def _differs(self, run: HeldRun, held: HeldRun) -> bool:
        return held.error is not None or compare.difference(held.outputs, run.outputs).error > self._evidence.tolerance

    def _step_of(self, escape: Escape) -> int | None:
        name, line = escape.how.strip("_"), escape.stack[:1]
        found = (n for n, step in enumerate(self._steps.steps) if step.operator == name and step.stack[:1] == line)
        return next(found, None)

    def _behind(self, last: int | None) -> tuple[list[int], list[float]]:
        """The steps to alter so that step `last` gives another result, and the numbers on their way to it.

        First come the tensors that the outputs are made of too, since what follows from those is consistent. Then come
        the steps that only serve the test, from the earliest to `last` itself.
        """
        steps, own = self._steps.steps, [] if last is None else [last]
        shared: list[int] = []
        for number in own:
            for parent in steps[number].parents:
                if steps[parent].from_input and parent not in (*own, *shared) and parent >= len(self._inputs):
                    (shared if parent in self._live else own).append(parent)
        constants = [one for number in own for one in steps[number].constants if math.isfinite(one)]
        near = sorted(own[: _MOST_ALTERED_STEPS // 2] + own[_MOST_ALTERED_STEPS // 2 :][-1:])
        return shared[: _MOST_ALTERED_STEPS // 2] + near, list(dict.fromkeys(constants))


def _is_deliberate(error: BaseException) -> bool:
    stack: Stack = traceback_stack(error)
    return bool(stack) and (checks.is_check(stack[0]) or overlay.text_at(stack[0]).startswith("raise"))
