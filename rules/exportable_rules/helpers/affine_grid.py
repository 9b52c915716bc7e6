"""affine_grid for opsets that lack it."""

from typing import List, Optional

import torch

from .guard import _exporting


def _affine_grid(theta: torch.Tensor, size: List[int], align_corners: Optional[bool] = None) -> torch.Tensor:
    """F.affine_grid, in plain arithmetic during export."""
    if not torch.jit.is_scripting() and _exporting():  # type: ignore[attr-defined]
        axes = len(size) - 2
        columns = theta.reshape([size[0]] + [1] * axes + [axes, axes + 1])
        grid = columns[..., axes]
        for axis in range(axes):  # x comes first in theta and last in size
            steps = torch.arange(size[-1 - axis], device=theta.device).to(torch.promote_types(theta.dtype, torch.float))
            last = steps[-1]
            line = (2 * steps - last) / (last.clamp(min=1) if align_corners else last + 1)
            grid = grid + line.to(theta.dtype).reshape([-1] + [1] * (axis + 1)) * columns[..., axis]
        return grid
    return torch.nn.functional.affine_grid(theta, size, align_corners)
