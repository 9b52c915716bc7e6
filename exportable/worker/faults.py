"""Faults as the worker reports them."""

from __future__ import annotations

from dataclasses import dataclass, field

from .frames import Stack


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
    by_line = {place.stack[0]: place for place in reversed(places) if place.stack}
    return [place for place in places if place.stack and by_line[place.stack[0]] is place]
