"""The test that lets a rewrite act during export only."""

import torch


def _exporting() -> bool:
    """Whether an ONNX export or torch.export is recording this call."""
    if torch.jit.is_scripting():  # type: ignore[attr-defined]
        return False
    else:  # TorchScript does not compile this arm
        is_exporting = getattr(getattr(torch, "compiler", None), "is_exporting", None)
        return torch.onnx.is_in_onnx_export() or (is_exporting is not None and is_exporting())
