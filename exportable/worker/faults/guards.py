"""Accounts for what dynamo assumed about sizes: each guard is true wherever the graph is served, or gets a probe."""

from __future__ import annotations

import contextlib
from typing import Iterator

from ..export.size_guards import SizeGuard
from ..model.axes import Sizes
from ..model.call import ExportCall
from ..model.state import Snapshot
from ..probes.aiming import LIKELY_INPUT
from ..probes.inputs import input_elements
from ..probes.paths import distance
from ..probes.pool import Plan
from ..probes.turning import Range
from ..protocol.verdicts import Fault, Place
from ..system.frames import distinct
from ..system.isolation import Crashed, isolated
from ..watch import checks
from .evidence import Evidence

_MOST_PROBES = 8
_SMALL_INPUT, _LARGE_INPUT = 2**16, 2**22
_MOST_WORK = 10.0
_ALIGNMENTS = (1, 8, 32)


def add_guard_probes(evidence: Evidence) -> None:
    """Record the model at the nearest sizes that break the guards which every probe so far has met."""
    call, reference = evidence.call, evidence.reference
    probed = reference.probed_sizes()
    unbroken = [guard for guard in evidence.guards if all(map(guard.holds, probed))]
    served = _served(call)

    def record() -> list[Plan]:
        snapshot, count = Snapshot(call.model), len(reference.plans)
        for guard in sorted(unbroken, key=lambda guard: not guard.is_users):
            for sizes in _tries(evidence, guard, served):
                is_open = all(map(guard.holds, reference.probed_sizes()))
                has_room = guard.is_users or len(reference.plans) < count + _MOST_PROBES
                if is_open and has_room and all(plan.sizes != sizes for plan in reference.plans):
                    reference.add(call, Plan(sizes, "redrawn"))
                    snapshot.restore()
        return reference.plans

    if unbroken:
        with contextlib.suppress(Crashed):
            reference.plans = isolated(record)


def unsettled_guards(evidence: Evidence) -> Iterator[Fault]:
    """Faults for dynamo's guards on the user's own tests: those that cannot be worked out, and those that only dynamo
    ran and no probe broke.
    """
    call, watched = evidence.call, evidence.watch([])
    unknown = [guard for guard in evidence.unknown_guards if _is_users_test(guard)]
    if unknown:
        places = distinct(Place.at(guard.stack, f"the exporter assumed {guard} here") for guard in unknown)
        yield Fault("untested", "the graph rests on an assumption that could not be tied to the inputs' axes", places)
    probed, served = evidence.reference.probed_sizes(), _served(call)
    for guard in (guard for guard in evidence.guards if _is_users_test(guard) and all(map(guard.holds, probed))):
        path, line = watched.statement(guard.stack[0])
        if path in watched.files and line in watched.files[path].lines:
            continue  # the search for probes has accounted for it
        for sizes in _breaking(call, guard, served)[:1]:
            grown = [axis for name, axis in call.axes.items() if sizes[name] > axis.example]
            is_served = all(axis.is_bounded for axis in grown) or input_elements(call, sizes) <= LIKELY_INPUT
            if is_served and not _can_be_probed(evidence, guard, sizes):
                where = " ".join(f"{axis.name}={sizes[axis.name]}" for axis in grown)
                cause = f"the exporter assumed {guard} here, which is false at {where}, and that is too large to probe"
                bounds = " ".join(f"--axis {axis.name}={axis.least}:{sizes[axis.name] - 1}" for axis in grown)
                message = "the graph keeps the example's answer to a test of a size, and other sizes change that answer"
                advice = f"If you serve no such size, say so with {bounds}."
                yield Fault("untested", message, (Place.at(guard.stack, cause),), advice)


def _is_users_test(guard: SizeGuard) -> bool:
    return guard.is_users and bool(guard.stack) and not checks.is_check(guard.stack[0])


def _served(call: ExportCall) -> Range:
    axes = list(call.axes.values())
    return Range(axes, [at for at, axis in enumerate(axes) if any(use.dim for use in axis.uses)])


def _breaking(call: ExportCall, guard: SizeGuard, served: Range) -> list[Sizes]:
    """The sizes at which the guard is false, nearest first."""
    assert guard.term is not None
    home = tuple(call.example_sizes.values())
    points = sorted(served.changes(guard.term, home), key=lambda point: distance(point, home))
    return [dict(zip(call.axes, point)) for point in points]


def _tries(evidence: Evidence, guard: SizeGuard, served: Range) -> list[Sizes]:
    """The nearest, and for the user's own test also aligned ones, in case the model rejects that."""
    example, breaking = evidence.call.example_sizes, _breaking(evidence.call, guard, served)
    found = []
    for step in _ALIGNMENTS if _is_users_test(guard) else _ALIGNMENTS[:1]:
        aligned = (sizes for sizes in breaking if all((sizes[name] - example[name]) % step == 0 for name in sizes))
        if (sizes := next(aligned, None)) and _can_be_probed(evidence, guard, sizes):
            found.append(sizes)
    return found


def _can_be_probed(evidence: Evidence, guard: SizeGuard, sizes: Sizes) -> bool:
    """Torch's operators assume much that only picks a kernel, so their guards get only cheap probes."""
    call = evidence.call
    elements = input_elements(call, sizes)
    growth = elements / max(input_elements(call, call.example_sizes), 1)
    if growth <= 4:
        return True
    if not _is_users_test(guard):
        return elements <= _SMALL_INPUT
    is_affordable = growth * evidence.reference.tensor_work <= _MOST_WORK
    return elements <= _SMALL_INPUT or (elements <= _LARGE_INPUT and is_affordable)
