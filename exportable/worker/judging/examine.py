"""Judges one export call: probes, export, ONNX Runtime, and the lines behind each fault."""

from __future__ import annotations

import contextlib
import os

from ..export import size_guards
from ..export.exporting import Attempt, attempt_export
from ..export.graph import Graph
from ..export.runtime import DoesNotLoad, Outcome, run_probes
from ..faults import failures, unit_axes
from ..faults.blame import without_idle_layers
from ..faults.carried_state import check_state
from ..faults.coverage import check_coverage
from ..faults.evidence import Evidence
from ..faults.requested import check_graph
from ..model.call import ExportCall
from ..model.state import Snapshot
from ..probes.pool import Plan
from ..probes.reference import Reference, adopt_weights, behaviour_change, record_reference
from ..probes.sequences import WRAPPED, record_memory
from ..protocol import Examined, ExamineJob, Export, Place, Probe, Progress
from ..system.isolation import Crashed, isolated
from .edits import propose_edits


def examine(call: ExportCall, job: ExamineJob, folder: str, reference_folder: str, progress: Progress) -> Examined:
    """Raises `CannotRun`."""
    os.makedirs(folder)
    path, change = os.path.join(folder, "model.onnx"), ""
    reference = Reference.load(reference_folder)
    recorded = reference is None and not reference_folder.endswith(WRAPPED)
    if reference is None:
        progress("probing the model")
        evidence = Evidence(call, job.setup, progress, *record_reference(call, reference_folder))
        if recorded and job.setup.fix_script:
            record_memory(call, evidence.reference)
    else:
        progress("comparing with the original's eager outputs")
        evidence = Evidence(call, job.setup, progress, reference, None)
        tolerance = max(evidence.tolerance, reference.tolerance)
        change = adopt_weights(call, reference) or behaviour_change(call, reference, tolerance)
    exported = job.export and not change
    if exported:
        _export_and_run(evidence, path, perturbed=False)
        if evidence.graph:
            check_graph(evidence, evidence.graph)
        if evidence.reference.accepted(perturbed=True) and not evidence.faults:
            _export_and_run(evidence, os.path.join(folder, "perturbed.onnx"), perturbed=True)
        if evidence.outcomes:
            check_state(evidence)
        check_coverage(evidence)
        evidence.faults = [without_idle_layers(fault, evidence.watch([])) for fault in evidence.faults]
    blamed = evidence.suspects + [place.stack for fault in evidence.faults for place in fault.places]
    return Examined(
        export=_verdict(evidence),
        graph=path,
        axes=list(call.axes),
        asked_opset=call.options.get("opset_version") or (evidence.graph.opset if evidence.graph else None),
        compiled=call.is_compiled,
        recorded=recorded,
        change=change,
        exported=exported,
        error=evidence.error,
        files=evidence.watch([]).files,
        blamed=sorted({line for stack in blamed for line in stack}),
        frozen=sorted(evidence.frozen),
        doubted=sorted(evidence.doubted),
        unit_axes=evidence.unit_axes,
        edits=propose_edits(evidence),
    )


def _export_and_run(evidence: Evidence, path: str, perturbed: bool) -> None:
    call, reference, progress = evidence.call, evidence.reference, evidence.progress
    progress("exporting with perturbed weights" if perturbed else "exporting")
    with reference.weights(call, perturbed):
        attempt = attempt_export(call, path, call.options, evidence.setup.export_seconds)
        if attempt.error:
            failures.explain_export_error(evidence, attempt)
            return
        graph = Graph(path)
        if not perturbed:
            evidence.graph = graph
            evidence.frozen = {stack[0] for _, stack in attempt.frozen}
            evidence.guards = attempt.guards
            _add_guard_probes(evidence, attempt)
        progress("running the graph in ONNX Runtime")
        pinned = failures.pinned_axes(evidence, graph)
        excused = [name for name in pinned if call.axes[name].optional]
        numbers = [n for n in reference.accepted(perturbed) if not any(evidence.moves(n, name) for name in excused)]
        try:
            outcomes = run_probes(call, path, reference, numbers, evidence.tolerance)
        except DoesNotLoad as error:
            failures.explain_load_error(evidence, graph, str(error))
            return
        failures.distrust_departures(evidence, attempt, outcomes)
        evidence.outcomes.update(outcomes)
        failures.explain_failures(evidence, graph, attempt, outcomes, pinned)
        unit_axes.explain(evidence, attempt, outcomes)


def _add_guard_probes(evidence: Evidence, attempt: Attempt) -> None:
    reference = evidence.reference
    tried = [plan.sizes for plan in reference.plans]
    wanted = size_guards.breaking_sizes(evidence.call, attempt.guards, reference.probed_sizes(), tried)

    def record() -> list[Plan]:
        snapshot = Snapshot(evidence.call.model)
        for sizes in wanted:
            reference.add(evidence.call, Plan(sizes, "redrawn"))
            snapshot.restore()
        return reference.plans

    if wanted:
        with contextlib.suppress(Crashed):
            reference.plans = isolated(record)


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
    )
