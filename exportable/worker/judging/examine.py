"""Judges one export call: probes, export, ONNX Runtime, and the lines behind each fault."""

from __future__ import annotations

import os
from typing import Sequence

import torch

from ..export.exporting import attempt_export
from ..export.graph import Graph
from ..export.runtime import DoesNotLoad, Outcome, run_probes
from ..faults import defaults, entry_axes, failures
from ..faults.blame import without_idle_layers
from ..faults.carried_state import check_state
from ..faults.coverage import check_coverage
from ..faults.evidence import Evidence
from ..faults.guards import add_guard_probes
from ..faults.numbers import explain_numbers
from ..faults.requested import check_graph
from ..faults.slowness import note_slowness
from ..model.call import ExportCall
from ..probes.behaviour import Behaviour
from ..probes.pool import Plan
from ..probes.reference import Reference, adopt_weights, record_reference
from ..probes.sequences import WRAPPED, record_memory
from ..protocol.jobs import ExamineJob, Progress
from ..protocol.verdicts import Examined, Export, Fault, FileRun, Place, Probe
from .edits import propose_edits


class _FellShort(Exception):
    """The graph misses a probe that the tool needs, so nothing more is worth knowing about it."""


def examine(
    call: ExportCall,
    job: ExamineJob,
    folder: str,
    reference_folder: str,
    progress: Progress,
    needed: frozenset[str],
    more_plans: Sequence[Plan] = (),
) -> Examined:
    """`more_plans` are probed beside those that the search chooses. Raises `CannotRun`."""
    os.makedirs(folder)
    path, change = os.path.join(folder, "model.onnx"), ""
    reference = Reference.load(reference_folder)
    recorded = reference is None and not reference_folder.endswith(WRAPPED)
    if reference is None:
        progress("probing the model (step 2 of 4)")
        evidence = Evidence(call, job.setup, progress, *record_reference(call, reference_folder, more_plans))
        if recorded and job.setup.fix_script:
            record_memory(call, evidence.reference)
    else:
        evidence = Evidence(call, job.setup, progress, reference, None)
        call.arrays = reference.arrays
        change = adopt_weights(call, reference)
    try:
        change = change or _compare_and_export(evidence, path, job.export, needed)
    except _FellShort:
        evidence.add(Fault("untested", "the graph is not right on an input that it was needed for"))
        return _examined(evidence, path, recorded, {})._replace(fell_short=True)
    if change:
        evidence.outcomes.clear()  # they say nothing of another model
        return _examined(evidence, path, recorded, {})._replace(change=change)
    if job.export:
        if evidence.outcomes:
            check_state(evidence)
        check_coverage(evidence)
        if not evidence.faults:
            note_slowness(evidence, path)
        evidence.faults = [without_idle_layers(fault, evidence.watch([])) for fault in evidence.faults]
    examined = _examined(evidence, path, recorded, evidence.watch([]).files)
    return examined._replace(exported=job.export, edits=propose_edits(evidence))


def _compare_and_export(evidence: Evidence, path: str, export: bool, needed: frozenset[str]) -> str:
    """Returns how eager runs differ from the original's. What is likelier to end the examination comes first."""
    reference = evidence.reference
    behaviour = Behaviour(evidence.call, reference, max(evidence.tolerance, reference.tolerance))
    numbers = reference.accepted() + reference.accepted(perturbed=True)

    def compare(step: str) -> str:
        if evidence.is_original:
            return ""
        evidence.progress(f"comparing with the original's eager outputs{step}")
        return behaviour.change(numbers if export else numbers[:1])

    change = "" if export and needed else compare(" (step 2 of 4)" if export else "")
    if change or not export:
        return change
    _export_and_run(evidence, path, needed, perturbed=False)
    if evidence.graph:
        check_graph(evidence, evidence.graph)
    if reference.accepted(perturbed=True) and not evidence.faults:
        _export_and_run(evidence, os.path.join(os.path.dirname(path), "perturbed.onnx"), needed, perturbed=True)
    return (compare("") if needed else "") or behaviour.change_during_export(evidence.probes("right"))


def _examined(evidence: Evidence, path: str, recorded: bool, files: dict[str, FileRun]) -> Examined:
    call = evidence.call
    if call.arrays:
        evidence.notes.append("The original fails on the script's tensors, so it was called with NumPy arrays.")
    blamed = evidence.suspects + [place.stack for fault in evidence.faults for place in fault.places]
    return Examined(
        export=_verdict(evidence),
        graph=path,
        axes=list(call.axes),
        asked_opset=call.options.get("opset_version") or (evidence.graph.opset if evidence.graph else None),
        compiled=call.is_compiled,
        recorded=recorded,
        change="",
        exported=False,
        error=evidence.error,
        files=files,
        blamed=sorted({line for stack in blamed for line in stack}),
        frozen=sorted(evidence.frozen),
        doubted=sorted(evidence.doubted),
        entry_axes=evidence.entry_axes,
        captured_strictly=evidence.captured_strictly,
        numbers=evidence.numbers._replace(
            takes_arrays=bool(call.arrays), has_unprobed_sizes=any(one.bars for one in evidence.reference.unreached)
        ),
        sets_onnx_flag=not call.is_program and (not call.dynamo or hasattr(torch.compiler, "is_exporting")),
    )


