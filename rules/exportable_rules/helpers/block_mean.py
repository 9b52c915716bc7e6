"""Average pooling without a pooling operator."""

import torch


def _block_mean(x: torch.Tensor, rows: int, cols: int) -> torch.Tensor:
    """The mean of each whole block of `rows` x `cols`, which unlike cuDNN's pooling has no limit on the batch."""
    down, across = x.shape[-2] // rows, x.shape[-1] // cols
    blocks = x[..., : down * rows, : across * cols].reshape(list(x.shape[:-2]) + [down, rows, across, cols])
    return blocks.mean([-3, -1])
