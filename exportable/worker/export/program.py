"""Saves and runs what `torch.export.export` gives, for a script that makes no ONNX graph of it."""

from __future__ import annotations

import re
import traceback
from typing import Any, Callable

import torch
from onnx import helper
from torch.overrides import TorchFunctionMode

from ..model import trees
from ..model.call import ExportCall
from ..model.state import Snapshot
from ..probes import compare
from ..system.frames import describe
from .graph import OUTLINE


def saving(capture: Callable[..., Any]) -> Callable[..., None]:
    """`capture`, in the form of `torch.onnx.export`."""

    def export(model: Any, args: Any, path: str, **options: Any) -> None:
        save_program(capture(model, args, **options), path)

    return export


def save_program(program: Any, path: str) -> None:
    with open(path, "wb") as file:
        torch.export.save(program, file)
    with open(path + OUTLINE, "wb") as file:
        file.write(_outline(program).SerializeToString())


def _outline(program: Any) -> Any:
    """A program's input shapes, nodes and lines in ONNX's format, so that faults are traced as in any other graph."""
    given = program.graph_signature.user_inputs
    values = {node.name: node.meta.get("val") for node in program.graph.nodes if node.name in given}
    inputs = [
        helper.make_tensor_value_info(name, 0, [_fixed_size(size) for size in getattr(value, "shape", [0, value])])
        for name, value in values.items()
        if isinstance(value, (torch.Tensor, torch.SymInt))
    ]
    nodes = [
        helper.make_node(
            getattr(node.target, "__name__", str(node.target)).partition(".")[0],
            [operand.name for operand in node.all_input_nodes],
            [node.name],
            node.name,
            node.meta.get("stack_trace"),
        )
        for node in program.graph.nodes
        if node.op in ("call_function", "output")
    ]
    return helper.make_model(helper.make_graph(nodes, "outline", inputs, []), opset_imports=[])


def _fixed_size(size: Any) -> int | None:
    return int(str(size)) if str(size).isdecimal() else None


class ProgramRunner:
    """Runs the saved program, since that is what the user keeps."""

    def __init__(self, call: ExportCall, path: str) -> None:
        self._call = call
        with open(path, "rb") as file:
            self.module = torch.export.load(file).module()
        self._snapshot = Snapshot(self.module)

    def run(self, tensors: list[torch.Tensor]) -> list[Any]:
        """Runs the program as a first call, since a program keeps what it writes to its buffers."""
        try:
            return list(map(compare.as_array, self._call.run(tensors, model=self.module)[0]))
        except Exception as error:
            raise RuntimeError(describe(error) + _failing_node(error)) from None
        finally:
            self._snapshot.restore()

    def every_value(self, tensors: list[torch.Tensor]) -> list[Any]:
        with _Results() as results:
            self.run(tensors)
        return list(results.arrays)


def _failing_node(error: Exception) -> str:
    """Words that name the node at which an error arose.

    In the code that torch generates, each line assigns to a node's name.
    """
    lines = [frame.line for frame in traceback.extract_tb(error.__traceback__) if "<eval_with_key>" in frame.filename]
    match = re.match(r"(\w+)(?::[^=]*)? = torch\.ops", lines[-1] or "") if lines else None
    return f", in node '{match[1]}'" if match else ""


class _Results(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.arrays: list[Any] = []

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        if isinstance(function, torch._ops.OpOverload):
            self.arrays += [compare.as_array(tensor).copy() for tensor in trees.tensors(result)]
        return result
