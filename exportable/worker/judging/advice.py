"""Tries other export options on a faulty export, so that the ones that are offered are known to work."""

from __future__ import annotations

import inspect
import os
from typing import Any, Iterator

import torch

from ..export.exporting import TIMED_OUT, attempt_export
from ..export.graph import Graph
from ..export.runtime import DoesNotLoad, run_probes
from ..export.size_guards import spelled
from ..faults import targets
from ..model import scripted
from ..model.call import ExportCall
from ..probes.reference import Reference, adopt_weights
from ..protocol import Progress, Setup

_TIMEOUT = 25  # seconds of processor time for each try
_NEWEST_OPSET = 20


def find_remedy(call: ExportCall, reference: Reference, setup: Setup, folder: str, progress: Progress) -> str:
    """The first change to the export call that gives a right graph, as a sentence. Else a timeout, or nothing."""
    os.makedirs(folder)
    adopt_weights(call, reference)
    everything, timed_out = reference.accepted(), []
    for index, (change, options) in enumerate(_alternatives(call)):
        progress(f"trying {change}")
        path = os.path.join(folder, f"{index}.onnx")
        fixed = not options.get("dynamic_axes") and not options.get("dynamic_shapes")
        numbers = [n for n in everything if not fixed or reference.plans[n].sizes == call.example_sizes]
        error = numbers and attempt_export(call, path, options, _TIMEOUT).error
        timed_out += [change] * (error == TIMED_OUT)
        if error or not numbers:
            continue
        try:
            outcomes = run_probes(call, path, reference, numbers, setup.tolerance or reference.tolerance)
        except DoesNotLoad:
            continue
        kinds = [outcome.kind for outcome in outcomes.values()]
        graph = Graph(path)
        refused = any(fault.kind == "target-refuses" for fault in targets.check(graph, setup.target, call))
        as_asked = graph.opset == (options.get("opset_version") or graph.opset)
        if as_asked and not refused and "right" in kinds and set(kinds) <= {"right", "unstable"}:
            return f"Export with {change}: that was tried, and the graph was right on {kinds.count('right')} inputs."
    return f"A try with {timed_out[0]} timed out after {_TIMEOUT} s." if timed_out else ""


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
    elif call.dynamo and can_choose and not call.lengths:
        named = _as_dynamic_axes(call)
        change = f"dynamo=False, input_names={named['input_names']} and dynamic_axes={named['dynamic_axes']}"
        yield f"{change} in place of dynamic_shapes", {**options, **named, "dynamo": False, "dynamic_shapes": None}
    if call.dynamo and options.get("optimize", True):
        yield "optimize=False", {**options, "optimize": False}
    is_compiled = isinstance(call.model, torch.jit.ScriptModule) or scripted.plain_version(call.model) is not call.model
    if not call.dynamo and can_choose and not is_compiled:
        newer = {"opset_version": 18} if opset is not None and opset < 18 else {}
        yield "dynamo=True" + " and opset_version=18" * bool(newer), {**options, **newer, "dynamo": True}
    if call.axes:
        fixed = {name: value for name, value in options.items() if name not in ("dynamic_axes", "dynamic_shapes")}
        yield "fixed sizes, one graph for each size that you serve", fixed


def _as_dynamic_axes(call: ExportCall) -> dict[str, Any]:
    """What `dynamic_shapes` says, for the exporter that does not read it."""
    given = list(call.options.get("input_names") or ())
    names = [*given, *call.argument_names()[len(given) :]]
    axes: dict[str, dict[int, str]] = {}
    for dimension in call.layout.dimensions():
        axes.setdefault(names[dimension.tensor], {})[dimension.dim] = spelled(dimension).strip("()")
    return {"input_names": names, "dynamic_axes": axes}
