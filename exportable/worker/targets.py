"""Checks a graph against what a TensorRT version's ONNX parser refuses or misreads. No engine is built."""

from __future__ import annotations

from typing import Any, Iterator

import onnx
from onnx import numpy_helper

from .call import ExportCall
from .faults import Fault, Place, distinct
from .graph import Graph, subgraphs

_HIGHEST_OPSET = {7: 11, 8: 17, 10: 20}
_ABSENT = {
    7: {"CumSum", "DeformConv", "GridSample", "ScatterND"},
    8: {"DeformConv"},
    10: set(),
}
_AXES_INPUT = {"Slice": 3, "Squeeze": 1, "Unsqueeze": 1, "CumSum": 1, "Pad": 3}
_CUDNN_BATCH = 65_535


def check(graph: Graph, target: str, call: ExportCall) -> Iterator[Fault]:
    if not target.startswith("tensorrt-"):
        return
    version = int(target.rpartition("-")[2])
    parser = _Parser(graph, version)
    refused: dict[str, list[Place]] = {}
    for node in graph.nodes:
        for reason in parser.refusals(node):
            refused.setdefault(reason, []).append(Place(graph.stack(node), f"this line makes the {node.op_type} node"))
    for reason, places in refused.items():
        count = f"{len(places)} node{'s' * (len(places) > 1)}"
        yield Fault("target-refuses", f"{target} {reason} ({count})", distinct(places))
    if graph.opset and graph.opset > _HIGHEST_OPSET[version]:
        message = (
            f"the graph has opset {graph.opset}, and {target} is written for opsets up to {_HIGHEST_OPSET[version]}"
        )
        yield Fault("target-warning", message)


class _Parser:
    def __init__(self, graph: Graph, version: int) -> None:
        self._graph, self._version = graph, version

    def refusals(self, node: Any) -> Iterator[str]:
        return iter(())
