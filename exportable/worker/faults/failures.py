"""Turns an export that fails, or a graph that fails on probes, into a fault with the lines behind it."""

from __future__ import annotations

import re

from ..export import size_guards
from ..export.exporting import Attempt
from ..export.graph import Graph
from ..export.runtime import RANDOM, Outcome, gist
from ..export.shared_noise import draws_noise
from ..model.builders import layer_places
from ..model.call import ExportCall
from ..model.serving import CPU
from ..probes.pool import moved_axes
from ..protocol.verdicts import Fault, Place, axis_failing_only_at_one
from ..system.frames import distinct
from ..watch import checks
from . import blame, causes, interface, runtimes
from .escapes import outside_writes
from .evidence import MOST_PLACES, Evidence
from .ignored import has_comment_for, is_ignored

_MOST_EXPLAINED = 4
_NODE_FAILS = "the {} node that this line makes fails"
_NOTABLE_ERROR, _NOTABLE_FACTOR = 1e-5, 100


def explain_export_error(evidence: Evidence, attempt: Attempt) -> None:
    evidence.error = attempt.error
    places = list(attempt.places)
    if not places and re.search("dynamic_(shapes|axes)", attempt.error):
        places = interface.starred_inputs(evidence)
    if not places and "is mutated" in attempt.error:
        cause = "this writes to a tensor that the exporter takes for a constant"
        places = [Place.at(stack, cause) for stack in outside_writes(evidence)]
    if not places:
        broken = _broken(evidence, attempt)
        places = [Place.at(guard.stack, f"the exporter assumed {guard} here") for guard in broken]
        places += [Place.at(stack, blame.warning_cause(message)) for message, stack in attempt.frozen]
        places = causes.as_guesses(places)
    evidence.suspects += [stack for _, stack in attempt.frozen] + [guard.stack for guard in _broken(evidence, attempt)]
    evidence.suspects += [place.stack for place in attempt.places]
    evidence.add(Fault("export-fails", f"the export fails: {attempt.error}", distinct(places)[:MOST_PLACES]))


def _warned_places(attempt: Attempt) -> list[Place]:
    warned = [(message, stack) for message, stack in attempt.frozen if not checks.is_check(stack[0])]
    return [Place.at(stack, blame.warning_cause(message)) for message, stack in warned]


def _broken(evidence: Evidence, attempt: Attempt) -> list[size_guards.SizeGuard]:
    """The guards that some input that the model accepts makes false, those that most do first."""
    probed = evidence.reference.probed_sizes()
    counted = [(sum(not guard.holds(sizes) for sizes in probed), guard) for guard in attempt.guards]
    return [guard for count, guard in sorted(counted, key=lambda entry: -entry[0]) if count]


def explain_load_error(evidence: Evidence, graph: Graph, message: str) -> None:
    evidence.error, call = gist(message), evidence.call
    name = "torch" if call.is_program else call.runtime.name
    places = _node_places(call, graph, message, name + " cannot load the {} node that this line makes")
    places = interface.returned_input(evidence, message) or places
    advice = (
        runtimes.bfloat16_advice(evidence, graph, message)
        or runtimes.lower_optimization(evidence, graph, [0])
        or runtimes.right_elsewhere(evidence, graph, [0])
    )
    evidence.add(Fault("does-not-load", f"{name} cannot load the graph: {evidence.error}", places, advice))


