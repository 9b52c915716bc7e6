"""Loads an ONNX graph in the runtime that was asked for."""

from __future__ import annotations

import collections
import ctypes
import json
import os
import tempfile
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch

from ..model.serving import CPU, Runtime
from .openvino_session import OpenVinoSession

LEVELS = {
    "all": "ORT_ENABLE_ALL",
    "extended": "ORT_ENABLE_EXTENDED",
    "basic": "ORT_ENABLE_BASIC",
    "none": "ORT_DISABLE_ALL",
}
BFLOAT16 = "tensor(bfloat16)"
_CUDA, _TENSORRT = "CUDAExecutionProvider", "TensorrtExecutionProvider"


def open_session(graph: str | bytes, runtime: Runtime) -> Any:
    """Loads a graph into an object with the methods of an `InferenceSession`.

    NumPy has no bfloat16, so that goes in and out as float32.
    """
    if not runtime.is_onnxruntime:
        return OpenVinoSession(graph)
    session = _session(graph, runtime, onnxruntime.SessionOptions())
    has_bfloat16 = any(one.type == BFLOAT16 for one in (*session.get_inputs(), *session.get_outputs()))
    return _Bfloat16Session(session) if has_bfloat16 else session


def nodes_by_provider(path: str, runtime: Runtime, inputs: dict[str, Any]) -> dict[str, int]:
    """ONNX Runtime gives the CPU, without a word, each node that a provider does not take."""
    with tempfile.TemporaryDirectory(dir=os.path.dirname(path)) as folder:
        options = onnxruntime.SessionOptions()
        options.enable_profiling, options.profile_file_prefix = True, os.path.join(folder, "profile")
        session = _session(path, runtime, options)
        _Bfloat16Session(session).run_values(None, inputs)
        with open(session.end_profiling(), encoding="utf-8") as file:
            events = json.load(file)
    nodes = {event["name"]: event["args"]["provider"] for event in events if event.get("args", {}).get("provider")}
    return dict(collections.Counter(nodes.values()))


def _session(graph: str | bytes, runtime: Runtime, options: Any) -> Any:
    options.log_severity_level = 4
    options.intra_op_num_threads = torch.get_num_threads()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, LEVELS[runtime.optimization])
    providers = list(dict.fromkeys([runtime.provider, CPU]))
    if runtime.provider == _TENSORRT and _CUDA in onnxruntime.get_available_providers():
        providers.insert(1, _CUDA)
    session = onnxruntime.InferenceSession(graph, options, providers=providers, enable_fallback=0)
    session.disable_fallback()
    if runtime.provider not in session.get_providers():
        raise RuntimeError(f"{runtime.provider} did not start, as when one of its libraries is missing")
    return session


class _Bfloat16Session:
    def __init__(self, session: Any) -> None:
        self._session = session

    def __getattr__(self, name: str) -> Any:
        return getattr(self._session, name)

    def run(self, outputs: list[str] | None, inputs: dict[str, Any]) -> list[Any]:
        return [_array(value) for value in self.run_values(outputs, inputs)]

    def run_values(self, outputs: list[str] | None, inputs: dict[str, Any]) -> list[Any]:
        values = {one.name: _value(inputs[one.name], one.type) for one in self._session.get_inputs()}
        return list(self._session.run_with_ort_values(outputs, values))


def _value(array: Any, kind: str) -> Any:
    if kind != BFLOAT16:
        return onnxruntime.OrtValue.ortvalue_from_numpy(array)
    bits = torch.from_numpy(array).bfloat16().view(torch.int16).numpy()
    return onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, onnx.TensorProto.BFLOAT16)


def _array(value: Any) -> Any:
    if value.data_type() != BFLOAT16:
        return value.numpy()
    size = 2 * int(np.prod(value.shape()))
    bits = np.frombuffer(ctypes.string_at(value.data_ptr(), size) if size else b"", np.uint16)
    return (bits.astype(np.uint32) << 16).view(np.float32).reshape(value.shape())
