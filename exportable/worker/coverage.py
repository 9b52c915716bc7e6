"""What probes that all came out right have still not shown."""

from __future__ import annotations

from typing import Iterator

from . import overlay
from .call import ExportCall
from .compare import with_content
from .faults import Fault, Place
from .frames import Line
from .graph import Graph
from .reference import Reference

_MOST_PLACES = 6


def stray_axes(call: ExportCall, graph: Graph) -> Iterator[Fault]:
    """A key of `dynamic_axes` that names nothing. It may be meant for an input, which is then fixed."""
    keys, inputs = call.options.get("dynamic_axes") or (), call.options.get("input_names") or ()
    known = {*inputs, *(call.options.get("output_names") or ())}
    known |= {one.name for one in (*graph.model.graph.input, *graph.model.graph.output)}
    for key in [key for key in keys if key not in known][:1]:
        fixed = [name for name in inputs if name not in keys]
        message = f"dynamic_axes names {key!r}, which is not in input_names or output_names"
        if fixed or not call.axes:
            yield Fault("pinned-axis", f"{message}, and every axis{f' of {fixed[0]}' if fixed else ''} is fixed")
        else:
            yield Fault("unknown-axis", message)


def untested_branches(reference: Reference, frozen: set[Line]) -> Iterator[Fault]:
    """`frozen` holds the statements that the exporter decided for good."""
    found = [(line, reference.unreached.get((line[0], overlay.text_at(line)))) for line in sorted(frozen)]
    message = "the graph holds one branch of a test that no probe reversed"
    for kind, advice in (
        ("untested", "State the sizes that you serve with --axis, or export from an example nearer to those."),
        ("untested-branch", "If your inputs can reverse it, export from such an input too."),
    ):
        places = [Place([line], why.cause) for line, why in found if why and why.is_likely == (kind == "untested")]
        if places:
            yield Fault(kind, message, places[:_MOST_PLACES], advice)


def untested_outputs(reference: Reference, right: list[int]) -> Iterator[Fault]:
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


def untested_axes(call: ExportCall, reference: Reference, right: list[int], unstable: int) -> Iterator[Fault]:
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
