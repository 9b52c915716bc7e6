"""Checks that the graph is what was asked for: its opset, its named axes and its target."""

from __future__ import annotations

import re
from typing import Iterator

from ..export.graph import Graph
from ..model.call import ExportCall
from ..protocol.verdicts import Fault, Place
from ..system.frames import distinct
from . import defaults, targets
from .evidence import MOST_PLACES, Evidence
from .pooling import check_pooling

_BUILT_IN = re.compile(r"|ai\.onnx(\.ml|\.preview.*)?|com\.microsoft.*")


def check_graph(evidence: Evidence, graph: Graph) -> None:
    asked = evidence.call.options.get("opset_version")
    if asked is not None and graph.opset is not None and graph.opset != asked:
        advice = f"The exporter could not convert the graph. Ask for opset {graph.opset}, or pass dynamo=False."
        message = f"opset {asked} was asked for, but the graph has opset {graph.opset}"
        evidence.add(Fault("wrong-opset", message, advice=advice))
    _name_custom_operators(evidence, graph)
    evidence.add(*_stray_axes(evidence.call, graph))
    defaults.check_inputs(evidence, graph)
    found = list(targets.check(graph, evidence.setup.target, evidence.call))
    if evidence.setup.target != "onnxruntime":
        found += check_pooling(evidence.call, graph, evidence.reference, evidence.probes("right"))
    evidence.suspects += [place.stack for fault in found for place in fault.places]
    evidence.add(*found)


def _name_custom_operators(evidence: Evidence, graph: Graph) -> None:
    """A graph that needs a plugin may be right. The runtime's own error names only the first such operator."""
    functions = {function.domain for function in graph.model.functions}
    nodes = [node for node in graph.nodes if not _BUILT_IN.fullmatch(node.domain) and node.domain not in functions]
    for number, fault in enumerate(evidence.faults):
        if nodes and fault.kind == "does-not-load":
            names = ", ".join(dict.fromkeys(f"{node.domain}::{node.op_type}" for node in nodes))
            runtime = evidence.call.runtime.name
            message = f"the graph holds custom operators that {runtime} has no kernel for, so it was not run: {names}"
            places = distinct(
                Place.at(graph.stack(node), f"this makes the {node.domain}::{node.op_type} node") for node in nodes
            )
            advice = "To have it confirmed, export these lines as standard operators."
            evidence.faults[number] = Fault(fault.kind, message, places[:MOST_PLACES], advice)
            evidence.suspects += [place.stack for place in places]


def _stray_axes(call: ExportCall, graph: Graph) -> Iterator[Fault]:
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
