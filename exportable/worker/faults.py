"""Faults as the worker reports them."""

from __future__ import annotations

from dataclasses import dataclass, field

from .frames import Stack, is_installed

WARNINGS = ("target-warning", "untested-branch", "untested-output", "unknown-axis")
"""The kinds that are no bar to confirmation."""


@dataclass
class Place:
    stack: Stack
    cause: str


@dataclass
class Fault:
    kind: str
    message: str
    places: list[Place] = field(default_factory=list)
    advice: str = ""


def distinct(places: list[Place]) -> list[Place]:
    """The first place for each line, without those whose line is unknown."""
    places = [entry for place in places for entry in _with_own_line(place)]
    by_line = {place.stack[0]: place for place in reversed(places) if place.stack}
    return [place for place in places if place.stack and by_line[place.stack[0]] is place]


def _with_own_line(place: Place) -> list[Place]:
    """A line in an installed package is followed by the user's own line that calls it."""
    own = next((at for at, (path, _) in enumerate(place.stack) if not is_installed(path)), 0)
    return [place, Place(place.stack[own:], "this calls into the installed package")] if own else [place]
