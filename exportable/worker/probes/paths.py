"""Predicts which sizes take the model down the same path to a step, and which its own checks refuse."""

from __future__ import annotations

import math

from ..protocol.terms import Point, Term
from ..watch import checks
from ..watch.tape import Node, Tape
from .terms import RAISED, Grid, Terms, change


def ranked(points: list[Point], node: Node, tape: Tape, home: Point, terms: Terms) -> list[Point]:
    """Orders points to try, without the points that a check surely refuses.

    First come the nearest that get to the node as `home` did.
    """
    grid, at_home = Grid(points), Grid([home])
    departs: dict[Point, bool] = {}  # whether it leaves the path before it gets to the node
    refused: set[Point] = set()
    doubtful: set[Point] = set()  # it breaks a check after it has left the path; the other path may have that too
    tested: set[tuple[Term, bool]] = set()
    is_before = True
    for other in tape.nodes:
        is_before &= other.key != node.key and not (node.aids and other.position is node.position)
        test = terms.of(other) if other.decides and not other.aids else None
        if test is None or not test.axes or test.is_unknown:
            continue
        is_check = checks.is_check(other.position.line)
        is_binding = checks.must_hold(other.position.line) and type(other.value) is bool
        if (is_check and not is_binding) or (test, is_check) in tested:
            continue
        tested.add((test, is_check))
        (usual,) = at_home.values(test)
        for point, value in zip(points, grid.values(test)):
            if value is usual or not change(value, usual):
                continue
            if is_check or value is RAISED:
                (doubtful if point in departs else refused).add(point)
            else:
                departs.setdefault(point, is_before)
    return sorted(
        (point for point in points if point not in refused),
        key=lambda point: (point in doubtful, departs.get(point, False), distance(point, home)),
    )


def distance(point: Point, home: Point) -> float:
    return sum(abs(math.log((size + 1) / (old + 1))) for size, old in zip(point, home))
