"""Checks a graph against what a TensorRT version's ONNX parser refuses or misreads. No engine is built.

The facts are those of onnx-tensorrt at its branches 7.2.1, 8.6-GA and 10.1-GA.
"""

from __future__ import annotations

import contextlib
from typing import Any, Iterator

import onnx
from onnx import helper, numpy_helper

from ..export.graph import Graph, nodes_in, subgraphs
from ..model.builders import layer_places
from ..model.call import ExportCall
from ..protocol import Fault, Place
from ..system.frames import distinct

_HIGHEST_OPSET = {7: 13, 8: 17, 10: 20}
_IMPORTED_SINCE = {
    7: """Abs Acos Acosh Add And ArgMax ArgMin Asin Asinh Atan Atanh AveragePool BatchNormalization Cast Ceil Celu Clip
        Concat Constant ConstantOfShape Conv ConvTranspose Cos Cosh CumSum DepthToSpace DequantizeLinear Div Dropout Elu
        Equal Erf Exp Expand EyeLike Flatten Floor GRU Gather GatherElements Gemm GlobalAveragePool GlobalLpPool
        GlobalMaxPool Greater GreaterOrEqual HardSigmoid Identity If InstanceNormalization LRN LSTM LeakyRelu Less
        LessOrEqual Log LogSoftmax Loop LpNormalization LpPool MatMul Max MaxPool Mean Min Mul Neg Not Or PRelu Pad Pow
        QuantizeLinear RNN RandomUniform RandomUniformLike Range Reciprocal ReduceL1 ReduceL2 ReduceLogSum
        ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Relu Reshape Resize
        ReverseSequence Scan Selu Shape Sigmoid Sin Sinh Size Slice Softmax Softplus Softsign SpaceToDepth Split Sqrt
        Squeeze Sub Sum Tan Tanh ThresholdedRelu Tile TopK Transpose Unsqueeze Upsample Where""",
    8: """Einsum GatherND GridSample GroupNormalization HardSwish IsInf IsNaN LayerNormalization
        MeanVarianceNormalization Mod NonMaxSuppression NonZero OneHot RandomNormal RandomNormalLike RoiAlign Round
        Scatter ScatterElements ScatterND Shrink Sign Trilu Xor""",
    10: "CastLike DeformConv Gelu Hardmax Mish",
}
_AXES_INPUT = {"Slice": 3, "Squeeze": 1, "Unsqueeze": 1, "CumSum": 1, "Pad": 3}


def check(graph: Graph, target: str, call: ExportCall) -> Iterator[Fault]:
    if not target.startswith("tensorrt-"):
        return
    version = int(target.rpartition("-")[2])
    parser = _Parser(graph, version)
    refused: dict[str, list[Any]] = {}
    for node in graph.nodes:
        for reason in parser.refusals(node):
            refused.setdefault(reason, []).append(node)
    for reason, nodes in refused.items():
        places = [Place.at(graph.stack(node), f"this line makes the {node.op_type} node") for node in nodes]
        places += [place for node in nodes for place in layer_places(call.model, graph.origin(node))]
        count = f"{len(nodes)} node{'s' * (len(nodes) > 1)}"
        yield Fault("target-refuses", f"{target} {reason} ({count})", distinct(places))
    highest = _HIGHEST_OPSET[version]
    if graph.opset and graph.opset > highest:
        yield Fault("target-warning", f"the graph has opset {graph.opset}, and {target} goes up to opset {highest}")


