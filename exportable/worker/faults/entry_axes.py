"""Faults of the dynamo exporter that concern a whole dynamic axis, and so are cured where the inputs enter."""

from __future__ import annotations

import inspect

from ..export.exporting import Attempt
from ..export.runtime import Outcome
from ..export.size_guards import unsolved_guards
from ..model.axes import Axis
from ..model.call import ExportCall
from ..protocol.verdicts import EntryAxis, Fault, Place
from .evidence import Evidence
from .interface import entry_line


def taken_for_one(evidence: Evidence, attempt: Attempt, outcomes: dict[int, Outcome]) -> None:
    call = evidence.call
    failing = [number for number, outcome in outcomes.items() if outcome.kind in ("wrong", "error")]
    for name, axis in call.axes.items():
        others = [{**call.example_sizes, name: size} for size in (2, 3, 64)]
        guards = [guard for guard in attempt.guards if not any(map(guard.holds, others))]
        if axis.example == 1 and guards and any(evidence.moves(number, name) for number in failing):
            places = (Place.at(guards[0].stack, f"the exporter assumed {guards[0]} here"),) if guards[0].stack else ()
            advice = f"Export with an example in which {name} is 2 or more."
            evidence.add(Fault("pinned-axis", f"the example's {name} is 1, which the exporter kept", places, advice))
            _note(evidence, "taken-for-one", name)


def unsolved(evidence: Evidence, attempt: Attempt) -> None:
    equations = unsolved_guards(attempt.error, attempt.guards)
    for name in dict.fromkeys(name for guard in equations for size in guard.symbols.values() for name in size.terms):
        _note(evidence, "unsolved", name)


def _note(evidence: Evidence, trouble: str, name: str) -> None:
    call = evidence.call
    if entry := entry_line(call):
        evidence.suspects.append([entry])
        evidence.entry_axes.append(EntryAxis(entry, trouble, name, _arguments(call, call.axes[name])))


def _arguments(call: ExportCall, axis: Axis) -> dict[str, int]:
    """Where the axis is in each argument that has it. Empty unless each of those is a plain tensor."""
    named = inspect.signature(call.model.forward).bind_partial(*call.args, **call.kwargs).arguments
    found = {name: use.dim for use in axis.uses for name, value in named.items() if value is call.example[use.tensor]}
    is_plain = len(found) == len(axis.uses) and all((use.scale, use.offset) == (1, 0) for use in axis.uses)
    return found if is_plain else {}
