"""Chooses the worked example that goes with a fault, out of those in cures.md."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path

from exportable.verify.results import Cure, Fault

_SECTION = re.compile(r"^## (.+?)\n.*?<!-- for: (.+?) -->.*?```diff\n(.*?)```", re.DOTALL | re.MULTILINE)


@cache
def cures() -> list[tuple[re.Pattern[str], Cure]]:
    """Each with the pattern of the faults that it is for."""
    page = Path(__file__).with_suffix(".md").read_text(encoding="utf-8")
    return [(re.compile(pattern), Cure(title, diff.rstrip())) for title, pattern, diff in _SECTION.findall(page)]


def cure_for(fault: Fault, exporter: str) -> Cure | None:
    """The documented example that fits a fault. None for a kind of fault that no edit of the model cures."""
    place = fault.places[0] if fault.places else None
    described = " | ".join(
        [fault.kind, exporter, place.code if place else "", place.cause if place else "", fault.message]
    )
    return next((cure for pattern, cure in cures() if pattern.match(described)), None)
