"""Leaves beside a graph what the verdict does not hold: its awkward nodes, the operands at fault, a failing input."""

from __future__ import annotations

import contextlib
import os
import zipfile

import numpy as np
import torch

from ..export.graph import Graph
from ..faults.operands import operands_at
from ..model.call import ExportCall
from ..probes import compare, inputs
from ..probes.reference import Reference
from ..protocol.details import FAILING_INPUT, Details
from ..protocol.verdicts import Examined, Export, Stack
from ..system.isolation import Crashed, isolated

_AWKWARD = ("If", "ScatterND")


def save_details(call: ExportCall, examined: Examined, reference: Reference | None) -> None:
    """The operands are found only with a `reference`."""
    folder, export = os.path.dirname(examined.graph), examined.export
    details = Details(_awkward_nodes(examined))
    lines = [place.stack[0] for fault in export.faults for place in fault.places[:1] if place.stack]
    if lines and reference:
        with contextlib.suppress(Crashed):
            details = details._replace(operands=isolated(lambda: operands_at(call, reference, lines)))
    _save_failing_input(call, export, folder)
    details.save(folder)


def _awkward_nodes(examined: Examined) -> list[Stack]:
    if not any(operator in examined.export.operators for operator in _AWKWARD):
        return []
    graph = Graph(examined.graph)
    return [graph.stack(node) for node in graph.nodes if node.op_type in _AWKWARD]


def _save_failing_input(call: ExportCall, export: Export, folder: str) -> None:
    """Saves an input that fails, in the form that `--samples` takes.

    With no graph to run, the input that fails is the example.
    """
    failing = [probe for probe in export.probes if probe.outcome in ("wrong", "error") and not probe.perturbed]
    if failing:
        save_input(call, inputs.make_inputs(call, dict(failing[0].sizes), failing[0].values), folder)
    elif any(fault.kind in ("export-fails", "does-not-load") for fault in export.faults):
        save_input(call, call.example, folder)


def save_input(call: ExportCall, tensors: list[torch.Tensor], folder: str) -> None:
    """Each tensor under the name of its input in the graph, or else of its argument."""
    given = {index: name for name, (index, _) in zip(call.feed.names, call.feed.sources) if index is not None}
    with zipfile.ZipFile(os.path.join(folder, FAILING_INPUT), "w") as archive:  # `np.savez` keeps some names for itself
        for index, (argument, tensor) in enumerate(zip(call.argument_names(), tensors)):
            array = np.asarray(tensor.shape[1]) if index in call.lengths else compare.as_array(tensor)
            with archive.open(given.get(index, argument) + ".npy", "w", force_zip64=True) as file:
                np.save(file, tensor.detach().cpu().resolve_conj().numpy() if tensor.is_complex() else array)