def distrust_departures(evidence: Evidence, attempt: Attempt, outcomes: dict[int, Outcome]) -> None:
    """Just past a threshold, a frozen branch can be wrong by less than the tolerance. It still stands out."""
    errors = {number: one.error or 0.0 for number, one in outcomes.items() if one.kind == "right"}
    excused = {number for number, one in outcomes.items() if one.kind == "unstable" and one.detail != RANDOM}
    is_notable = not evidence.setup.tolerance and max(errors.values(), default=0.0) > _NOTABLE_ERROR
    departing = blame.departures(evidence.watch([]), attempt) if is_notable or excused else set()
    for number in departing & excused:
        outcomes[number] = Outcome("wrong", "the output differs, and the model takes another branch there")
    usual = max((error for number, error in errors.items() if number not in departing), default=evidence.tolerance)
    for number in departing & errors.keys() if is_notable else ():
        if errors[number] > max(_NOTABLE_ERROR, _NOTABLE_FACTOR * usual):
            detail = f"the output is off by {errors[number]:.0e}, against only {usual:.0e} on the example's branch"
            outcomes[number] = Outcome("wrong", detail, errors[number])
    if is_notable and (attempt.frozen or attempt.guards):
        _distrust_frozen_numbers(evidence, attempt, outcomes)


def _distrust_frozen_numbers(evidence: Evidence, attempt: Attempt, outcomes: dict[int, Outcome]) -> None:
    """A frozen size can scramble values that are all much alike. It must show near the example: rounding grows."""
    plans, example = evidence.reference.plans, evidence.call.example_sizes
    errors = {number: one.error or 0.0 for number, one in outcomes.items() if one.kind == "right"}
    usual = max((error for number, error in errors.items() if plans[number].sizes == example), default=1.0)
    notable = [number for number, error in errors.items() if error > max(_NOTABLE_ERROR, _NOTABLE_FACTOR * usual)]
    near = [n for n in notable if all(size <= 2 * example[name] for name, size in plans[n].sizes.items())]
    if not near:
        return
    moved = {number for _, differing in blame.frozen_numbers(evidence.watch(near), attempt) for number in differing}
    if any(n in moved or not all(guard.holds(plans[n].sizes) for guard in attempt.guards) for n in near):
        for number in notable:
            detail = f"the output is off by {errors[number]:.0e}, against only {usual:.0e} at the example's size"
            outcomes[number] = Outcome("wrong", detail, errors[number])


def pinned_axes(evidence: Evidence, graph: Graph) -> list[str]:
    call = evidence.call
    shapes = [one.type.tensor_type.shape.dim for one in graph.model.graph.input][: len(call.example)]
    if not call.dynamo or len(shapes) < len(call.example):  # the tracer labels whatever it is asked to
        return []
    return [
        name
        for name, axis in call.axes.items()
        if any(
            use.dim < len(shapes[use.tensor]) and shapes[use.tensor][use.dim].HasField("dim_value") for use in axis.uses
        )
    ]


