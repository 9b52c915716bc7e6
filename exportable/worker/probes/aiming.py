"""Accounts for what Python did with sizes.

Each result that depends on a dynamic axis either varied between the probes, or is the same over the whole range that is
served, or gets a probe where it turns. What is left is reported.
"""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Collection, Iterator, NamedTuple

from ..model.axes import Sizes
from ..protocol.terms import Point, Term
from ..protocol.verdicts import Stack
from ..system import overlay
from ..watch import checks
from ..watch.tape import COMPARISONS, Node, Tape
from .float32 import in_float32, rounds_a_float
from .paths import Paths
from .pool import LARGE_TENSOR, Aim, Pool, Tried, moved_axes
from .terms import NOTABLE, RAISED, Grid, Terms, change, numbers_in
from .turning import Range

_MOST_AIMED, _MOST_SUGGESTED, _MOST_TRIES, _MOST_COMBINED = 48, 16, 4, 6
_MOST_FURTHER_TURNS, _MOST_ROUNDINGS = 3, 24
_SCANNED_SIZES = 33
_SMALL_TENSOR, _LARGEST_TENSOR = 2**18, 2**25
LIKELY_INPUT = 2**26


class Unreached(NamedTuple):
    """A result that was the same on every probe, and may differ on other inputs."""

    stack: Stack
    text: str
    """Of its line, since fixes move lines."""
    cause: str
    bounds: str = ""
    """The flags that would clear it."""
    bars: bool = False
    """Inputs of a size that people do serve give another result."""
    needs_guard_at: Sizes | None = None
    """With dynamo it is frozen only if the line has a guard that is false at these sizes."""


@dataclass
class _Goal:
    """One step of the model, in all the runs that took it."""

    node: Node
    homes: list[tuple[Node, Tape, Point]] = field(default_factory=list)
    change: float = 0.0
    tries: int = 0
    too_large: Point | None = None

    @property
    def is_met(self) -> bool:
        return self.change >= NOTABLE or (self.change > 0 and (self.node.decides or not self.node.escaped))


def _is_test(node: Node) -> bool:
    return (node.decides or type(node.value) is bool) and not node.aids


