"""A node as the parser sees it. It folds nothing, so only an initializer or a Constant node is a constant."""

from __future__ import annotations

import contextlib
import functools
from typing import Any, Iterator

import onnx
from onnx import helper, numpy_helper

from ...export.graph import Graph, nodes_in, subgraphs


class Values:
    """What is known of each named value of a graph."""

    def __init__(self, graph: Graph) -> None:
        self.graph, model = graph, graph.model
        with contextlib.suppress(Exception):  # the types that the exporter wrote have to do
            model = onnx.shape_inference.infer_shapes(model)
        bodies = [model.graph, *(inner for node in nodes_in(model.graph) for inner in subgraphs(node))]
        self._weights = {tensor.name: tensor for body in bodies for tensor in body.initializer}
        self._types = {
            name: helper.make_tensor_type_proto(tensor.data_type, tensor.dims).tensor_type
            for name, tensor in self._weights.items()
        }
        for value in (value for body in bodies for value in (*body.input, *body.value_info, *body.output)):
            self._types[value.name] = value.type.tensor_type
        self.inputs = {value.name for value in model.graph.input} - self._weights.keys()
        self.outputs = {value.name for value in model.graph.output}
        self.used = {name for node in graph.nodes for name in node.input}
        self.used |= {value.name for body in bodies for value in body.output}

    def source(self, name: str) -> Any:
        """The initializer or Constant node behind a name, or None."""
        node = self.graph.producers.get(name)
        if node is not None and node.op_type == "Identity":
            return self.source(node.input[0])
        return node if node is not None and node.op_type == "Constant" else self._weights.get(name)

    def varies(self, name: str) -> bool:
        """Whether a value depends on an input's values or on a dynamic size, so that the builder cannot work it out."""
        pending, met = [name], {""}
        while pending:
            name = pending.pop()
            if name in met:
                continue
            met.add(name)
            producer = self.graph.producers.get(name)
            if name in self.inputs:
                return True
            if producer is not None:
                sizes = self._sizes_read(Node(producer, self))
                if sizes is None:
                    pending += producer.input
                elif None in sizes:
                    return True
        return False

    def _sizes_read(self, node: Node) -> list[int | None] | None:
        """The sizes that a node gives: a Shape, or a constant part of one. None for any other node."""
        kind = node.proto.op_type
        if kind in ("Shape", "Size"):
            return (self.shape(node.input(0)) or [])[node.get("start", 0) : node.get("end")]
        source = self.graph.producers.get(node.input(0))
        if kind not in ("Gather", "Slice") or source is None or source.op_type != "Shape":
            return None
        sizes = self._sizes_read(Node(source, self)) or []
        if kind == "Gather" and node.constant(1):
            return [sizes[at] for at in node.constant(1) if -len(sizes) <= at < len(sizes)]
        if kind == "Slice" and node.constant(1) and node.constant(2):
            return sizes[node.constant(1)[0] : node.constant(2)[0]]
        return None

    def type(self, name: str) -> str:
        """A value's element type, such as `float` or `int64`. Empty where it is unknown."""
        number = self._types[name].elem_type if name in self._types else 0
        return str(onnx.TensorProto.DataType.Name(number)).lower() if number else ""

    def shape(self, name: str) -> list[int | None] | None:
        if name not in self._types or not self._types[name].HasField("shape"):
            return None
        return [dim.dim_value if dim.HasField("dim_value") else None for dim in self._types[name].shape.dim]

    def is_dynamic(self, name: str) -> bool:
        shape = self.shape(name)
        return any(None in (self.shape(one) or ()) for one in self.inputs) if shape is None else None in shape


class Node:
    """Inputs are asked for by position. Where something is unknown, no limit applies."""

    def __init__(self, proto: Any, values: Values) -> None:
        self.proto, self.values = proto, values

    @functools.cached_property
    def attributes(self) -> dict[str, Any]:
        found = {one.name: helper.get_attribute_value(one) for one in self.proto.attribute}
        return {name: value.decode() if isinstance(value, bytes) else value for name, value in found.items()}

    def get(self, attribute: str, default: Any = None) -> Any:
        return self.attributes.get(attribute, default)

    def input(self, at: int) -> str:
        return str(self.proto.input[at]) if at < len(self.proto.input) else ""

    @property
    def later_outputs(self) -> set[str]:
        return set(filter(None, self.proto.output[1:]))

    def computes(self, *positions: int) -> bool:
        """Whether any of these inputs is given, and is no constant."""
        return any(self.input(at) and self.values.source(self.input(at)) is None for at in positions)

    def varies(self, at: int) -> bool:
        """Whether an input is known only at run time."""
        return self.values.varies(self.input(at))

    def constant(self, at: int) -> list[Any]:
        """The values of a constant input. Empty where it is computed or left out."""
        source = self.values.source(self.input(at))
        value = helper.get_attribute_value(source.attribute[0]) if isinstance(source, onnx.NodeProto) else source
        if isinstance(value, onnx.TensorProto):
            return list(numpy_helper.to_array(value, self.values.graph.folder).ravel())
        return value if isinstance(value, list) else [] if value is None else [value]

    def type(self, at: int = 0) -> str:
        return self.values.type(self.input(at))

    def rank(self, at: int = 0) -> int | None:
        shape = self.values.shape(self.input(at))
        return None if shape is None else len(shape)

    def size(self, axis: int) -> int | None:
        """The size of the first input along an axis, if it is known."""
        shape = self.values.shape(self.input(0))
        return shape[axis] if shape else None

    def is_dynamic(self, at: int = 0) -> bool:
        return self.values.is_dynamic(self.input(at))

    def output_types(self) -> Iterator[str]:
        return map(self.values.type, self.proto.output)