def explain_failures(
    evidence: Evidence, graph: Graph, attempt: Attempt, outcomes: dict[int, Outcome], pinned: list[str]
) -> None:
    failing = [number for number, outcome in outcomes.items() if outcome.kind in ("wrong", "error")]
    for name in pinned:
        axis = evidence.call.axes[name]
        if axis.optional:
            evidence.notes.append(f"The exporter fixed the axis {name} at {axis.example}, as Dim.AUTO allows.")
        elif any(evidence.moves(number, name) for number in failing):
            evidence.add(_pinned_fault(evidence, name, attempt))
    failing = [number for number in failing if not any(evidence.moves(number, name) for name in pinned)]
    if not failing:
        if evidence.call.runtime.provider != CPU and 0 in outcomes:
            runtimes.check_provider(evidence, graph)
        return
    evidence.progress("looking for the cause")
    # What is wrong at the example's own size has nothing to do with sizes, so that is told first.
    failing.sort(key=lambda number: evidence.reference.plans[number].sizes != evidence.call.example_sizes)
    first = outcomes[failing[0]]
    kind, verb = ("wrong-output", "is wrong") if first.kind == "wrong" else ("runtime-error", "fails")
    where = causes.describe_probe(evidence, failing[0])
    message = f"the graph {verb} on {len(failing)} of {len(outcomes)} inputs; {where}, {first.detail}"
    suspects = _suspects(evidence, attempt, outcomes, failing)
    found = causes.find_causes(evidence, {n: outcomes[n].error for n in _worth_explaining(evidence, failing)})
    is_clear = first.error is None or first.error > evidence.tolerance  # else any other run would count as right
    is_unexplained = not suspects and not any(found.shown.values())
    if is_clear and is_unexplained and (advice := runtimes.lower_optimization(evidence, graph, failing)):
        evidence.add(Fault(kind, message, advice=advice))
        return
    evidence.suspects += [place.stack for place in suspects]
    if evidence.watch(failing).only_the_guard_stops(failing):
        # A fix behind these tests of the guard may give way to another, but the failing node tells more.
        tests = blame.tests_of_the_guard(evidence.watch(failing), failing)
        evidence.doubted.update(tests)
        evidence.suspects += [[line] for line in tests]
        suspects = []
    places = _shown_places(evidence, graph, attempt, outcomes, failing, found)
    if found.shown.get(failing[0]):
        suspects = []  # if one of them is guilty too, it will be shown once this is cured
    elif not places and not suspects and failing[0] != 0:  # on the example, what was frozen is right
        suspects = _warned_places(attempt)
    watched = evidence.watch([])
    suspects = [
        place
        for place in suspects
        if watched.statement(place.stack[0]) not in found.cleared and watched.may_have_been_exported(place.stack[0])
    ]
    evidence.suspects += [place.stack for place in places + suspects]
    if len(set(map(id, evidence.call.example))) < len(evidence.call.example):
        advice = "The script passes one tensor as two inputs, which the exporter takes for one. Pass a copy."
    elif evidence.call.is_program:
        only_refuses = all(outcomes[number].kind == "error" for number in failing)
        advice = _narrower_range(evidence, failing) if only_refuses else ""
    else:
        advice = runtimes.right_elsewhere(evidence, graph, failing) if is_clear else ""
    advice = advice or _serving_from_two(evidence, failing)
    if places and not advice and all(_has_unusual_values(evidence, number) for number in failing):
        advice = f"If your inputs never hold such values, say so with `# exportable: ignore[{kind}]` on that line."
    evidence.add(Fault(kind, message, distinct(places + causes.as_guesses(suspects))[:MOST_PLACES], advice))


def excuse_ignored(evidence: Evidence, graph: Graph, attempt: Attempt, outcomes: dict[int, Outcome]) -> None:
    """A comment that names the fault's kind says that the values which bring it out are not served."""
    for number, outcome in outcomes.items():
        kind = {"wrong": "wrong-output", "error": "runtime-error"}.get(outcome.kind)
        if kind and _has_unusual_values(evidence, number) and has_comment_for(list(evidence.watch([]).files), kind):
            found = causes.find_causes(evidence, {number: outcome.error})
            places = _shown_places(evidence, graph, attempt, outcomes, [number], found)
            if places and is_ignored(places[0].stack, kind, by_name=True):
                outcomes[number] = Outcome("skipped", "an ignore comment rules such values out")
                evidence.note_ignored(places[:1], kind)


def _has_unusual_values(evidence: Evidence, number: int) -> bool:
    values = evidence.reference.plans[number].values
    return values not in ("example", "redrawn", "stretched", *evidence.call.samples)


def _suspects(evidence: Evidence, attempt: Attempt, outcomes: dict[int, Outcome], failing: list[int]) -> list[Place]:
    """The lines that differ from the example where the graph fails. None has been shown to be a cause."""
    plans = evidence.reference.plans
    sizes = {n: plans[n].sizes for n, outcome in outcomes.items() if outcome.kind == "right" or n in failing}
    return blame.frozen_places(evidence.watch(failing), attempt, sizes, failing, evidence.call.is_program)


def _worth_explaining(evidence: Evidence, failing: list[int]) -> list[int]:
    """The first, and some that may have causes of their own: with other axes moved, or aimed at other lines."""
    plans, example = evidence.reference.plans, evidence.call.example_sizes
    cheap = [number for number in failing if not evidence.reference.is_costly(number)]
    aimed = {aim.text: number for number in cheap if (aim := plans[number].aim)}
    widest = sorted(cheap, key=lambda number: -len(moved_axes(example, plans[number].sizes)))[:1]
    return list(dict.fromkeys([failing[0], *widest, *aimed.values()]))[:_MOST_EXPLAINED]