class _Parser:
    def __init__(self, graph: Graph, version: int) -> None:
        self._graph, self._version = graph, version
        self._imported = {
            name for since, names in _IMPORTED_SINCE.items() if since <= version for name in names.split()
        }
        model = graph.model
        with contextlib.suppress(Exception):  # the types that the exporter wrote have to do
            model = onnx.shape_inference.infer_shapes(model)
        bodies = [model.graph, *(inner for node in nodes_in(model.graph) for inner in subgraphs(node))]
        self._weights = {tensor.name: tensor for body in bodies for tensor in body.initializer}
        self._types = {
            value.name: value.type.tensor_type
            for body in bodies
            for value in (*body.input, *body.value_info, *body.output)
        }

    def refusals(self, node: Any) -> Iterator[str]:
        operator = node.op_type
        if node.domain not in ("", "ai.onnx"):
            return  # a plugin may serve it
        if operator not in self._imported:
            yield f"has no importer for {operator}"
            return
        axes = _input(node, _AXES_INPUT.get(operator))
        if axes and not self._is_constant(axes):
            yield f"needs the axes of a {operator} to be a constant, and the graph computes them"
        check = getattr(self, f"_check_{operator.lower()}", None)
        if check:
            yield from check(node, {one.name: helper.get_attribute_value(one) for one in node.attribute})

    def _check_slice(self, node: Any, attributes: dict[str, Any]) -> Iterator[str]:
        if self._version == 7 and self._element(node.input[0]) == onnx.TensorProto.BOOL:
            yield "cannot slice a bool tensor"

    def _check_pad(self, node: Any, attributes: dict[str, Any]) -> Iterator[str]:
        pads = attributes.get("pads") or self._value(_input(node, 1))
        if self._version > 7:
            if pads is not None and min(pads, default=0) < 0:
                yield "refuses a Pad by a negative constant"
            return
        fill = [attributes.get("value", 0)] if not _input(node, 2) else self._value(node.input[2])
        half = len(pads or ()) // 2
        if pads is None:
            yield "needs the amounts of a Pad to be constants, and the graph computes them"
        elif any(pads[:half][:-2]) or any(pads[half:][:-2]):
            yield "pads only the last two axes"
        if attributes.get("mode", b"constant") != b"constant" or fill is None or any(fill):
            yield "pads only with zeros"

    def _check_if(self, node: Any, attributes: dict[str, Any]) -> Iterator[str]:
        if self._is_constant(node.input[0]):
            return
        branches = list(subgraphs(node))
        ranks = [[self._rank(output.name) for output in branch.output] for branch in branches]
        kinds = sorted([inner.op_type for inner in branch.node if inner.op_type != "Constant"] for branch in branches)
        if self._version == 7:
            yield "needs the condition of an If to be a constant"
        elif kinds == [["Identity"], ["Squeeze"]] or any(
            None not in pair and len(set(pair)) > 1 for pair in zip(*ranks)
        ):
            yield "refuses an If whose branches differ in rank"

    def _check_squeeze(self, node: Any, attributes: dict[str, Any]) -> Iterator[str]:
        if "axes" not in attributes and not _input(node, 1) and self._is_dynamic(node.input[0]):
            yield "refuses a Squeeze with no axes on a dynamic shape"

    def _check_cumsum(self, node: Any, attributes: dict[str, Any]) -> Iterator[str]:
        if self._version == 7 and self._is_dynamic(node.input[0]):
            yield "refuses a CumSum on a dynamic shape"
        if self._element(node.input[0]) in (onnx.TensorProto.INT32, onnx.TensorProto.INT64):
            yield "takes only floats in a CumSum"

    def _check_topk(self, node: Any, attributes: dict[str, Any]) -> Iterator[str]:
        if self._version == 7 and _input(node, 1) and not self._is_constant(node.input[1]):
            yield "needs the k of a TopK to be a constant"

    def _check_scatternd(self, node: Any, attributes: dict[str, Any]) -> Iterator[str]:
        if self._version >= 10 and "reduction" in attributes:
            yield "refuses a ScatterND with a reduction attribute, even 'none'"
        elif attributes.get("reduction", b"none") != b"none":
            yield "ignores the reduction of a ScatterND, and overwrites instead"

    def _check_gridsample(self, node: Any, attributes: dict[str, Any]) -> Iterator[str]:
        mode = attributes.get("mode", b"bilinear").decode()
        if mode not in ("nearest", "bilinear", "bicubic"):
            yield f"silently reads GridSample's mode '{mode}', its name since opset 20, as 'nearest'"
        if self._rank(node.input[0]) not in (None, 4):
            yield "takes only 4-D input in a GridSample"

    def _source(self, name: str) -> Any:
        """The initializer or Constant node behind a name, or None."""
        node = self._graph.producers.get(name)
        if node is not None and node.op_type == "Identity":
            return self._source(node.input[0])
        return node if node is not None and node.op_type == "Constant" else self._weights.get(name)

    def _is_constant(self, name: str) -> bool:
        return self._source(name) is not None

    def _value(self, name: str) -> list[Any] | None:
        source = self._source(name)
        value = helper.get_attribute_value(source.attribute[0]) if isinstance(source, onnx.NodeProto) else source
        if isinstance(value, onnx.TensorProto):
            return list(numpy_helper.to_array(value, self._graph.folder).ravel())
        return value if value is None or isinstance(value, list) else [value]

    def _element(self, name: str) -> int | None:
        return self._types[name].elem_type if name in self._types else None

    def _rank(self, name: str) -> int | None:
        return len(self._types[name].shape.dim) if name in self._types and self._types[name].HasField("shape") else None

    def _is_dynamic(self, name: str) -> bool:
        if self._rank(name) is None:
            return any(self._is_dynamic(one.name) for one in self._graph.model.graph.input if self._rank(one.name))
        return not all(dim.HasField("dim_value") for dim in self._types[name].shape.dim)


def _input(node: Any, position: int | None) -> str:
    return str(node.input[position]) if position is not None and position < len(node.input) else ""