def _export_and_run(evidence: Evidence, path: str, needed: frozenset[str], perturbed: bool) -> None:
    call, reference, progress = evidence.call, evidence.reference, evidence.progress
    progress("exporting with perturbed weights" if perturbed else "exporting (step 3 of 4)")
    with reference.weights(call, perturbed):
        attempt = attempt_export(call, path, call.options, evidence.setup.export_seconds)
        evidence.captured_strictly = attempt.captured_strictly
        evidence.unknown_guards = [guard for guard in attempt.guards if guard.term is None]
        attempt.guards = [guard for guard in attempt.guards if guard.term is not None]
        if attempt.error:
            _insist(evidence, needed, reference.accepted(perturbed))
            failures.explain_export_error(evidence, attempt)
            entry_axes.unsolved(evidence, attempt)
            defaults.explain_failure(evidence, attempt.error)
            explain_numbers(evidence, attempt)
            return
        graph = Graph(path)
        if not perturbed:
            evidence.graph = graph
            evidence.frozen = {stack[0] for _, stack in attempt.frozen}
            evidence.guards = attempt.guards
            add_guard_probes(evidence)
        running = "running the exported program" if call.is_program else f"running the graph in {call.runtime.name}"
        progress(running if perturbed else f"{running} (step 4 of 4)")
        pinned = failures.pinned_axes(evidence, graph)
        excused = [name for name in pinned if call.axes[name].optional]
        numbers = [n for n in reference.accepted(perturbed) if not any(evidence.moves(n, name) for name in excused)]
        try:
            outcomes = _cheap_probes_first(evidence, path, numbers)
        except DoesNotLoad as error:
            _insist(evidence, needed, numbers)
            failures.explain_load_error(evidence, graph, str(error))
            return
        failures.excuse_ignored(evidence, graph, attempt, outcomes)
        _insist(evidence, needed, [number for number, one in outcomes.items() if one.kind in ("wrong", "error")])
        failures.distrust_departures(evidence, attempt, outcomes)
        evidence.outcomes.update(outcomes)
        failures.explain_failures(evidence, graph, attempt, outcomes, pinned)
        entry_axes.taken_for_one(evidence, attempt, outcomes)


def _cheap_probes_first(evidence: Evidence, path: str, numbers: list[int]) -> dict[int, Outcome]:
    """A graph that is wrong on a cheap probe is not run on the costly ones. Raises `DoesNotLoad`."""
    call, reference = evidence.call, evidence.reference
    costly = [number for number in numbers if reference.is_costly(number)]
    outcomes = run_probes(call, path, reference, [n for n in numbers if n not in costly], evidence.tolerance)
    if not any(outcome.kind in ("wrong", "error") for outcome in outcomes.values()):
        outcomes.update(run_probes(call, path, reference, costly, evidence.tolerance))
    return outcomes


def _insist(evidence: Evidence, needed: frozenset[str], missed: list[int]) -> None:
    plans = (evidence.reference.plans[number] for number in missed)
    if any(Probe(plan.sizes, plan.values, "", perturbed=plan.perturbed).label in needed for plan in plans):
        raise _FellShort


def _verdict(evidence: Evidence) -> Export:
    call, graph, probes = evidence.call, evidence.graph, []
    for number, plan in enumerate(evidence.reference.plans):
        outcome = evidence.outcomes.get(number) or Outcome("rejected" if plan.rejected else "skipped", plan.rejected)
        probes.append(Probe(plan.sizes, plan.values, outcome.kind, outcome.detail, outcome.error, plan.perturbed))
    return Export(
        call=Place.at([call.where], "") if call.where else None,
        model=call.name,
        exporter="dynamo" if call.dynamo else "torchscript",
        opset=graph.opset if graph else call.options.get("opset_version"),
        operators=graph.operators() if graph else {},
        limits={name: axis.limit() for name, axis in call.axes.items() if axis.limited},
        probes=tuple(probes),
        faults=tuple(evidence.faults),
        warnings=tuple(evidence.warnings),
        notes=tuple(evidence.notes),
        tolerance=evidence.tolerance,
        format="pt2" if call.is_program else "onnx",
        runtime=call.runtime.name,
    )
