"""Multi-scale deformable attention in standard operators."""

from typing import Any

import torch


def _deform_attention(
    value: torch.Tensor,
    shapes: torch.Tensor,
    starts: torch.Tensor,
    locations: torch.Tensor,
    weights: torch.Tensor,
    im2col_step: Any = None,
) -> torch.Tensor:
    """Sum bilinear samples at (x, y) in [0, 1], by index so that each size stays dynamic."""
    batch, pixels, heads, depth = value.shape
    height, width = shapes[:, :1].long(), shapes[:, 1:].long()
    exact = locations.to(torch.promote_types(value.dtype, torch.float32))  # half precision cannot hold the positions
    x, y = exact[..., 0] * width - 0.5, exact[..., 1] * height - 0.5
    first = torch.arange(batch, device=value.device).reshape(-1, 1, 1, 1, 1) * pixels + starts.reshape(-1, 1)
    head, terms = torch.arange(heads, device=value.device).reshape(-1, 1, 1), []
    for row, share_y in (y.floor().long(), 1 - (y - y.floor())), (y.floor().long() + 1, y - y.floor()):
        for column, share_x in (x.floor().long(), 1 - (x - x.floor())), (x.floor().long() + 1, x - x.floor()):
            inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
            index = ((first + row * width + column) * heads + head).masked_fill(~inside, 0)
            share = (weights * share_y * share_x).masked_fill(~inside, 0).to(value.dtype).flatten(3).flatten(0, 2)
            picked = value.reshape(-1, depth).index_select(0, index.flatten()).reshape(share.shape[0], -1, depth)
            terms.append(share.unsqueeze(1) @ picked)
    return sum(terms[1:], terms[0]).reshape(batch, -1, heads * depth)
