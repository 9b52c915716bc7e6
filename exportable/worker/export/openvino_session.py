"""Runs an ONNX graph in OpenVINO on the CPU, behind the methods of ONNX Runtime's `InferenceSession`."""

from __future__ import annotations

import importlib
import re
import sys
from typing import Any, NamedTuple

import numpy as np
import onnx
import torch

from ..system.frames import one_line


class Port(NamedTuple):
    name: str
    type: str
    shape: list[int | None]


def import_openvino() -> Any:
    """Importing it reports to Intel, unless its telemetry package is missing. So from here on that is."""
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    return importlib.import_module("openvino")


class OpenVinoSession:
    def __init__(self, graph: str | bytes) -> None:
        self._openvino = import_openvino()
        core = self._openvino.Core()
        # Left to itself it computes in bfloat16 or float16 on the processors that can.
        options = {"EXECUTION_MODE_HINT": "ACCURACY", "INFERENCE_NUM_THREADS": torch.get_num_threads()}
        self._compiled = core.compile_model(core.read_model(graph), "CPU", options)
        self._model = (
            onnx.load_from_string(graph) if isinstance(graph, bytes) else onnx.load(graph, load_external_data=False)
        )
        body = self._model.graph
        weights = {tensor.name for tensor in body.initializer}
        self._inputs = [_port(value) for value in body.input if value.name not in weights]
        self._outputs = [_port(value) for value in body.output]
        del body.initializer[:]

    def get_inputs(self) -> list[Port]:
        return self._inputs

    def get_outputs(self) -> list[Port]:
        return self._outputs

    def get_modelmeta(self) -> Any:
        return self._model

    def run(self, outputs: list[str] | None, inputs: dict[str, Any]) -> list[Any]:
        request = self._compiled.create_infer_request()  # one that has raised is not to be trusted again
        for at, port in enumerate(self._compiled.inputs):
            name = next((name for name in inputs if name in port.get_names()), self._inputs[at].name)
            request.set_input_tensor(at, self._tensor(inputs[name], port))
        request.infer()
        got = {one.name: self._array(request.get_output_tensor(at)) for at, one in enumerate(self._outputs)}
        return [got[name] for name in outputs or [one.name for one in self._outputs]]

    def _tensor(self, array: Any, port: Any) -> Any:
        if port.get_element_type() != self._openvino.Type.bf16:
            return self._openvino.Tensor(array)
        tensor = self._openvino.Tensor(self._openvino.Type.bf16, list(array.shape))
        tensor.data.view(np.int16)[...] = torch.from_numpy(array).bfloat16().view(torch.int16).numpy()
        return tensor

    def _array(self, tensor: Any) -> Any:
        array = np.array(tensor.data)
        if tensor.get_element_type() != self._openvino.Type.bf16:
            return array
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16).float().numpy()


def _port(value: Any) -> Port:
    tensor = value.type.tensor_type
    shape = [dim.dim_value if dim.HasField("dim_value") else None for dim in tensor.shape.dim]
    return Port(value.name, f"tensor({onnx.TensorProto.DataType.Name(tensor.elem_type).lower()})", shape)


def gist(message: str) -> str:
    """OpenVINO's message without its file names, failed conditions and listings of nodes."""
    message = re.sub(r"(?:Exception from|Check '.*' failed at) \S+:\d+:", "", message)
    message = re.sub(
        r"While validating node .*|FrontEnd API failed with \w+:|Model wasn't fully converted\.", "", message
    )
    message = re.sub(r"While validating ONNX node '.*':|Failed operations detailed log:| with a message", "", message)
    message = re.sub(r"Summary:\s*-- Conversion is failed for.*|To facilitate the conversion[\s\S]*", "", message)
    return one_line(re.sub(r"^-- |^Summary:", "", message, flags=re.MULTILINE), 200)