def _shown_places(
    evidence: Evidence,
    graph: Graph,
    attempt: Attempt,
    outcomes: dict[int, Outcome],
    failing: list[int],
    found: causes.Causes,
) -> list[Place]:
    """What was seen to go wrong. The causes for the first failing probe come first."""
    plans, call = evidence.reference.plans, evidence.call
    right = [number for number, outcome in outcomes.items() if outcome.kind == "right"]
    places = list(found.shown.get(failing[0], ()))
    seeded = evidence.reference.randomness.seeded_at
    if seeded is not None and draws_noise(graph):
        places.append(Place.at(seeded, "the model seeds this draw, and the graph draws anew each time"))
    # A guard that is false just where the graph fails was seen to go the other way, as a test is.
    for guard in attempt.guards:
        is_cleared = bool(guard.stack) and evidence.watch([]).statement(guard.stack[0]) in found.cleared
        if (
            not guard.holds(plans[failing[0]].sizes)
            and all(guard.holds(plans[n].sizes) for n in right)
            and not is_cleared
        ):
            places += [Place.at(guard.stack, blame.assumption_cause(guard, call.is_program)), *guard.layers]
    if not distinct(places) and outcomes[failing[0]].kind == "wrong" and not outcomes[failing[0]].message:
        places += causes.first_differing_value(evidence, graph, failing[0], right[0] if right else None)
    places += _node_places(call, graph, outcomes[failing[0]].message, _NODE_FAILS)
    places += [place for number, others in found.shown.items() if number != failing[0] for place in others]
    for number in failing[1:12]:
        places += _node_places(call, graph, outcomes[number].message, _NODE_FAILS)
    return list(distinct(places))


def _serving_from_two(evidence: Evidence, failing: list[int]) -> str:
    """Many a model computes something else where an axis is 1, as after a `squeeze`, and is never used so."""
    plans = evidence.reference.plans
    name = axis_failing_only_at_one(
        [plans[n].sizes for n in failing], [plans[n].sizes for n in evidence.probes("right")]
    )
    return name and f"Every input with {name} above 1 was right. If you serve no other, pass --axis {name}=2:."


def _narrower_range(evidence: Evidence, failing: list[int]) -> str:
    """A program often refuses just the smallest sizes, at which a tensor inside it would have a size of 1."""
    plans, right = evidence.reference.plans, evidence.probes("right")
    served = {name: sorted({plans[number].sizes[name] for number in right}) for name in evidence.call.axes}
    outside = [
        [name for name, sizes in served.items() if len(sizes) > 1 and not sizes[0] <= plans[n].sizes[name] <= sizes[-1]]
        for n in failing
    ]
    names = [name for name in served if any(name in axes for axes in outside)]
    flags = " ".join(f"--axis {name}={served[name][0]}:{served[name][-1]}" for name in names)
    if not all(outside):
        return ""
    return f"Every input within {flags} was right. If you serve no other, pass that, or bound the Dim."


def _pinned_fault(evidence: Evidence, name: str, attempt: Attempt) -> Fault:
    axis = evidence.call.axes[name]
    others = [{**evidence.call.example_sizes, name: axis.example + step} for step in (1, 64, axis.example * 7 + 3)]
    places = [
        Place.at(guard.stack, f"the exporter assumed {guard} here, which fixes the axis")
        for guard in attempt.guards
        if not any(map(guard.holds, others))
    ]
    return Fault(
        "pinned-axis", f"the axis {name} was to be dynamic, but is fixed at {axis.example}", distinct(places)[:3]
    )


def _node_places(call: ExportCall, graph: Graph, message: str, cause: str) -> tuple[Place, ...]:
    node = graph.node_in(message) if message else None
    if node is None:
        return ()
    return distinct(
        [Place.at(graph.stack(node), cause.format(node.op_type)), *layer_places(call.model, graph.origin(node))]
    )
