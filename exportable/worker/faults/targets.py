"""Checks a graph against what a TensorRT release's ONNX parser refuses or misreads. No engine is built."""

from __future__ import annotations

import re
from typing import Any, Iterator

from ..export.graph import Graph
from ..model.builders import layer_places
from ..model.call import ExportCall
from ..protocol.verdicts import Fault, Place
from ..system.frames import distinct
from ..system.wording import counted
from .tensorrt import releases
from .tensorrt.limits import ANY, IMPORTER, LIMITS, Limit
from .tensorrt.nodes import Node, Values

_NO_IMPORTER = Limit(ANY, "7.2 on", "has no importer for {}", IMPORTER, lambda node: True)


def check(graph: Graph, target: str, call: ExportCall) -> Iterator[Fault]:
    named = releases.version_of(target)
    if named is None:
        return
    version = releases.known_release(named)
    if version != named:
        limits = f"the limits of TensorRT {version[0]}.{version[1]}"
        yield Fault(
            "target-warning", f"{target} is newer than exportable knows, so the graph was checked against {limits}"
        )
    found: dict[tuple[Limit, str], list[Any]] = {}
    for limit, node in limits_met(graph, version):
        reason = re.sub(r"\ba (?=[AEIOU])", "an ", limit.reason.format(node.op_type))
        found.setdefault((limit, reason), []).append(node)
    for (limit, reason), nodes in found.items():
        places = [Place.at(graph.stack(node), f"this line makes the {node.op_type} node") for node in nodes]
        places += [place for node in nodes for place in layer_places(call.model, graph.origin(node))]
        message = f"{target} {reason} ({counted(len(nodes), 'node')})"
        yield Fault("target-warning" if limit.only_warns else "target-refuses", message, distinct(places), limit.advice)
    highest = releases.highest_opset(version)
    if graph.opset and graph.opset > highest:
        yield Fault("target-warning", f"the graph has opset {graph.opset}, and {target} is known to take {highest}")


def limits_met(graph: Graph, version: releases.Version) -> Iterator[tuple[Limit, Any]]:
    """Each of TensorRT's limits that a graph runs into, with the node that meets each.

    A plugin may serve an operator of another domain.
    """
    values, imported = Values(graph), releases.imported(version)
    limits: dict[str, list[Limit]] = {}
    for limit in LIMITS:
        for operator in limit.operators.split() if releases.is_within(version, limit.versions) else ():
            limits.setdefault(operator, []).append(limit)
    for proto in graph.nodes:
        node, is_standard = Node(proto, values), proto.domain in ("", "ai.onnx")
        if is_standard and proto.op_type not in imported:
            yield _NO_IMPORTER, proto
        else:
            own = limits.get(proto.op_type, []) if is_standard else []
            yield from ((limit, proto) for limit in (*own, *limits[ANY]) if limit.applies(node))
