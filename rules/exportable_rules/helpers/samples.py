"""Indexing each sample of a batch with its own positions, with no Python loop."""

import torch


def _index_each(batch: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
    """`torch.stack([sample[chosen] for sample, chosen in zip(batch, positions)])`, for any number of samples."""
    batch, positions = batch[: positions.size(0)], positions[: batch.size(0)]
    if positions.dtype == torch.bool or positions.dtype == torch.uint8:
        return batch[positions != 0].reshape([batch.size(0), -1] + list(batch.shape[positions.dim() :]))
    first = torch.arange(batch.size(0), device=positions.device) * batch.size(1)
    # Exported indexing does not count a negative position from the end of its own sample.
    positions = torch.where(positions < 0, positions + batch.size(1), positions)
    return batch.flatten(0, 1)[first.view([-1] + [1] * (positions.dim() - 1)) + positions]
