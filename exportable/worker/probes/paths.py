"""Predicts which sizes take the model down the same path to a step, and which its own checks refuse."""

from __future__ import annotations

import math
from typing import NamedTuple

from ..protocol.terms import Point, Term
from ..watch import checks
from ..watch.tape import Node, Tape
from .terms import RAISED, Grid, Terms, change


class _Course(NamedTuple):
    """How a run at some point would go, compared with one that was made."""

    departs_at: int | None = None
    """The number of the first test that goes the other way."""
    is_refused: bool = False
    is_doubtful: bool = False
    """It breaks a check after it has left the path. The other path may have that check too."""


class _Test(NamedTuple):
    term: Term
    is_check: bool


class Paths:
    """Many steps of a model turn at the same points, so the course at each point is worked out once."""

    def __init__(self, terms: Terms) -> None:
        self._terms = terms
        self._courses: dict[tuple[tuple[_Test, ...], Point], dict[Point, _Course]] = {}

    def ranked(self, points: list[Point], node: Node, tape: Tape, home: Point) -> list[Point]:
        """Orders points to try, without those that a check surely refuses.

        First come the nearest that get to the node as `home` did.
        """
        tests, count_before = self._tests(node, tape)
        courses = self._courses.setdefault((tests, home), {})
        courses.update(_follow(tests, home, [point for point in points if point not in courses]))

        def rank(point: Point) -> tuple[bool, bool, float]:
            course = courses[point]
            departs_before = course.departs_at is not None and course.departs_at < count_before
            return course.is_doubtful, departs_before, distance(point, home)

        return sorted((point for point in points if not courses[point].is_refused), key=rank)

    def _tests(self, node: Node, tape: Tape) -> tuple[tuple[_Test, ...], int]:
        """The run's tests of sizes, each once, and how many of them come before the node."""
        tests: dict[_Test, None] = {}
        is_before, count_before = True, 0
        for other in tape.nodes:
            is_before &= other.key != node.key and not (node.aids and other.position is node.position)
            term = self._terms.of(other) if other.decides and not other.aids else None
            if term is None or not term.axes or term.is_unknown:
                continue
            is_check = checks.is_check(other.position.line)
            if not is_check or (checks.must_hold(other.position.line) and type(other.value) is bool):
                tests[_Test(term, is_check)] = None
                count_before = len(tests) if is_before else count_before
        return tuple(tests), count_before


def _follow(tests: tuple[_Test, ...], home: Point, points: list[Point]) -> dict[Point, _Course]:
    courses = dict.fromkeys(points, _Course())
    grid, at_home = Grid(points), Grid([home])
    for number, (term, is_check) in enumerate(tests if points else ()):
        (usual,) = at_home.values(term)
        for point, value in zip(points, grid.values(term)):
            if value is usual or not change(value, usual):
                continue
            course = courses[point]
            if not is_check and value is not RAISED:
                courses[point] = course._replace(departs_at=number) if course.departs_at is None else course
            elif course.departs_at is None:
                courses[point] = course._replace(is_refused=True)
            elif not course.is_doubtful:
                courses[point] = course._replace(is_doubtful=True)
    return courses


def distance(point: Point, home: Point) -> float:
    return sum(abs(math.log((size + 1) / (old + 1))) for size, old in zip(point, home))
