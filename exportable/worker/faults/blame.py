"""Leads from the probes that a graph gets wrong to the lines that the exporter froze."""

from __future__ import annotations

import dataclasses
import re
from typing import Iterable, Iterator

from ..export.exporting import Attempt
from ..export.size_guards import SizeGuard
from ..model.axes import Sizes
from ..model.builders import BUILT_HERE
from ..protocol.verdicts import Fault, Line, Place
from ..watch.watcher import Watched, departs

_DECISIONS = {
    "test": "this test goes the other way for a failing input",
    "loop": "this loop runs a different number of times for a failing input",
    "choice": "Python's min or max picks the other number for a failing input",
}
_WARNINGS = (
    ("Python boolean", "a tensor or size is turned into a Python bool, so the graph holds the example's answer"),
    ("Python (integer|float|number|index|list)", "a tensor or size becomes a Python number, a constant in the graph"),
    ("NumPy", "the value leaves torch for NumPy, so it is a constant in the graph"),
    ("registered as constants", "a tensor made from Python numbers is a constant in the graph"),
    ("Iterating", "a loop over a tensor is unrolled for the example's length"),
    ("Using len", "len() of a tensor is a constant in the graph"),
)


def warning_cause(message: str) -> str:
    return next((cause for pattern, cause in _WARNINGS if re.search(pattern, message)), message.split(". ")[0])


def assumption_cause(guard: SizeGuard, is_checked: bool) -> str:
    cause = f"the exporter assumed {guard} here"
    return cause if is_checked else f"{cause}, and the graph does not check it"


def frozen_places(
    watched: Watched, attempt: Attempt, sizes: dict[int, Sizes], failing: list[int], checks_guards: bool
) -> list[Place]:
    """`sizes` has every probe that ran. Best are the lines that differ from the example on failing probes only."""
    passing = [number for number in sizes if number not in failing]
    stacks = {watched.statement(stack[0]): stack for _, stack in attempt.frozen}
    stacks.update({watched.statement(guard.stack[0]): guard.stack for guard in attempt.guards if guard.stack})
    scored: list[tuple[set[int], set[int], Place]] = []

    def suspect(place: Place, differing: list[int]) -> None:
        if set(differing) & set(failing):
            scored.append((set(differing) & set(failing), set(differing) & set(passing), place))

    paths = {number: path for number, path in watched.like_the_example().items() if number in sizes}
    example = watched.paths.get(0)
    for line, (role, ways) in example.decisions.items() if example else ():
        differing = [n for n, path in paths.items() if departs(ways, path.decisions.get(line, (role, ways))[1])]
        suspect(Place.at(stacks.get(line, [line]), _DECISIONS[role]), differing)
    for place, differing in frozen_numbers(watched, attempt):
        suspect(place, [number for number in differing if number in sizes])
    for guard in attempt.guards:
        cause = assumption_cause(guard, checks_guards)
        broken = [number for number in sizes if not guard.holds(sizes[number])]
        for place in (Place.at(guard.stack, cause), *guard.layers):
            suspect(place, broken)
    scored = [entry for entry in scored if entry[2].stack]
    scored.sort(key=lambda entry: len(entry[1]) / (len(entry[0]) + len(entry[1])))
    # A line that also differs on probes that are right is named only for failures that no better line explains.
    places: list[Place] = []
    explained: set[int] = set()
    for wrong, right, place in scored:
        if not right or (wrong - explained and len(wrong) >= len(right)):
            places.append(place)
            explained |= wrong
    return places


def frozen_numbers(watched: Watched, attempt: Attempt) -> Iterator[tuple[Place, list[int]]]:
    """Each line at which the tracer kept a number, with the probes on which that line has other numbers."""
    example = watched.paths.get(0)
    for message, stack in attempt.frozen:
        if example and "Python boolean" not in message and "Iterating" not in message:
            line = watched.statement(stack[0])
            numbers = example.numbers.get(line)
            differing = [
                n for n, path in watched.like_the_example().items() if path.numbers.get(line, numbers) != numbers
            ]
            yield Place.at(stack, warning_cause(message)), differing


def departures(watched: Watched, attempt: Attempt) -> set[int]:
    """The probes on which the model decides otherwise than on the example, at a line that the exporter froze."""
    stacks = [stack for _, stack in attempt.frozen] + [guard.stack for guard in attempt.guards if guard.stack]
    frozen = {watched.statement(stack[0]) for stack in stacks}
    example = watched.paths.get(0)
    return {
        number
        for line, (role, ways) in (example.decisions.items() if example else ())
        for number, path in watched.like_the_example().items()
        if line in frozen and departs(ways, path.decisions.get(line, (role, ways))[1])
    }


def tests_of_the_guard(watched: Watched, unguarded: list[int]) -> list[Line]:
    """The tests that go another way for these probes, which ran only with the export guard off, and for no other."""
    example = watched.paths.get(0)

    def departing(numbers: Iterable[int]) -> set[Line]:
        return {
            line
            for line, (role, ways) in (example.decisions.items() if example else ())
            for path in filter(None, map(watched.paths.get, numbers))
            if departs(ways, path.decisions.get(line, (role, ways))[1])
        }

    return sorted(departing(unguarded) - departing(watched.like_the_example()))


def departing_places(watched: Watched, number: int) -> list[Place]:
    """The statements that the exporter ran and that decide otherwise on this probe than on the example."""
    example, path = watched.paths.get(0), watched.like_the_example().get(number)
    return [
        Place.at([line], _DECISIONS[role])
        for line, (role, ways) in (example.decisions.items() if example else ())
        if path and departs(ways, path.decisions.get(line, (role, ways))[1]) and watched.may_have_been_exported(line)
    ]


def without_idle_layers(fault: Fault, watched: Watched) -> Fault:
    """A stack names only a layer's class. Of the layers of that class, those that were called are the suspects."""

    def was_called(place: Place) -> bool:
        run = watched.files.get(str(place.path))
        return any(
            span[0] == place.line and seen.called_with for span, seen in (run.expressions.items() if run else ())
        )

    built = [place for place in fault.places if place.cause.endswith(BUILT_HERE)]
    idle = [place for place in built if not was_called(place)] if any(map(was_called, built)) else []
    return dataclasses.replace(fault, places=tuple(place for place in fault.places if place not in idle))
