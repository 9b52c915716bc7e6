"""The probes that have been tried, those that are kept, and the paths through the model that they cover."""

from __future__ import annotations

import functools
import math
import os
import re
import time
from dataclasses import dataclass
from typing import Any, Callable, Collection, NamedTuple

import torch

from ..model.axes import Sizes
from ..model.call import ExportCall
from ..protocol.verdicts import Line, Stack
from ..system.frames import describe
from ..system.isolation import OutOfTime, cpu_limit
from ..watch.tape import Tape
from ..watch.watcher import Run, Watcher
from . import inputs
from .compare import with_content
from .records import Record

LARGE_TENSOR = 2**22
COSTLY = 0.5
"""A probe of more work than this is made as small as it can be."""
_OUT_OF_MEANS = re.compile(r"timed out|crashed|allocate|MemoryError")


class Aim(NamedTuple):
    """The line that a probe was chosen for."""

    stack: Stack
    text: str
    """Of that line, since fixes move lines."""
    turn: str
    """The nearest sizes at which its result changes."""


@dataclass
class Plan:
    sizes: Sizes
    values: str
    rejected: str = ""
    """Why the original refused it."""
    perturbed: bool = False
    watched: bool = False
    """Among the few that later jobs watch."""
    aim: Aim | None = None
    work: float = 0.0
    """An estimate of the seconds that the model takes."""
    draft: str = ""
    """The file in which the search left its record of the call."""


@dataclass(eq=False)
class Tried:
    plan: Plan
    run: Run
    work: float
    outcomes: set[Any]
    """Pairs of a site and the way it went."""
    has_content: bool
    """Every output tells something."""
    tapes: list[Tape]
    """With the export guard off, and on where the model has one."""


