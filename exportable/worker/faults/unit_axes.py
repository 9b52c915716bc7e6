"""A dynamic axis that is 1 in the example, which the dynamo exporter may take for always 1."""

from __future__ import annotations

import inspect

from ..export.exporting import Attempt
from ..export.runtime import Outcome
from ..model.axes import Axis
from ..model.call import ExportCall
from ..protocol import Fault, Place, UnitAxis
from ..system.frames import user_lines
from .evidence import Evidence


def explain(evidence: Evidence, attempt: Attempt, outcomes: dict[int, Outcome]) -> None:
    call = evidence.call
    failing = [number for number, outcome in outcomes.items() if outcome.kind in ("wrong", "error")]
    forward = inspect.unwrap(getattr(call.model, "forward", call.model))
    code = getattr(forward, "__code__", None)
    entry = user_lines([(code.co_filename, code.co_firstlineno)]) if code else []
    for name, axis in call.axes.items():
        others = [{**call.example_sizes, name: size} for size in (2, 3, 64)]
        guards = [guard for guard in attempt.guards if not any(map(guard.holds, others))]
        if axis.example == 1 and guards and any(evidence.moves(number, name) for number in failing):
            places = (Place.at(guards[0].stack, f"the exporter assumed {guards[0]} here"),) if guards[0].stack else ()
            advice = f"Export with an example in which {name} is 2 or more."
            evidence.add(Fault("pinned-axis", f"the example's {name} is 1, which the exporter kept", places, advice))
            evidence.suspects.append(entry)
            evidence.unit_axes += [UnitAxis(line, name, _arguments(call, axis)) for line in entry]


def _arguments(call: ExportCall, axis: Axis) -> dict[str, int]:
    """Where the axis is in each argument that has it. Empty unless each of those is a plain tensor."""
    named = inspect.signature(call.model.forward).bind_partial(*call.args, **call.kwargs).arguments
    found = {name: use.dim for use in axis.uses for name, value in named.items() if value is call.example[use.tensor]}
    is_plain = len(found) == len(axis.uses) and all((use.scale, use.offset) == (1, 0) for use in axis.uses)
    return found if is_plain else {}
