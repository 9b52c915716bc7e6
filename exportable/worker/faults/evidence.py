"""What is known so far about one export call. Each step of its examination reads this and adds to it."""

from __future__ import annotations

import contextlib
import dataclasses
from typing import Iterable

from ..export.graph import Graph
from ..export.runtime import Outcome
from ..export.size_guards import SizeGuard
from ..model.axes import Sizes
from ..model.call import ExportCall
from ..probes.reference import Reference
from ..protocol.jobs import Progress, Setup
from ..protocol.verdicts import EntryAxis, Fault, Line, Numbers, Place, Stack
from ..system.isolation import isolated
from ..watch.watcher import Watched, Watcher
from .ignored import is_ignored

MOST_PLACES = 6
_MOST_WATCHED_FAILURES = 4
_CLEARABLE = ("lost-write", "frozen-value", "frozen-size", "frozen-branch", "carried-state", "wrong-inside", "untested")
_WARNINGS = ("ignored", "target-warning", "untested-branch", "untested-output", "unknown-axis")


class Evidence:
    def __init__(
        self, call: ExportCall, setup: Setup, progress: Progress, reference: Reference, watched: Watched | None
    ) -> None:
        self.call, self.setup, self.reference, self._watched = call, setup, reference, watched
        self.progress = progress
        self.is_original = watched is not None  # the reference was recorded from this very source
        self.tolerance = setup.tolerance or reference.tolerance
        self.graph: Graph | None = None
        self.error = ""
        self.captured_strictly = False  # see `Attempt`
        self.outcomes: dict[int, Outcome] = {}
        self.faults: list[Fault] = []
        self.warnings: list[Fault] = []
        self.notes = list(call.notes)
        self.suspects: list[Stack] = []  # where a fix may help, beside the places of the faults
        self.frozen: set[Line] = set()  # where the tracer warned
        self.guards: list[SizeGuard] = []
        self.unknown_guards: list[SizeGuard] = []  # those that cannot be worked out
        self.doubted: set[Line] = set()  # the tests of the export guard on the way to a failing node
        self.entry_axes: list[EntryAxis] = []
        self.numbers = Numbers()

    def add(self, *faults: Fault) -> None:
        """Records faults. An ignore comment on its line clears one that no output has shown."""
        for fault in faults:
            places = fault.places
            if fault.kind in _CLEARABLE:
                places = tuple(place for place in places if not is_ignored(place.stack, fault.kind))
                self.note_ignored([place for place in fault.places if place not in places], fault.kind)
                if fault.places and not places:
                    continue
                fault = dataclasses.replace(fault, places=places[:MOST_PLACES])
            (self.warnings if fault.kind in _WARNINGS else self.faults).append(fault)

    def note_ignored(self, places: Iterable[Place], kind: str) -> None:
        known = {place.stack[0] for warning in self.warnings if warning.kind == "ignored" for place in warning.places}
        for place in (place for place in places if place.stack[0] not in known):
            self.warnings.append(Fault("ignored", f"an ignore comment sets aside a fault of the kind {kind}", (place,)))

    def probes(self, kind: str) -> list[int]:
        return [number for number, outcome in self.outcomes.items() if outcome.kind == kind]

    def moves(self, number: int, name: str) -> bool:
        return self.reference.plans[number].sizes[name] != self.call.axes[name].example

    def guarded_statements(self, sizes: Iterable[Sizes]) -> set[Line] | None:
        """Where dynamo assumed what is false at some of these sizes. None for the tracer."""
        if not self.call.dynamo:
            return None
        sizes, statement = list(sizes), self.watch([]).statement
        return {statement(one.stack[0]) for one in self.guards if one.stack and not all(map(one.holds, sizes))}

    def watch(self, failing: list[int]) -> Watched:
        reference = self.reference
        numbers = [number for number in reference.accepted() if reference.plans[number].watched]
        numbers += [number for number in failing if number not in numbers][:_MOST_WATCHED_FAILURES]

        def watch() -> Watched:
            runs = {}
            with Watcher(self.call).installed() as watcher:
                for number in numbers:
                    for exporting in (True, False):
                        with contextlib.suppress(Exception):
                            runs[number] = watcher.run(reference.record(number).inputs, exporting, number < 4)[0]
                            break
                return watcher.report(runs)

        if self._watched is None or (failing and not self._watched.paths.keys() & set(failing)):
            self._watched = isolated(watch)
        return self._watched
