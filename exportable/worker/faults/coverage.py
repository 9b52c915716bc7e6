"""What probes that all came out right have still not shown."""

from __future__ import annotations

from typing import Iterator

from ..export.runtime import RANDOM
from ..model.axes import Sizes
from ..model.call import ExportCall
from ..model.state import Slot, Snapshot
from ..probes.aiming import Unreached
from ..probes.compare import with_content
from ..probes.randomness import DROPOUT, FOREIGN, foreign_state
from ..probes.reference import Reference, find_unreached
from ..protocol.verdicts import GUESS, Fault, Place, Stack
from ..system import overlay
from ..system.frames import distinct
from ..system.isolation import Crashed, isolated
from .carried_state import first_writers
from .escapes import check_escapes
from .evidence import MOST_PLACES, Evidence
from .frozen_sizes import check_frozen_sizes
from .guards import unsettled_guards
from .inside import check_inside


def check_coverage(evidence: Evidence) -> None:
    reference = evidence.reference
    right = evidence.probes("right")
    if reference.zero_weights and any(reference.plans[number].perturbed for number in evidence.outcomes):
        count, first = len(reference.zero_weights), reference.zero_weights[0]
        evidence.notes.append(
            f"Weights that are all zero ({count}, such as {first}) were also tried with random values."
        )
    evidence.add(*_unshared_noise(evidence))
    if evidence.faults:
        return
    unstable = len(evidence.probes("unstable"))
    if unstable:
        evidence.notes.append(
            f"On {unstable} inputs rounding noise alone changes the model's output. They do not count."
        )
    if evidence.graph:
        check_escapes(evidence, evidence.graph.folder)
        check_frozen_sizes(evidence)
        evidence.add(*_untested_branches(_unreached(evidence)), *unsettled_guards(evidence))
    evidence.add(*_untested_outputs(reference, right))
    evidence.add(*_untested_axes(evidence.call, reference, right, unstable))
    if not evidence.faults:
        check_inside(evidence)
    if not evidence.faults and reference.randomness.moves_outputs:
        evidence.notes.append("The model draws noise. On each input the graph was given the same draws.")


def _unshared_noise(evidence: Evidence) -> Iterator[Fault]:
    randomness, only_shapes = evidence.reference.randomness, "so only the outputs' shapes and types could be compared"
    if randomness.fault == DROPOUT:
        places = distinct([Place.at(randomness.stack, "this drops values at random, as in training")])
        yield Fault("random-model", f"dropout is on, {only_shapes}", places, "Call model.eval() before the export.")
    elif randomness.fault == FOREIGN:
        places = distinct(Place.at(stack, "this draws from Python or NumPy") for stack in _foreign_draws(evidence))
        message = "the outputs vary from call to call, and not by torch's own noise, so a graph cannot follow them"
        yield Fault("random-model", message, places, "Draw with torch, or pass the noise in as an input.")
    elif any(outcome.detail == RANDOM for outcome in evidence.outcomes.values()):
        draws = sorted(evidence.reference.record(0).draws, key=lambda draw: draw.kind != "other")
        places = distinct(Place.at(draw.stack, f"{GUESS}the model draws with `{draw.operator}` here") for draw in draws)
        message = f"the graph draws its noise differently from the model, {only_shapes}"
        yield Fault("random-model", message, places[:MOST_PLACES], "Pass the noise in as an input.")


def _foreign_draws(evidence: Evidence) -> list[Stack]:
    """The first line that moves Python's or NumPy's generator."""

    def find() -> list[Stack]:
        snapshot, generators = Snapshot(evidence.call.model), Slot(foreign_state, lambda _: None, None)
        try:
            return list(first_writers([generators], lambda: evidence.call.run(evidence.call.example)).values())
        finally:
            snapshot.restore()

    try:
        return isolated(find)
    except Crashed:
        return []


def _unreached(evidence: Evidence) -> list[Unreached]:
    """What the exporter froze and no probe made vary, at its lines in the source that was run."""
    found, statement = evidence.reference.unreached, evidence.watch([]).statement
    # The tracer fails on an original that takes only arrays, so the first search could not tell what it freezes.
    if not evidence.is_original and (evidence.call.arrays or any(one.bars for one in found)):
        found = find_unreached(evidence.call, evidence.reference)
    elif not evidence.is_original:  # a warning is not worth another search
        frozen = evidence.frozen | {guard.stack[0] for guard in evidence.guards if guard.stack}
        lines = {(line[0], overlay.text_at(line)): line for line in frozen}
        found = [one._replace(stack=[line]) for one in found if (line := lines.get((one.stack[0][0], one.text)))]

    def is_guarded(one: Unreached, sizes: Sizes) -> bool:
        guards = (guard for guard in evidence.guards if guard.stack and not guard.holds(sizes))
        return statement(one.stack[0]) in {statement(guard.stack[0]) for guard in guards}

    return [one for one in found if one.needs_guard_at is None or is_guarded(one, one.needs_guard_at)]


def _untested_branches(unreached: list[Unreached]) -> Iterator[Fault]:
    if barring := [one for one in unreached if one.bars]:
        places = distinct(Place.at(one.stack, one.cause) for one in barring)
        message = "Python computed something from a size, and the graph keeps the example's result for every size"
        yield Fault("untested", message, places, f"If you serve no such size, say so with {barring[0].bounds}.")
    if beyond := [one for one in unreached if not one.bars]:
        places = distinct(Place.at(one.stack, one.cause) for one in beyond)
        message = "the graph keeps the example's result for a size, which may change on inputs of over 2^26 elements"
        yield Fault("untested-branch", message, places[:MOST_PLACES])


def _untested_outputs(reference: Reference, right: list[int]) -> Iterator[Fault]:
    count = len(reference.record(0).outputs)
    silent = set(range(count))
    for number in right:
        silent -= with_content(reference.record(number).outputs) if silent else set()
    advice = "Export with trained weights and a real input."
    if len(silent) == count:
        message = "the model's outputs are empty, zero or NaN on every input, so they say nothing about the graph"
        yield Fault("untested", message, advice=advice)
    elif silent:
        yield Fault("untested-output", f"output {min(silent)} is empty, zero or NaN on every input", advice=advice)


def _untested_axes(call: ExportCall, reference: Reference, right: list[int], unstable: int) -> Iterator[Fault]:
    if unstable >= len(right):
        message = "the model's output changes under rounding noise on most inputs, so the graph cannot be judged"
        yield Fault("untested", message, advice="Use trained weights, or raise --tolerance.")
        return
    at_example = [plan for plan in reference.plans if plan.sizes == call.example_sizes]
    refused_values = next((plan.rejected for plan in at_example if plan.rejected), "")
    for name, axis in call.axes.items():
        moved = {number: plan for number, plan in enumerate(reference.plans) if plan.sizes[name] != axis.example}
        if not axis.optional and axis.least < axis.most and moved.keys().isdisjoint(right):
            refusal = next((plan.rejected for plan in moved.values() if plan.rejected), "")
            message = f"the axis {name} was only run at {axis.example}"
            if refusal and refusal == refused_values:
                advice = "Pass inputs of other sizes that the model takes, with --samples."
                yield Fault("untested", f"{message}: the model rejects the probes' values ({refusal})", advice=advice)
            elif refusal and all(plan.rejected for plan in moved.values()):
                why = f"the model rejects every other size that was tried ({refusal})"
                advice = f"Name the sizes that it takes with --axis {name}=MIN:MAX:STEP, or do not make it dynamic."
                yield Fault("untested", f"{message}: {why}", advice=advice)
            else:
                yield Fault("untested", f"{message}: no other size could be compared")
