"""What will serve an export, and so has to run its probes."""

from __future__ import annotations

from typing import NamedTuple

import onnxruntime

PROGRAM = "torch.export"
CPU = "CPUExecutionProvider"
_SUFFIX = "executionprovider"
_ALIASES = {"trt": "tensorrt", "directml": "dml"}


class Runtime(NamedTuple):
    target: str = "onnxruntime"
    """`--target`, or `PROGRAM`. The graph for a TensorRT target is run in ONNX Runtime."""
    provider: str = CPU
    optimization: str = "all"

    @property
    def name(self) -> str:
        """The runtime's name, as the subject of a sentence."""
        if not self.is_onnxruntime:
            return "the exported program" if self.target == PROGRAM else "OpenVINO"
        name = "ONNX Runtime"
        if self.provider != CPU:
            name += f" on {self.provider}"
        if self.optimization != "all":
            name += f" at optimisation level {self.optimization}"
        return name

    @property
    def is_onnxruntime(self) -> bool:
        return self.target not in (PROGRAM, "openvino")


DEFAULT = Runtime()


def chosen_runtime(target: str, provider: str | None, optimization: str | None) -> Runtime:
    """A provider is named in full or without its suffix, in any case. An unknown name is kept as it is."""
    short = (provider or CPU).lower().replace(_SUFFIX, "")
    known = {name.lower().replace(_SUFFIX, ""): name for name in onnxruntime.get_all_providers()}
    return Runtime(target, known.get(_ALIASES.get(short, short), provider or CPU), optimization or "all")
