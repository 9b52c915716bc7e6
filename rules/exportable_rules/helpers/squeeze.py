"""A squeeze that exports as a Reshape, where the source does not prove that the axis has size 1."""
# mypy: disable-error-code="attr-defined, no-untyped-call"
# ruff: noqa: SIM102

import torch


def _drop_axis(x: torch.Tensor, dim: int) -> torch.Tensor:
    """x.squeeze(dim) with no If. The graph fails if a 1 changes."""
    if not torch.jit.is_scripting():
        if torch.onnx.is_in_onnx_export() and x.shape and torch.is_tensor(x.shape[dim]) and len(x.unbind(dim)) == 1:
            return x.reshape_as(x.unbind(dim)[0])  # checks the size: ONNX Runtime would turn a listed one into -1
    return x.squeeze(dim)
