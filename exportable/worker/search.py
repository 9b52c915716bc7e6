"""Chooses the probes: fixed patterns of sizes and values first, then inputs aimed at the branches that were seen."""

from __future__ import annotations

import itertools
import math
import operator
import time
from dataclasses import dataclass
from functools import partial
from typing import Any, Callable, Iterator, NamedTuple

import torch

from . import inputs, overlay
from .axes import Sizes
from .call import ExportCall
from .compare import with_content
from .frames import Line, describe
from .isolation import OutOfTime, cpu_limit
from .watch import Run, Watcher

# Processor seconds for the probes beyond those that every verification needs. Each later job pays for the kept again.
PATTERN_BUDGET = 1.2
AIMING_BUDGET = 10.0
_MOST_AIMED = 24
_SCANNED_SIZES = 33
_LARGE_TENSOR = 2**22
_LARGEST_TENSOR = 2**25
_LIKELY_INPUT = 2**26
_FAR_TENSOR = 2**18
_FAR_FACTOR = 64
_STEPS = (1, 2, 4, 8, 16, 32, 64)
_SMALL = (1, 2, 3, 4, 5, 8, 9, 16, 17, 32, 33, 64, 128)


@dataclass
class Plan:
    sizes: Sizes
    values: str
    rejected: str = ""
    """Why the original refused it."""
    perturbed: bool = False
    watched: bool = False
    """Among the few that later jobs watch."""


class Unreached(NamedTuple):
    """Why a test always went one way."""

    cause: str
    is_likely: bool = False
    """Inputs of a size that people do serve go the other way."""


@dataclass(eq=False)
class _Result:
    plan: Plan
    run: Run
    seconds: float
    outcomes: set[Any]
    """Pairs of a site and the way it went, and triples of a site, a turn and the order of its two numbers."""
    has_content: bool
    """Every output tells something."""


