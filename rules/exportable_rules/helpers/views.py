"""Telling the TorchScript exporter of a write that reached a tensor through another view of its memory."""

import torch

from .guard import _exporting


def _retrace(stale: torch.Tensor, written: torch.Tensor) -> None:
    """Make a traced export read `stale` from `written`, if both are the same elements in memory. Else do nothing."""
    if torch.jit.is_scripting():  # type: ignore[attr-defined]
        return
    elif _exporting() and _traced_apart(stale, written):  # TorchScript does not compile this arm
        with torch.no_grad():
            torch.dropout_(stale, 0.0, False)  # changes nothing, but lets the exporter copy over an input
            stale.copy_(written.reshape_as(stale).clone())


def _traced_apart(first: torch.Tensor, second: torch.Tensor) -> bool:
    """Whether a trace is recording two tensors that start at one address. `reshape` may have made a copy."""
    tracing = torch.jit.is_tracing()  # type: ignore[attr-defined, no-untyped-call]
    return tracing and torch.is_tensor(first) and first.data_ptr() == second.data_ptr()
