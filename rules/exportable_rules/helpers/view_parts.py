"""Telling the TorchScript exporter of a write that reached a tensor through a view of some of its elements."""

import torch


def _positions(tensor: torch.Tensor) -> torch.Tensor:
    """The number of each element of `tensor`, in its shape. A view of this shows where that view's elements lie."""
    return torch.arange(tensor.numel(), device=tensor.device).reshape_as(tensor)


def _retrace_part(stale: torch.Tensor, written: torch.Tensor, positions: torch.Tensor) -> None:
    """Make a trace read `stale` at `positions` from `written`, if that is a view of it. Else do nothing."""
    if torch.jit.is_scripting():  # type: ignore[attr-defined]
        return
    elif _traced_in_one_storage(stale, written):  # TorchScript does not compile this arm
        with torch.no_grad():
            torch.dropout_(stale, 0.0, False)  # changes nothing, but lets the exporter copy over an input
            stale.copy_(stale.flatten().scatter(0, positions.flatten(), written.flatten()).reshape_as(stale))


def _traced_in_one_storage(first: torch.Tensor, second: torch.Tensor) -> bool:
    """Whether a trace is recording two tensors that share memory."""
    tracing = torch.jit.is_tracing()  # type: ignore[attr-defined, no-untyped-call]
    return bool(tracing) and first.untyped_storage().data_ptr() == second.untyped_storage().data_ptr()


def _diagonal(tensor: torch.Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> torch.Tensor:
    """The values of `tensor.diagonal(...)`. The exporter's own translation rounds integers to float32."""
    square = tensor.movedim([dim1, dim2], [-2, -1])[..., max(-offset, 0) :, max(offset, 0) :]
    steps = torch.arange(square.size(-2), device=tensor.device)[: square.size(-1)]
    return square.flatten(-2).index_select(-1, steps * (square.size(-1) + 1))