class Pool:
    def __init__(self, call: ExportCall, watcher: Watcher, announce: Callable[[Plan], bool], drafts: str) -> None:
        """`announce` is told each plan before it runs, and says whether it may: an earlier try may have crashed.

        Each call is recorded in the folder `drafts`, if one is given.
        """
        self.call, self.watcher, self._announce, self._drafts = call, watcher, announce, drafts
        self.axes, self.example, self.sites = call.axes, call.example_sizes, watcher.sites
        self.tried: dict[Any, Tried | None] = {}
        self.accepted = 0
        self.kept: list[Tried] = []
        self.rejected: list[Plan] = []
        self.covered: set[Any] = set()
        self.changed: set[tuple[int, int | None]] = set()
        self._finite, self._work_limit = True, math.inf
        self._timeout: float | None = None
        self._own_errors: set[str] = set()
        self._refusals: list[Sizes] = []

    def try_example(self) -> None:
        """Raises the model's own error if it fails."""
        self._finite = _all_finite(self.watcher.run(self.call.example, exporting=False)[1][0])
        started = time.process_time()
        self.try_values(self.example, "example", watched=True)
        self._timeout = 20 + 200 * (time.process_time() - started)  # only ends a probe that hangs

    def allow(self, work: float) -> float:
        """Set the budget from here on. Returns what was left of the last."""
        left, self._work_limit = self._work_limit - self.watcher.work, self.watcher.work + work
        return left

    def has_budget(self) -> bool:
        return self.watcher.work < self._work_limit

    def affords(self, sizes: Sizes) -> bool:
        """Whether the budget has room for these sizes. What is about the example's size needs only some budget."""
        growth = self._growth(sizes)
        return self.has_budget() and (growth <= 4 or self.watcher.work + growth * self.kept[0].work < self._work_limit)

    def is_costly(self, sizes: Sizes) -> bool:
        growth = self._growth(sizes)
        return growth > 4 and growth * self.kept[0].run.tensor_work > COSTLY

    def _growth(self, sizes: Sizes) -> float:
        return self.input_elements(sizes) / max(self.input_elements(self.example), 1)

    def smallest_beside(self, names: Collection[str]) -> Tried | None:
        """A run with these axes as in the example, and each other as small as the model has taken it.

        None where no axis gets smaller. A size of 1 is avoided: it broadcasts, and so hides faults.
        """
        sizes = dict(self.example)
        for name in sizes.keys() - set(names):
            taken = (result.plan.sizes[name] for result in self.tried.values() if result)
            sizes[name] = min((size for size in taken if 1 < size < sizes[name]), default=sizes[name])
        return self.try_sizes(sizes, keep=False) if sizes != self.example else None

    def try_values(
        self,
        sizes: Sizes,
        values: str,
        watched: bool = False,
        only_if_new: bool = False,
        keep: bool = True,
        listed: bool = True,
    ) -> Tried | None:
        """`listed` counts it among the inputs that the model rejects, if it does."""
        key = probe_key(sizes, values)
        if key not in self.tried:
            self.tried[key] = self._evaluate(Plan(sizes, values), listed and keep and not only_if_new)
        result = self.tried[key]
        if result is not None and keep:
            new_path = any(len(outcome) == 2 for outcome in result.outcomes - self.covered) and bool(self.kept)
            if new_path or not only_if_new:
                result.plan.watched |= watched or new_path
                self.keep(result)
        return result

    def try_sizes(self, sizes: Sizes, watched: bool = False, keep: bool = True) -> Tried | None:
        result = self.try_values(sizes, "redrawn", watched, keep=keep)
        fussy = any(not tensor.is_floating_point() for tensor in self.call.example) or any(
            plan.sizes == self.example and plan.values == "redrawn" for plan in self.rejected
        )
        if result is None and fussy:
            result = self.try_values(sizes, "stretched", watched, keep=keep)
        return result

    def keep(self, result: Tried) -> None:
        if result not in self.kept:
            self.kept.append(result)
            self.covered |= result.outcomes
            # A strided size changes only on some probes, and the rules must see each one change.
            if changes := _changes(result.run, self.kept[0].run) - self.changed:
                self.changed |= changes
                result.plan.watched = True

    def _evaluate(self, plan: Plan, listed: bool) -> Tried | None:
        try:
            if not self._announce(plan):
                raise RuntimeError("it crashed the interpreter")
            tensors = inputs.make_inputs(self.call, plan.sizes, plan.values)
            before = self.watcher.work
            with cpu_limit(self._timeout):
                run, (outputs, after) = self._run(tensors, exporting=False)
                telling, work = with_content(outputs), self.watcher.work - before
                result = Tried(plan, run, work, self._outcomes(run), len(telling) == len(outputs), [run.tape])
                if self.kept and plan.sizes == self.example:
                    result.outcomes |= _new_numbers(run, self.kept[0].run)
                result.outcomes |= {("content", number) for number in telling}
                if self.watcher.guard.consulted:
                    self._watch_as_exported(result, tensors)
            if self._finite and not _all_finite(outputs):
                raise ValueError("the output holds NaN or infinity")
        except (Exception, OutOfTime, SystemExit) as error:
            plan.rejected = "it timed out" if isinstance(error, OutOfTime) else describe(error)
            if listed:
                self.rejected.append(plan)
            if not _OUT_OF_MEANS.search(plan.rejected):
                self._refusals.append(plan.sizes)
            return None
        plan.work = work
        if self._drafts:
            plan.draft = os.path.join(self._drafts, str(self.accepted))
            Record.of(tensors, outputs, after).save(plan.draft)
        self.accepted += 1
        return result

    def _run(self, tensors: list[torch.Tensor], exporting: bool) -> tuple[Run, Any]:
        values = len(self.kept) < 6
        if not self.axes:
            return self.watcher.run(tensors, exporting, values)
        try:
            return self.watcher.run(tensors, exporting, values, follow=True)
        except Exception as error:
            gist = re.sub(r"\d+", "", describe(error))
            if gist in self._own_errors:
                raise
        try:  # code that insists on a true int or bool must not count as rejecting the input
            return self.watcher.run(tensors, exporting, values)
        except Exception as error:
            self._own_errors.add(re.sub(r"\d+", "", describe(error)))
            raise

    def _watch_as_exported(self, result: Tried, tensors: list[torch.Tensor]) -> None:
        try:
            run = self._run(tensors, exporting=True)[0]
        except Exception:
            return  # the graph will show this
        result.tapes.append(run.tape)
        result.run = run
        result.outcomes |= self._outcomes(run)

    def _outcomes(self, run: Run) -> set[Any]:
        return {(n, way) for n, ways in run.decisions.items() if self.sites[n].role != "loop" for way in ways}

    def approach(self, goal: Sizes, most_elements: int, settle: bool = False, keep: bool = True) -> Tried | None:
        """Try `goal`, by way of doublings that show whether it fits in memory. `settle` keeps the last that does."""
        base = previous = self.kept[0]
        limit, growth = (
            max(most_elements, 4 * base.run.largest),
            4.0 ** sum(goal[n] > s for n, s in self.example.items()),
        )
        best, sizes = None, self.example
        may_skip = not settle and self.is_costly(goal)
        while self.has_budget():
            last, sizes, doublings = sizes, self._towards(goal, sizes), 1
            while may_skip and best is not None and doublings < 3 and sizes != goal:
                if previous.run.largest * growth ** (doublings + 1) > limit:
                    break
                sizes, doublings = self._towards(goal, sizes), doublings + 1
            if sizes == last:
                break
            if best is not None and previous.run.largest * growth > limit:
                break
            result = self.try_sizes(sizes, keep=keep and sizes == goal)
            if result is None and best is not None:
                growth *= 4
            elif result is not None:
                growth = max(2.0, (result.run.largest / max(previous.run.largest, 1)) ** (1 / doublings))
                best = previous = result
            elif best is None and math.prod(sizes.values()) > 64 * math.prod(self.example.values()):
                break
        if best is not None and (settle or best.plan.sizes == goal):
            if keep:
                self.keep(best)
            return best
        return None

    def _towards(self, goal: Sizes, sizes: Sizes) -> Sizes:
        return self.fit({name: min(goal[name], self._doubled(name, sizes[name])) for name in sizes})

    def _doubled(self, name: str, size: int) -> int:
        stride = self.stride(name)
        return size + max(size // stride, 1) * stride

    def stride(self, name: str) -> int:
        """The step between the sizes that the model has accepted."""
        steps = (result.plan.sizes[name] - self.example[name] for result in self.tried.values() if result)
        return functools.reduce(math.gcd, steps, 0) or 1

    def rejects(self, sizes: Sizes) -> bool:
        """Whether the model raised at these sizes, or twice on the way there and took nothing larger."""
        name = max(sizes, key=lambda name: sizes[name] / max(self.example[name], 1))
        most = max(result.plan.sizes[name] for result in self.tried.values() if result)
        beyond = {other[name] for other in self._refusals if 1.5 * most < other[name] <= sizes[name]}
        return sizes in self._refusals or len(beyond) > 1

    def input_elements(self, sizes: Sizes) -> float:
        return inputs.input_elements(self.call, sizes)

    def fit(self, sizes: Sizes) -> Sizes:
        return {name: axis.nearest(sizes.get(name, axis.example)) for name, axis in self.axes.items()}

    def is_batch(self, name: str) -> bool:
        return all(use.dim == 0 for use in self.axes[name].uses)

    def line(self, number: int) -> Line:
        return self.sites[number].path, self.sites[number].statement

    def tests(self) -> set[Line]:
        """The statements with a test that some kept probe reached."""
        return {self.line(n) for result in self.kept for n in result.run.decisions if self.sites[n].role == "test"}

    def goes_one_way(self, line: Line) -> bool:
        """Whether a statement holds a test, `min` or `max` that no kept probe has reversed."""
        deciding = {number for result in self.kept for number in result.run.decisions if self.line(number) == line}
        return any(
            self.sites[number].role != "loop" and not {(number, True), (number, False)} <= self.covered
            for number in deciding
        )


def _new_numbers(run: Run, example: Run) -> set[Any]:
    """The sites whose numbers differ from the example's.

    At one size, a Python number can only change if it was read from a tensor.
    """
    return {
        (n, "differs") for n, samples in run.samples.items() if set(samples) != set(example.samples.get(n, samples))
    }


def _changes(run: Run, example: Run) -> set[tuple[int, int | None]]:
    """The sites whose number differs from the example's, and the axes of those whose shape does."""
    found: set[tuple[int, int | None]] = set()
    for number, samples in run.samples.items():
        usual = example.samples.get(number, samples)
        for ours, theirs in zip(samples, usual) if samples != usual else ():
            if ours.shape is not None and theirs.shape is not None:
                found.update((number, axis) for axis, (a, b) in enumerate(zip(ours.shape, theirs.shape)) if a != b)
            elif ours.value != theirs.value:
                found.add((number, None))
    return found


def moved_axes(home: Sizes, sizes: Sizes) -> list[str]:
    return [name for name in home if sizes[name] != home[name]]


def probe_key(sizes: Sizes, values: str) -> tuple[Any, ...]:
    return (*sizes.values(), values)


def _all_finite(outputs: list[Any]) -> bool:
    return all(bool(one.isfinite().all()) for one in outputs if torch.is_tensor(one) and one.is_floating_point())