class Search:
    def __init__(self, call: ExportCall, watcher: Watcher, announce: Callable[[Plan], bool]) -> None:
        """`announce` is told each plan before it runs, and says whether it may: an earlier try may have crashed."""
        self._call, self._watcher, self._announce = call, watcher, announce
        self._axes, self._example = call.axes, call.example_sizes
        self._tried: dict[Any, _Result | None] = {}
        self._covered: set[Any] = set()
        self._changed: set[tuple[int, int | None]] = set()
        self._too_large: dict[int, Sizes] = {}
        self._finite = True
        self._deadline = math.inf
        self.kept: list[_Result] = []
        self.rejected: list[Plan] = []
        self.unreached: dict[tuple[str, str], Unreached] = {}
        """The tests that always went one way and might go the other, by file and text, since fixes move lines."""

    def explore(self) -> None:
        """Raises the model's own error if it fails on the example."""
        outputs = self._watcher.run(self._call.example, exporting=False)[1][0]
        self._finite = _all_finite(outputs)
        self._try(self._example, "example", watched=True)
        home = self._fit(self._example)
        singles, groups = [[name] for name in self._axes], self._groups()
        for values in inputs.ORDINARY[: 2 if self._axes else None]:
            self._try(home, values, watched=values == "negated")
        for group in singles + groups[:1]:
            self._grow(group)
            self._shrink(group)
            self._go_small(group)  # cheaper than the example, and where slices run empty
        self._mixed(slice(2))
        self._deadline = time.process_time() + AIMING_BUDGET
        self._aim(divisions=False)
        for values in inputs.EXTREME if self._reads_values() else ():
            if self._has_time() and self._try(home, values, only_if_new=True) in self.kept:
                # What only these values bring out may be frozen to the example's size.
                self._try(max((result.plan.sizes for result in self.kept[:20]), key=self._count_moved), values)
        spare = self._deadline - time.process_time()
        self._deadline = time.process_time() + PATTERN_BUDGET
        for step in self._further_steps(singles, groups):
            if self._has_time():
                step()
        self._deadline = time.process_time() + spare
        self._aim(divisions=False)
        self._try_special_sizes()
        self._deadline = min(self._deadline, time.process_time() + PATTERN_BUDGET)
        self._scan(singles + groups[:1])
        self._deadline = time.process_time() + AIMING_BUDGET
        for name, axis in self._axes.items():
            if axis.limited:
                self._first([name], lambda n: 0)
            if axis.is_bounded:
                self._approach(self._fit({name: axis.most}), _LARGE_TENSOR, settle=True)
        self._note_unreversed()

    def _further_steps(self, singles: list[list[str]], groups: list[list[str]]) -> Iterator[Callable[[], Any]]:
        """The most telling first, since a slow model does not get through them."""
        yield from (partial(self._try, self._fit(self._example), values) for values in inputs.ORDINARY)
        yield from (partial(self._double, group) for group in groups[1:2] + singles)
        yield partial(self._mixed, slice(2, None))
        yield from (partial(step, group) for group in groups[1:] for step in (self._grow, self._shrink))
        yield partial(self._aim, divisions=True)
        yield from (partial(self._double, group) for group in groups)
        yield from (partial(self._go_far, name) for name in self._axes)

    def _scan(self, groups: list[list[str]]) -> None:
        """Aiming follows comparisons and divisions. A test that gets its numbers in another way is met by trying."""
        for step, group in itertools.product(range(2, _SCANNED_SIZES), groups):
            if not self._has_time() or not self._has_one_way_test():
                return
            self._try(self._fit({name: self._example[name] + step for name in group}), "redrawn", only_if_new=True)

    def _has_one_way_test(self) -> bool:
        """Whether a test has always gone one way, although a number in its statement follows the sizes."""
        moving = {self._line(number) for number, axis in self._changed if axis is None}
        tests = {self._line(n) for n in self.kept[0].run.decisions if self._watcher.sites[n].role == "test"}
        return any(map(self._goes_one_way, moving & tests))

    def _try_special_sizes(self) -> None:
        """An empty axis where the model asks for that, and every item of a compared shape equal at once."""
        equal: dict[int, Sizes] = {}
        for number, turn in self._goals():
            points = self._points(number, turn) if not self._watcher.sites[number].divides else []
            for name, axis in self._axes.items() if len({first for _, first, _ in points}) > 1 else ():
                if not axis.limited and all((first, second) == (sizes[name], 0) for sizes, first, second in points):
                    self._try({**self._example, name: 0}, "redrawn", only_if_new=True)
            for sizes in [sizes for sizes, first, second in points if first == second][:1]:
                equal.setdefault(number, {}).update({name: sizes[name] for name in _moved(self._example, sizes)})
        for number, moved in equal.items():
            if len(moved) > 1 and self._goes_one_way(self._line(number)):
                self._reach(number, self._fit(moved))

    def _reads_values(self) -> bool:
        """Whether other values might take the model down a path, or to a result, that has not been seen."""
        return (
            any(result.run.reads_values or not result.has_content for result in self.kept)
            or any(len(outcome) == 2 and outcome[1] == "differs" for outcome in self._covered)
            or bool(self.kept[0].run.decisions and self.kept[0].seconds < 0.05)
        )

    def _note_unreversed(self) -> None:
        for number in self.kept[0].run.value_tests:
            if not {(number, True), (number, False)} <= self._covered:
                self.unreached.setdefault(
                    self._place(number), Unreached("no probe's values made this go the other way")
                )
        for number, sizes in self._too_large.items():
            if self._goes_one_way(self._line(number)):
                moved = " ".join(f"{name}={sizes[name]}" for name in _moved(self._example, sizes))
                growth = math.prod(sizes.values()) / max(1, math.prod(self._example.values()))
                is_likely = growth * max(tensor.numel() for tensor in self._call.example) <= _LIKELY_INPUT
                cause = f"this should go the other way near {moved}, which is too large to probe"
                self.unreached[self._place(number)] = Unreached(cause, is_likely)

    def _line(self, number: int) -> Line:
        return self._watcher.sites[number].path, self._watcher.sites[number].statement

    def _place(self, number: int) -> tuple[str, str]:
        return self._line(number)[0], overlay.text_at(self._line(number))

    def _goes_one_way(self, line: Line) -> bool:
        """Whether a statement holds a test, `min` or `max` that no kept probe has reversed."""
        deciding = {number for result in self.kept for number in result.run.decisions if self._line(number) == line}
        return any(
            self._watcher.sites[number].role != "loop" and not {(number, True), (number, False)} <= self._covered
            for number in deciding
        )

    def _count_moved(self, sizes: Sizes) -> int:
        return len(_moved(self._example, sizes))

    def _has_time(self) -> bool:
        return time.process_time() < self._deadline

    def _fit(self, sizes: Sizes) -> Sizes:
        return {name: axis.nearest(sizes.get(name, axis.example)) for name, axis in self._axes.items()}

    def _groups(self) -> list[list[str]]:
        """Sets of axes that a model may need to move together: all, those of equal size, and all but the batch."""
        names = list(self._axes)
        groups = [names, [name for name in names if not self._is_batch(name)]]
        groups += [[name for name in names if self._example[name] == size] for size in self._example.values()]
        return [list(group) for group in dict.fromkeys(map(tuple, groups)) if len(group) > 1]

    def _is_batch(self, name: str) -> bool:
        return all(use.dim == 0 for use in self._axes[name].uses)

    def _first(self, group: list[str], *changes: Callable[[int], int], watched: bool = False) -> bool:
        """Keep the first change of the group's sizes that the model accepts."""
        for change in changes:
            sizes = self._fit({name: self._moved_with(group, name, change(self._example[name])) for name in group})
            if sizes != self._fit(self._example) and self._try_sizes(sizes, watched=watched):
                return True
        return False

    def _moved_with(self, group: list[str], name: str, size: int) -> int:
        """Where the sides must grow by 32, a batch that grew as much would only cost time."""
        sides = [self._example[other] for other in group if not self._is_batch(other)]
        is_apart = self._is_batch(name) and sides and self._example[name] not in sides
        return min(size, self._example[name] + 1) if is_apart else size

    def _grow(self, group: list[str]) -> None:
        steps = [partial(operator.add, step) for step in _STEPS]
        multiples = [partial(operator.mul, factor) for factor in (2, 3, 4)]
        self._first(group, *steps, *multiples, watched=True)

    def _shrink(self, group: list[str]) -> None:
        steps = [partial(operator.add, -step) for step in _STEPS if all(self._example[n] > step for n in group)]
        self._first(group, lambda n: n * 2 // 3, lambda n: n // 2, *steps)

    def _double(self, group: list[str]) -> None:
        self._first(group, lambda n: 2 * n, lambda n: 3 * n)

    def _mixed(self, which: slice) -> None:
        """Sizes that differ in kind: odd, off every small multiple, on a large multiple, equal, and swapped."""
        sides = [name for name in self._axes if not self._is_batch(name)] or list(self._axes)
        example = self._example
        candidates = [
            {**dict.fromkeys(example, 1), **{name: example[name] + 2 + 4 * at for at, name in enumerate(sides)}},
            {name: example[name] + 3 + 2 * at for at, name in enumerate(sides)},
            {name: example[name] - 1 for name in sides},
            {name: -(-example[name] // 32) * 32 for name in sides},
            {name: max(example[other] for other in sides) for name in sides},
            {name: example[other] for name, other in zip(sides, reversed(sides))},
            {name: example[name] * (2 if at % 2 else 1) // (1 if at % 2 else 2) for at, name in enumerate(sides)},
        ]
        for sizes in candidates[which]:
            if self._has_time():
                self._try_sizes(self._fit(sizes))

    def _go_small(self, group: list[str]) -> None:
        sides = [name for name in group if not self._is_batch(name)] or group
        smallest = min(self._example[name] for name in sides)
        for size in _SMALL:
            if size >= smallest or self._try_sizes(
                self._fit({**dict.fromkeys(group, 1), **dict.fromkeys(sides, size)})
            ):
                return

    def _go_far(self, name: str) -> None:
        """Much larger, while that stays cheap."""
        factor = 8 if self._is_batch(name) and len(self._axes) > 1 else _FAR_FACTOR
        self._approach(self._fit({name: self._example[name] * factor}), _FAR_TENSOR, settle=True)

    def _approach(self, goal: Sizes, most_elements: int, settle: bool = False) -> _Result | None:
        """Try `goal`, by way of doublings that show whether it fits in memory. `settle` keeps the last that does."""
        base = previous = self.kept[0]
        limit, growth = (
            max(most_elements, 4 * base.run.largest),
            4.0 ** sum(goal[n] > s for n, s in self._example.items()),
        )
        best, sizes = None, self._example
        while self._has_time():
            last, sizes = sizes, self._fit({name: min(goal[name], 2 * max(size, 1)) for name, size in sizes.items()})
            if sizes == last:
                break
            if best is not None and previous.run.largest * growth > limit:
                break
            result = self._try_sizes(sizes, keep=sizes == goal)
            if result is None and best is not None:
                growth *= 4
            elif result is not None:
                growth = max(2.0, result.run.largest / max(previous.run.largest, 1))
                best = previous = result
            elif best is None and math.prod(sizes.values()) > 64 * math.prod(self._example.values()):
                break
        if best is not None and (settle or best.plan.sizes == goal):
            self._keep(best)
            return best
        return None

    def _aim(self, divisions: bool) -> None:
        """For each pair of numbers that the model compared or divided, look for sizes that reverse their order."""
        aimed = 0
        for number, turn in self._goals():
            site = self._watcher.sites[number]
            for sizes in itertools.islice(self._solutions(number, turn), 9 * (site.divides == divisions)):
                if aimed >= _MOST_AIMED:
                    break
                if self._tried.get(_key(sizes, "redrawn")) not in self.kept:
                    aimed += self._reach(number, sizes)

    def _reach(self, number: int, sizes: Sizes) -> bool:
        """Try sizes that are aimed at a site. Returns whether they were kept."""
        before, divides = len(self._covered), self._watcher.sites[number].divides
        decides = not divides and self._goes_one_way(self._line(number))
        result = self._approach(sizes, _LARGEST_TENSOR if decides else _LARGE_TENSOR)
        if result is not None:
            result.plan.watched |= len(self._covered) > before and not divides
        elif (
            decides
            and _key(sizes, "redrawn") not in self._tried
            and any(sizes[n] > 2 * s for n, s in self._example.items())
        ):
            self._too_large.setdefault(number, sizes)
        return result is not None

    def _goals(self) -> list[tuple[int, int]]:
        found = {
            (n, turn) for result in self.kept for n, pairs in result.run.pairs.items() for turn in range(len(pairs))
        }
        return sorted(found, key=lambda goal: (self._watcher.sites[goal[0]].divides, goal[1], goal[0]))

    def _points(self, number: int, turn: int) -> list[tuple[Sizes, float, float]]:
        return [
            (result.plan.sizes, *result.run.pairs[number][turn])
            for result in self._tried.values()
            if result is not None and turn < len(result.run.pairs.get(number, ()))
        ]

    def _solutions(self, number: int, turn: int) -> Iterator[Sizes]:
        """Sizes at which the pair should be in an order not seen yet. It looks again after each."""
        divides = self._watcher.sites[number].divides
        reached = self._points(number, turn)[0][0]
        for name in reached if reached != self._example and not divides else ():
            # It lies behind another test, so only sizes near the ones that got there tell how it moves.
            if len({first - second for _, first, second in self._points(number, turn)}) < 2:
                yield self._fit({**reached, name: reached[name] + (1 if self._is_batch(name) else 32)})
        for wanted in (1, -1, 0):
            points = self._points(number, turn)
            if len({first - second for _, first, second in points}) < 2:
                return
            home, first, second = points[0]
            moving = [
                name
                for name in home
                if any(_moved(home, s) == [name] and a - b != first - second for s, a, b in points)
            ]
            for group in [[name] for name in moving] + ([moving] if len(moving) > 1 else []) or [list(home)]:
                if (number, turn, wanted) in self._covered or (divides and wanted == -1):
                    break
                if divides and wanted == 0:
                    if isinstance(second, int) and second > 1 and all(b == second for _, _, b in points):
                        yield self._fit({name: -(-home[name] // second) * second for name in moving or home})
                    break
                line = [(s, a - b) for s, a, b in self._points(number, turn) if _moved(home, s) == group]
                sizes = _extrapolate(home, first - second, line, wanted)
                if sizes is not None and self._fit(sizes) != home:
                    yield self._fit(sizes)

    def _try_sizes(self, sizes: Sizes, watched: bool = False, keep: bool = True) -> _Result | None:
        result = self._try(sizes, "redrawn", watched, keep=keep)
        fussy = any(not tensor.is_floating_point() for tensor in self._call.example) or any(
            plan.sizes == self._example and plan.values == "redrawn" for plan in self.rejected
        )
        if result is None and fussy:
            result = self._try(sizes, "stretched", watched, keep=keep)
        return result

    def _try(
        self, sizes: Sizes, values: str, watched: bool = False, only_if_new: bool = False, keep: bool = True
    ) -> _Result | None:
        key = _key(sizes, values)
        if key not in self._tried:
            self._tried[key] = self._evaluate(Plan(sizes, values), listed=keep and not only_if_new)
        result = self._tried[key]
        if result is not None and keep:
            new_path = any(len(outcome) == 2 for outcome in result.outcomes - self._covered) and bool(self.kept)
            if new_path or not only_if_new:
                result.plan.watched |= watched or new_path
                self._keep(result)
        return result

    def _keep(self, result: _Result) -> None:
        if result not in self.kept:
            self.kept.append(result)
            self._covered |= result.outcomes
            # A strided size changes only on some probes, and the rules must see each one change.
            if changes := _changes(result.run, self.kept[0].run) - self._changed:
                self._changed |= changes
                result.plan.watched = True

    def _evaluate(self, plan: Plan, listed: bool) -> _Result | None:
        try:
            if not self._announce(plan):
                raise RuntimeError("it crashed the interpreter")
            tensors = inputs.make_inputs(self._call, plan.sizes, plan.values)
            started = time.process_time()
            with cpu_limit(20 + 200 * self.kept[0].seconds if self.kept else None):
                run, (outputs, _) = self._watcher.run(tensors, exporting=False, values=len(self.kept) < 6)
                telling, seconds = with_content(outputs), time.process_time() - started
                result = _Result(plan, run, seconds, self._outcomes(run), len(telling) == len(outputs))
                if self.kept and plan.sizes == self._example:
                    result.outcomes |= _new_numbers(run, self.kept[0].run)
                result.outcomes |= {("content", number) for number in telling}
                if self._watcher.guard.consulted:
                    self._watch_as_exported(result, tensors)
            if self._finite and not _all_finite(outputs):
                raise ValueError("the output holds NaN or infinity")
        except (Exception, OutOfTime, SystemExit) as error:
            plan.rejected = "it ran too long" if isinstance(error, OutOfTime) else describe(error)
            self.rejected += [plan] * listed
            return None
        return result

    def _watch_as_exported(self, result: _Result, tensors: list[torch.Tensor]) -> None:
        try:
            run = self._watcher.run(tensors, values=len(self.kept) < 6)[0]
        except Exception:
            return  # the graph will show this
        run.pairs = {**result.run.pairs, **run.pairs}
        result.run = run
        result.outcomes |= self._outcomes(run)

    def _outcomes(self, run: Run) -> set[Any]:
        sites = self._watcher.sites
        taken = {(n, way) for n, ways in run.decisions.items() if sites[n].role != "loop" for way in ways}
        orders = {
            (number, turn, order)
            for number, pairs in run.pairs.items()
            for turn, (first, second) in enumerate(pairs)
            for order in _orders(first, second, sites[number].divides)
        }
        return {*taken, *orders}


def _new_numbers(run: Run, example: Run) -> set[Any]:
    """At one size, a Python number can only change if it was read from a tensor."""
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


def _orders(first: float, second: float, divides: bool) -> list[int]:
    order = (first > second) - (first < second)
    return [order, 0] if divides and second and first % second == 0 else [order]


def _extrapolate(home: Sizes, gap: float, line: list[tuple[Sizes, float]], wanted: int) -> Sizes | None:
    """Sizes on a line through `home` at which the gap between two numbers has the sign that is wanted."""
    line = [(sizes, other) for sizes, other in line if other != gap and math.isfinite(other - gap)]
    if not line:
        return None
    sizes, other = max(line, key=lambda point: abs(point[1] - gap))
    share = gap / (gap - other)
    margin = wanted * (1 if other > gap else -1)  # towards `sizes`, or away
    goal = {}
    for name, size in home.items():
        exact = size + share * (sizes[name] - size)
        direction = margin * ((sizes[name] > size) - (sizes[name] < size))
        # A little beyond, and by a multiple of the example's own alignment, which the model may need.
        unit = math.gcd(size, sizes[name], 32) if direction else 1
        goal[name] = (round(exact * (1 + 0.05 * direction) / unit) + direction) * unit
    return goal if min(goal.values()) > -32 and max(goal.values()) < 2**31 else None


def _moved(home: Sizes, sizes: Sizes) -> list[str]:
    return [name for name in home if sizes[name] != home[name]]


def _key(sizes: Sizes, values: str) -> tuple[Any, ...]:
    return (*sizes.values(), values)


def _all_finite(outputs: list[Any]) -> bool:
    return all(bool(one.isfinite().all()) for one in outputs if torch.is_tensor(one) and one.is_floating_point())
