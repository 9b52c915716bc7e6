"""Makes sure, before the script starts, that the runtime which was asked for can run here."""

from __future__ import annotations

import os

import onnx.parser
import onnxruntime

from ..model.serving import CPU, Runtime, chosen_runtime
from ..protocol.jobs import Setup
from ..system.frames import describe
from ..system.isolation import Crashed, isolated
from .openvino_session import import_openvino
from .runtime import gist
from .sessions import open_session


def runtime_of(setup: Setup) -> Runtime:
    return chosen_runtime(setup.target, setup.provider, setup.optimization)


def why_unavailable(setup: Setup) -> str:
    """Why the chosen runtime cannot be used here. Empty where it can."""
    runtime = runtime_of(setup)
    if runtime.is_onnxruntime:
        return "" if runtime.provider == CPU else _why_no_provider(runtime)
    if setup.provider or setup.optimization:
        return "--provider and --optimization are ONNX Runtime's, and do not go with --target openvino"
    try:
        import_openvino()
    except Exception as error:
        return f"--target openvino needs `pip install openvino` in the Python that runs the model ({describe(error)})"
    return ""


def versions(setup: Setup) -> dict[str, str]:
    """The version of the chosen runtime, by its name. Empty for ONNX Runtime."""
    return {} if runtime_of(setup).is_onnxruntime else {"openvino": import_openvino().__version__.partition("-")[0]}


def _why_no_provider(runtime: Runtime) -> str:
    available = onnxruntime.get_available_providers()
    if runtime.provider not in available:
        return (
            f"--provider: onnxruntime {onnxruntime.__version__} has no {runtime.provider} here, only "
            f"{', '.join(available)}. Install a build that has it, such as onnxruntime-gpu for CUDA and TensorRT"
        )
    # Otherwise the script's `torch.cuda.is_available()` leaves every fork unable to start CUDA.
    os.environ.setdefault("PYTORCH_NVML_BASED_CUDA_CHECK", "1")
    try:
        why = isolated(lambda: _why_no_session(runtime))
    except Crashed as crash:
        why = f"it crashed ({crash})"
    return why and f"--provider: {runtime.provider} is installed, but cannot run here: {why}"


def _why_no_session(runtime: Runtime) -> str:
    text = '<ir_version: 7, opset_import: ["" : 13]> start (float[2] x) => (float[2] y) { y = Relu(x) }'
    try:
        open_session(onnx.parser.parse_model(text).SerializeToString(), runtime)
    except Exception as error:
        return gist(str(error))
    return ""
