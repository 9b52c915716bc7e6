"""What probes that all came out right have still not shown."""

from __future__ import annotations

from typing import Iterator

from ..model.call import ExportCall
from ..probes.compare import with_content
from ..probes.reference import Reference
from ..protocol import Fault, Line, Place
from ..system import overlay
from .evidence import MOST_PLACES, Evidence


def check_coverage(evidence: Evidence) -> None:
    reference = evidence.reference
    right = evidence.probes("right")
    if reference.zero_weights and any(reference.plans[number].perturbed for number in evidence.outcomes):
        count, first = len(reference.zero_weights), reference.zero_weights[0]
        evidence.notes.append(f"Weights that are all zero ({count}, such as {first}) were also tried perturbed.")
    if reference.random:
        advice = "Call model.eval(), or pass the noise in as an input."
        message = "the model is random, so only the shapes and types of its outputs could be compared"
        evidence.add(Fault("random-model", message, advice=advice))
    if evidence.faults:
        return
    unstable = len(evidence.probes("unstable"))
    if unstable:
        evidence.notes.append(
            f"On {unstable} inputs rounding noise alone changes the model's output. They do not count."
        )
    if reference.unreached:
        statement_of = evidence.watch([]).statement_of
        frozen = {(line[0], statement_of.get(line, line[1])) for line in evidence.frozen | evidence.guarded}
        evidence.add(*_untested_branches(reference, frozen))
    evidence.add(*_untested_outputs(reference, right))
    evidence.add(*_untested_axes(evidence.call, reference, right, unstable))


def _untested_branches(reference: Reference, frozen: set[Line]) -> Iterator[Fault]:
    """`frozen` holds the statements that the exporter decided for good."""
    found = [(line, reference.unreached.get((line[0], overlay.text_at(line)))) for line in sorted(frozen)]
    message = "the graph holds one branch of a test that no probe reversed"
    for kind, advice in (
        ("untested", "State the sizes that you serve with --axis, or export from an example nearer to those."),
        ("untested-branch", "If your inputs can reverse it, export from such an input too."),
    ):
        places = [Place.at([line], why.cause) for line, why in found if why and why.is_likely == (kind == "untested")]
        if places:
            yield Fault(kind, message, tuple(places[:MOST_PLACES]), advice)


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
    for name, axis in call.axes.items():
        moved = {number: plan for number, plan in enumerate(reference.plans) if plan.sizes[name] != axis.example}
        if not axis.optional and axis.least < axis.most and moved.keys().isdisjoint(right):
            refusal = next((plan.rejected for plan in moved.values() if plan.rejected), "")
            why = (
                f"the model rejects every other size that was tried ({refusal})"
                if refusal
                else "no other size could be compared"
            )
            advice = f"Name the sizes that it takes with --axis {name}=MIN:MAX:STEP, or do not make it dynamic."
            yield Fault("untested", f"the axis {name} was only run at {axis.example}: {why}", advice=advice)
