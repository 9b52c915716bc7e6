"""Indexing each sample of a batch with its own positions, with no Python loop."""

import torch


def _index_each(batch: torch.Tensor, positions: torch.Tensor, axis: int = 0) -> torch.Tensor:
    """Each sample indexed along its `axis` by its own entry of `positions`, stacked; for any number of samples."""
    batch, positions = batch[: positions.size(0)], positions[: batch.size(0)]
    is_mask = positions.dtype == torch.bool or positions.dtype == torch.uint8
    taken = positions.dim() - 1 if is_mask else 1
    batch = _swap_axes(batch, axis, taken)
    if is_mask:
        chosen = batch[positions != 0].reshape([batch.size(0), -1] + list(batch.shape[taken + 1 :]))
    else:
        first = torch.arange(batch.size(0), device=positions.device) * batch.size(1)
        # Exported indexing does not count a negative position from the end of its own sample.
        positions = torch.where(positions < 0, positions + batch.size(1), positions)
        chosen = batch.flatten(0, 1)[first.view([-1] + [1] * (positions.dim() - 1)) + positions]
    return _swap_axes(chosen, 1 if is_mask else positions.dim() - 1, axis).contiguous()


def _swap_axes(batch: torch.Tensor, first: int, second: int) -> torch.Tensor:
    """Make the `first` many axes after the batch axis change places with the `second` many after those."""
    axes, end = list(range(batch.dim())), 1 + first + second
    return (
        batch.permute([0] + axes[1 + first : end] + axes[1 : 1 + first] + axes[end:]) if first * second > 0 else batch
    )