class Aiming:
    def __init__(self, pool: Pool) -> None:
        self.pool, self.axes, self.example = pool, pool.axes, pool.example
        self._terms = Terms()
        self._paths = Paths(self._terms)
        self._goals: dict[Any, _Goal] = {}
        sides = [at for at, name in enumerate(self.axes) if not pool.is_batch(name)]
        self._range = Range(list(self.axes.values()), sides)
        self._learnt: set[Tried] = set()
        self._counted: set[Tried] = set()
        self._settled: set[Term] = set()
        self._aimed = {False: 0, True: 0}
        self._further_turns: dict[tuple[Any, ...], set[Any]] = {}

    def aim(self, suggestions: bool = False) -> None:
        """Probe where a result turns that has not varied yet. `suggestions` are thresholds and remainders."""
        most = _MOST_SUGGESTED if suggestions else _MOST_AIMED
        while True:
            before = len(self.pool.tried)
            for goal in self._open_goals():
                if goal.node.aids == suggestions and (self.pool.has_budget() or not suggestions):
                    self._pursue(goal, may_run=self._aimed[suggestions] < most)
            if len(self.pool.tried) == before:
                return

    def combine(self) -> None:
        """Two tests may each have gone both ways, and matter only together: `tall = ...`, `if tall and narrow`."""
        if not any(map(self.pool.goes_one_way, self.pool.tests())):
            return
        tape, home = self.pool.kept[0].tapes[0], self._point(self.example)
        terms = {self._terms.of(node): node for node in tape.nodes if node.decides and not self._is_check(node)}
        turns = [self._turns(term, node, tape, home)[:1] for term, node in terms.items() if len(term.axes) == 1]
        moves = [self._moves(point, home) for found in turns for point, _ in found]
        pairs = [{**a, **b} for a, b in itertools.combinations(moves, 2) if a.keys().isdisjoint(b)]
        for moved in pairs[:_MOST_COMBINED]:
            result = self.pool.approach(self.pool.fit(moved), LARGE_TENSOR, keep=False)
            if result is not None:
                self.pool.try_values(result.plan.sizes, result.plan.values, only_if_new=True)

    def try_roundings(self) -> None:
        """Each rounded float gets a probe at which a graph that holds it in float32 would round it otherwise."""
        self._learn()
        tape, home = self.pool.kept[0].tapes[0], self._point(self.example)
        rounded = {self._terms.of(node): node for node in tape.nodes if rounds_a_float(node) and not node.aids}
        known = [(term, node) for term, node in rounded.items() if term.axes and not term.is_unknown]
        for term, node in known[:_MOST_ROUNDINGS]:
            narrow = in_float32(term)
            probed = Grid([self._point(result.plan.sizes) for result in self.pool.kept])
            differs = Term(change, (term, narrow))
            if any(value is not RAISED and value for value in probed.values(differs)):
                continue
            points = [point for point, _ in self._turns(differs, node, tape, home)]
            for tries in range(_MOST_TRIES):
                point = self._untried(points, home, tries)
                if not point or self.pool.approach(dict(zip(self.axes, point)), LARGE_TENSOR):
                    break

    def try_listed_sizes(self) -> None:
        """A model that has taken only one size of an axis may look it up in a table. The other keys are tried."""
        pool = self.pool
        for name, size in self.example.items():
            if any(result.plan.sizes[name] != size for result in pool.kept):
                continue
            listed = [
                number
                for node in pool.kept[0].tapes[0].nodes
                if any(type(arg) is Node and arg.function is None and arg.value == size for arg in node.args)
                for table in node.args
                if isinstance(table, Collection) and not isinstance(table, str)
                for number in numbers_in(table)
                if type(number) is int and number > 0 and number != size
            ]
            for number in list(dict.fromkeys(listed))[:_MOST_TRIES]:
                if pool.affords(sizes := pool.fit({name: number})):
                    pool.try_sizes(sizes, watched=True)

    def try_empty_axes(self) -> None:
        """An axis is 0 only where the model asks for that."""
        for node in (goal.node for goal in self._open_goals() if goal.node.function in COMPARISONS):
            first, second = map(self._terms.of, node.args)
            if first.axis is not None and second.function is None and change(second.value, 0) == 0:
                name = list(self.axes)[first.axis]
                if not self.axes[name].limited and node.position.line in node.position.stack:
                    self.pool.try_values({**self.example, name: 0}, "redrawn", only_if_new=True)

    def scan(self, groups: list[list[str]]) -> None:
        """A test that got its numbers in a way that was not followed is met by trying."""
        for step, group in itertools.product(range(2, _SCANNED_SIZES), groups):
            if not self.pool.has_budget() or not self._has_unexplained_test():
                return
            self.pool.try_values(
                self.pool.fit({name: self.example[name] + step for name in group}), "redrawn", only_if_new=True
            )

    def unreached(self) -> list[Unreached]:
        pool, found = self.pool, []
        for goal in self._open_goals():
            node, term = goal.node, self._terms.of(goal.node)
            if node.aids or not (goal.too_large or term.is_unknown) or self._is_check(node):
                continue
            if term.needs_values:  # the tests of values are accounted for once there is a graph
                continue
            if node.key not in self._usual:  # it lies in an arm that the graph does not hold
                found += [self._explain(goal, term)] if node.escaped else []
            elif pool.call.dynamo:
                sizes = goal.too_large and dict(zip(self.axes, goal.too_large))
                found += [self._explain(goal, term)._replace(needs_guard_at=sizes)] if sizes else []
            elif pool.watcher.trace().froze(node):
                found.append(self._explain(goal, term))
        return found

    @cached_property
    def _usual(self) -> set[Any]:
        """The steps of the example's own path."""
        return {node.key for tape in self.pool.kept[0].tapes for node in tape.nodes}

    def _explain(self, goal: _Goal, term: Term) -> Unreached:
        stack, names = goal.node.position.stack, list(self.axes)
        text = overlay.text_at(stack[0])
        if goal.too_large is None:
            axes = [self.axes[names[axis]] for axis in sorted(term.axes)]
            bounds = " ".join(f"--axis {axis.name}=MIN:MAX" for axis in axes)
            cause = "a size goes into compiled code here, whose result is not known for other sizes"
            return Unreached(stack, text, cause, bounds, not all(axis.is_bounded for axis in axes))
        sizes = dict(zip(names, goal.too_large))
        grown = [self.axes[name] for name in names if sizes[name] > self.example[name]]
        alone = {
            name: 1 if self.pool.is_batch(name) and size <= self.example[name] else size for name, size in sizes.items()
        }
        is_served = all(axis.is_bounded for axis in grown) or self.pool.input_elements(alone) <= LIKELY_INPUT
        bounds = " ".join(f"--axis {axis.name}={axis.least}:{sizes[axis.name] - 1}" for axis in grown)
        cause = f"the result of this line first changes at {self._text(goal.too_large)}, which is too large to probe"
        return Unreached(stack, text, cause, bounds, is_served)

    def _open_goals(self) -> Iterator[_Goal]:
        self._learn()
        for goal in list(self._goals.values()):
            self._learn()
            if not goal.is_met and goal.node.position.stack:
                yield goal

    def _learn(self) -> None:
        """Any run shows how sizes follow the axes. Only one that is kept tests the graph."""
        if len(self._learnt) + len(self._counted) == self.pool.accepted + len(self.pool.kept):
            return
        for result in filter(None, self.pool.tried.values()):
            point = self._point(result.plan.sizes)
            for tape in result.tapes if result not in self._learnt else ():
                self._terms.learn(point, tape)
            self._learnt.add(result)
        for result in (result for result in self.pool.kept if result not in self._counted):
            self._counted.add(result)
            for tape in result.tapes:
                for node in tape.nodes:
                    goal = self._goals.setdefault(node.key, _Goal(node))
                    if not goal.is_met:
                        goal.change = max(goal.change, change(node.value, goal.node.value))
                        goal.homes.append((node, tape, self._point(result.plan.sizes)))

    def _pursue(self, goal: _Goal, may_run: bool) -> None:
        if goal.tries >= _MOST_TRIES or goal.too_large or self._is_endless(goal.node):
            return
        if may_run and not goal.node.aids:
            self._try_neighbours(goal)
        ways = {self._terms.of(node): (node, tape, home) for node, tape, home in reversed(goal.homes)}
        for term, (node, tape, home) in reversed(ways.items()):
            if not term.axes or term.is_unknown or term in self._settled:
                continue
            turns = self._turns(term, node, tape, home)
            largest = max((amount for _, amount in turns), default=0)
            enough = 0 if node.decides else min(NOTABLE, largest / 2)
            point = self._untried([point for point, amount in turns if amount >= enough], home, goal.tries)
            if point and (goal.change == 0 or goal.change < enough):
                self._reach(goal, term, turns[0][0], point, may_run)
                return

    def _is_endless(self, node: Node) -> bool:
        """Each probe that gives `while reach < n` one more turn brings the test of the next, at twice the size."""
        if node.key in self._usual:
            return False
        turns = self._further_turns.setdefault((*node.position.stack, node.site, node.function), set())
        if len(turns) < _MOST_FURTHER_TURNS:
            turns.add(node.key)
        return node.key not in turns

    def _try_neighbours(self, goal: _Goal) -> None:
        """Behind a rare branch, sizes have been seen too seldom to tell how they move."""
        node, _, home = goal.homes[0]
        if self.pool.is_costly(dict(zip(self.axes, home))) and (self._is_check(node) or not node.escaped):
            return
        for axis in sorted(self._terms.unmoved_axes(node)) if home != self._point(self.example) else ():
            name, sizes = list(self.axes)[axis], dict(zip(self.axes, home))
            for size in (sizes[name] + self.example[name], sizes[name] - 1, sizes[name] + 1):
                if self.pool.has_budget() and axis in self._terms.unmoved_axes(node):
                    self.pool.try_sizes(self.pool.fit({**sizes, name: size}), keep=False)
                    self._learn()

    def _turns(self, term: Term, node: Node, tape: Tape, home: Point) -> list[tuple[Point, float]]:
        """The points at which the term changes, and by how much. First come the nearest that take the same path."""
        if self._is_check(node):
            return []
        changes = self._range.changes(term, home)
        if not changes:
            self._settled.add(term)
            return []
        return [(point, changes[point]) for point in self._paths.ranked(list(changes), node, tape, home)]

    def _untried(self, points: list[Point], home: Point, tries: int) -> Point | None:
        """The next point to try.

        After one that the model refused, it is aligned as the accepted ones are, or more so.
        """
        tried = {key[:-1] for key, result in self.pool.tried.items() if result is None or result in self.pool.kept}
        points = [point for point in points if point not in tried]
        learnt = [self.pool.stride(name) for name in self.axes]
        for strides in (learnt, [8] * len(home), [32] * len(home), home)[max(0, tries - 1) :] if tries else ():
            for point in points:
                if all((size - old) % max(stride, 1) == 0 for size, old, stride in zip(point, home, strides)):
                    return point
        return points[0] if points else None

    def _reach(self, goal: _Goal, term: Term, turn: Point, point: Point, may_run: bool) -> None:
        pool, node, sizes = self.pool, goal.node, dict(zip(self.axes, point))
        if node.aids and pool.is_costly(sizes) and not pool.affords(sizes):
            goal.too_large = turn
            return
        limit = _LARGEST_TENSOR if node.escaped and not node.aids else LARGE_TENSOR
        is_near = pool.input_elements(sizes) <= 2 * pool.input_elements(self.example)
        if not may_run:
            goal.too_large = turn if not goal.tries and not is_near else None
            return
        if pool.input_elements(sizes) > limit:
            limit = 0 if node.aids else _SMALL_TENSOR  # only far enough to be sure of the formula
        before = len(pool.tried)
        is_lean = bool(limit) and not goal.tries and pool.is_costly(sizes)
        if is_lean:
            sizes, result = self._one_lean_probe(node, term, sizes, limit)
        elif is_near:
            result = pool.try_sizes(sizes, keep=False)
        else:
            result = pool.approach(sizes, limit, keep=False) if limit else None
        self._aimed[node.aids] += len(pool.tried) > before
        self._learn()
        if result:
            values = [other.value for tape in result.tapes for other in tape.nodes if other.key == node.key]
            if any(change(value, node.value) for value in values):
                line = node.position.stack[0]
                result.plan.aim = result.plan.aim or Aim(node.position.stack, overlay.text_at(line), self._text(turn))
                result.plan.watched |= not node.aids
                pool.keep(result)
                if _is_test(node) and not is_lean:
                    self._go_beyond(node, result)
                return
            pool.try_values(result.plan.sizes, result.plan.values, only_if_new=True)
        elif not pool.rejects(sizes) and any(self._terms.of(one) is term for one, _, _ in goal.homes):
            goal.too_large = turn
        goal.tries += 1

    def _one_lean_probe(self, node: Node, term: Term, turn: Sizes, limit: int) -> tuple[Sizes, Tried | None]:
        """Tries a costly threshold with a single probe well past it, whose other axes are as small as can be."""
        pool, names = self.pool, list(self.axes)
        needed = {*moved_axes(self.example, turn), *(names[axis] for axis in term.axes)}
        small = pool.smallest_beside(needed)
        if small and any(other.key == node.key for tape in small.tapes for other in tape.nodes):
            turn = {name: turn[name] if name in needed else small.plan.sizes[name] for name in names}
        beyond = self._beyond(term, turn, needed) if _is_test(node) else None
        result = pool.approach(beyond, limit, keep=False) if beyond else None
        return turn, result or pool.approach(turn, limit, keep=False)

    def _go_beyond(self, node: Node, reached: Tried) -> None:
        sizes = self._beyond(self._terms.of(node), reached.plan.sizes, self.axes)
        if sizes and (result := self.pool.try_sizes(sizes, watched=True)):
            result.plan.aim = result.plan.aim or reached.plan.aim

    def _beyond(self, term: Term, turn: Sizes, names: Collection[str]) -> Sizes | None:
        """Sizes a quarter further on along these axes, if the term is the same there.

        At the threshold itself the two arms often agree, as `min(n, 512)` and `n` nearly do at 513.
        """
        pool, sizes = self.pool, dict(turn)
        for name in set(moved_axes(self.example, sizes)).intersection(names):
            step = pool.stride(name) * math.ceil(sizes[name] / 4 / pool.stride(name))
            sizes[name] += step if sizes[name] > self.example[name] else -step
        sizes = pool.fit(sizes)
        here, there = Grid([self._point(turn), self._point(sizes)]).values(term)
        return None if term.is_unknown or change(here, there) else sizes

    def _has_unexplained_test(self) -> bool:
        """Whether a test has always gone one way, although a number in its statement follows the sizes."""
        moving = {self.pool.line(number) for number, axis in self.pool.changed if axis is None}
        nodes = (goal.node for goal in self._goals.values() if goal.node.decides)
        followed = {self.pool.watcher.statement(node.position.line) for node in nodes}
        return any(map(self.pool.goes_one_way, moving & self.pool.tests() - followed))

    def _is_check(self, node: Node) -> bool:
        return checks.is_check(node.position.line)

    def _point(self, sizes: Sizes) -> Point:
        return tuple(sizes[name] for name in self.axes)

    def _moves(self, point: Point, home: Point) -> Sizes:
        sizes = dict(zip(self.axes, point))
        return {name: sizes[name] for name in moved_axes(dict(zip(self.axes, home)), sizes)}

    def _text(self, point: Point) -> str:
        return " ".join(f"{name}={size}" for name, size in self._moves(point, self._point(self.example)).items())
