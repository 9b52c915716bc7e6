"""An exported graph, read without its weights' data."""

from __future__ import annotations

import collections
import os
import re
from typing import Any, Iterator

import onnx

from ..protocol.verdicts import Stack
from ..system.frames import stack_in_text

OUTLINE = ".outline"
"""Beside a saved program, what stands for it here."""
_NODE_NAME = re.compile(r"""Name:'([^']+)'|[Nn]ode \(["']?([^)"']+)|node(?: with)? name:? ?['"]?([^'"\s),]+)""")
_OPENVINO_NAME = re.compile(r"<Node\(\w+\): ([^>]+)>|(?:friendly_)?name:? '([^']+)'|'\w+::\w+ (\S+) \(")
_OPERATOR = re.compile(
    r"No Op registered for (\w+)|implementation for (\w+)|:(\w+)\(-?\d+\) is not a registered"
    r"|(?:No conversion rule found for operations|Conversion is failed for): (?:[\w.]+\.)?(\w+)"
)


class Graph:
    def __init__(self, path: str) -> None:
        self.path, self.folder = path, os.path.dirname(path)
        self.model = onnx.load(path + OUTLINE if is_program(path) else path, load_external_data=False)
        bodies = [self.model.graph, *self.model.functions]
        self.nodes = [node for body in bodies for node in nodes_in(body)]
        self.opset = next((one.version for one in self.model.opset_import if one.domain in ("", "ai.onnx")), None)
        self.producers = {name: node for node in self.nodes for name in node.output}
        self._consumers = {name: node for node in reversed(self.nodes) for name in node.input}

    def operators(self) -> dict[str, int]:
        return dict(collections.Counter(node.op_type for node in self.nodes))

    def element_types(self) -> set[int]:
        """The element types of its weights, inputs and casts."""
        body = self.model.graph
        types = {tensor.data_type for tensor in body.initializer}
        types |= {one.type.tensor_type.elem_type for one in body.input}
        return types | {attribute.i for node in self.nodes if node.op_type == "Cast" for attribute in node.attribute}

    def origin(self, node: Any) -> str:
        """The node's stack trace. Where it has none, that of what it feeds, or else of what feeds it."""
        for step in (self._next, self._previous):
            current = node
            for _ in range(16):
                if current is None:
                    break
                if own_stack(current):
                    return _trace(current)
                current = step(current)
        return ""

    def stack(self, node: Any) -> Stack:
        return stack_in_text(self.origin(node))

    def with_outputs(self, names: list[str]) -> str:
        """The path of a copy that also gives these values."""
        model = onnx.ModelProto()
        model.CopyFrom(self.model)
        present = {"", *(output.name for output in model.graph.output)}
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names if name not in present)
        return self.save_beside(model, "more-outputs.onnx")

    def with_samples(self, names: list[str], count: int) -> str:
        """The path of a copy that also gives each value's size as `NAME/size`, and `count` or so of its elements.

        Those are spread evenly, as `NAME/sample`. The values themselves would not all fit in memory.
        """
        model = onnx.ModelProto()
        model.CopyFrom(self.model)
        nodes = []
        numbers = {"flat": -1, "zero": 0, "one": 1, "two": 2, "count": 2 * count, "end": 2**62}
        for name, number in numbers.items():
            value = onnx.helper.make_tensor(name, onnx.TensorProto.INT64, [1], [number])
            nodes.append(onnx.helper.make_node("Constant", [], [f"sample/{name}"], value=value))
        for name in names:
            for operator, inputs, output in (
                ("Reshape", [name, "sample/flat"], "flat"),
                ("Shape", [f"{name}/flat"], "size"),
                ("Div", [f"{name}/size", "sample/count"], "half"),
                ("Mul", [f"{name}/half", "sample/two"], "even"),
                ("Add", [f"{name}/even", "sample/one"], "step"),
                ("Slice", [f"{name}/flat", "sample/zero", "sample/end", "sample/zero", f"{name}/step"], "sample"),
            ):
                nodes.append(onnx.helper.make_node(operator, inputs, [f"{name}/{output}"]))
            model.graph.output.extend(onnx.ValueInfoProto(name=f"{name}/{part}") for part in ("size", "sample"))
        model.graph.node.extend(nodes)
        return self.save_beside(model, "samples.onnx")

    def save_beside(self, model: onnx.ModelProto, name: str) -> str:
        """A changed copy must lie beside the weights that it refers to."""
        path = os.path.join(self.folder, name)
        with open(path, "wb") as file:
            file.write(model.SerializeToString())
        return path

    def node_in(self, message: str) -> Any:
        """The node that an error from the runtime speaks of, or None."""
        named = {**self.producers, **{node.name: node for node in self.nodes}}
        # The last is the innermost, in an If or Loop.
        for groups in [*reversed(_NODE_NAME.findall(message)), *_OPENVINO_NAME.findall(message)]:
            if named.get("".join(groups)) is not None:
                return named["".join(groups)]
        operators = {"".join(groups) for groups in _OPERATOR.findall(message)}
        return next((node for node in self.nodes if node.op_type in operators), None)

    def _next(self, node: Any) -> Any:
        return next((self._consumers[name] for name in node.output if name and name in self._consumers), None)

    def _previous(self, node: Any) -> Any:
        return next((self.producers[name] for name in node.input if name and name in self.producers), None)


def is_program(path: str) -> bool:
    """Whether the file is a .pt2 that was saved here, whatever its name."""
    return os.path.exists(path + OUTLINE)


def own_stack(node: Any) -> Stack:
    return stack_in_text(_trace(node))


def _trace(node: Any) -> str:
    traces = [entry.value for entry in getattr(node, "metadata_props", ()) if entry.key.endswith("stack_trace")]
    return str(traces[0] if traces else node.doc_string)


def subgraphs(node: Any) -> Iterator[Any]:
    for attribute in node.attribute:
        yield from [attribute.g] if attribute.HasField("g") else attribute.graphs


def nodes_in(body: Any) -> Iterator[Any]:
    for node in body.node:
        yield node
        for inner in subgraphs(node):
            yield from nodes_in(inner)
