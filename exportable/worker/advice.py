"""Tries other export options on a faulty export, so that the ones that are offered are known to work."""

from __future__ import annotations

import inspect
import os
from typing import Any, Callable, Iterator

import torch

from . import scripted, targets
from .call import ExportCall
from .exporting import attempt_export
from .graph import Graph
from .reference import Reference, adopt_weights
from .runtime import DoesNotLoad, run_probes

_SECONDS = 25  # of processor time for each try
_NEWEST_OPSET = 20


def find_remedy(
    call: ExportCall, reference: Reference, job: dict[str, Any], folder: str, progress: Callable[[str], None]
) -> str:
    """The first change to the export call that gives a right graph, as a sentence, or nothing."""
    os.makedirs(folder)
    adopt_weights(call, reference)
    everything = reference.accepted()
    for index, (change, options) in enumerate(_alternatives(call)):
        progress(f"trying {change}")
        path = os.path.join(folder, f"{index}.onnx")
        fixed = not options.get("dynamic_axes") and not options.get("dynamic_shapes")
        numbers = [n for n in everything if not fixed or reference.plans[n].sizes == call.example_sizes]
        if not numbers or attempt_export(call, path, options, _SECONDS).error:
            continue
        try:
            outcomes = run_probes(call, path, reference, numbers, job["tolerance"] or reference.tolerance)
        except DoesNotLoad:
            continue
        kinds = [outcome.kind for outcome in outcomes.values()]
        graph = Graph(path)
        refused = any(fault.kind == "target-refuses" for fault in targets.check(graph, job["target"], call))
        as_asked = graph.opset == (options.get("opset_version") or graph.opset)
        if as_asked and not refused and "right" in kinds and set(kinds) <= {"right", "unstable"}:
            return f"Export with {change}: that was tried, and the graph was right on {kinds.count('right')} inputs."
    return ""


def _alternatives(call: ExportCall) -> Iterator[tuple[str, dict[str, Any]]]:
    options = call.options
    opset = options.get("opset_version")
    can_choose = "dynamo" in inspect.signature(call.export).parameters
    if options.get("do_constant_folding") is False and not call.dynamo:
        yield "do_constant_folding=True", {**options, "do_constant_folding": True}
    if opset is not None and opset < _NEWEST_OPSET:
        yield f"opset_version={_NEWEST_OPSET}", {**options, "opset_version": _NEWEST_OPSET}
    if call.dynamo and can_choose and not options.get("dynamic_shapes"):
        yield "dynamo=False", {**options, "dynamo": False}
    if call.dynamo and options.get("optimize", True):
        yield "optimize=False", {**options, "optimize": False}
    is_compiled = isinstance(call.model, torch.jit.ScriptModule) or scripted.plain_version(call.model) is not call.model
    if not call.dynamo and can_choose and not is_compiled:
        newer = {"opset_version": 18} if opset is not None and opset < 18 else {}
        yield "dynamo=True" + " and opset_version=18" * bool(newer), {**options, **newer, "dynamo": True}
    if call.axes:
        fixed = {name: value for name, value in options.items() if name not in ("dynamic_axes", "dynamic_shapes")}
        yield "fixed sizes, one graph for each size that you serve", fixed
