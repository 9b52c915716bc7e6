"""InternImage's DCNv3 in standard operators."""

from typing import Tuple

import torch


def _dcn_v3(
    input: torch.Tensor,
    offset: torch.Tensor,
    mask: torch.Tensor,
    along_y: Tuple[int, int, int, int],
    along_x: Tuple[int, int, int, int],
    groups: int,
    scale: float,
    remove_center: int = 0,
) -> torch.Tensor:
    """DCNv3, with channels last. Each direction has its kernel size, stride, padding and dilation."""
    batch, height, width, channels = input.shape
    rows, cols = offset.shape[1], offset.shape[2]
    every = torch.arange(along_x[0] * along_y[0], device=input.device)
    kept = torch.cat([every[: along_x[0] * along_y[0] // 2], every[along_x[0] * along_y[0] // 2 + remove_center :]])
    taps, count = (kept // along_y[0], kept % along_y[0]), along_x[0] * along_y[0] - remove_center
    shifts = offset.float().reshape(batch, rows, cols, groups, count, 2).unbind(-1)
    grid = []
    for axis, (side, size, (kernel, stride, pad, gap)) in enumerate([(cols, width, along_x), (rows, height, along_y)]):
        half = gap * (kernel - 1) // 2
        centres = torch.arange(side, device=input.device).reshape([-1] + [1] * (2 + axis)) * stride + (half - pad)
        grid.append((2 * (centres + (taps[axis] * gap - half + shifts[axis]) * scale) + 1) / size - 1)
    points = torch.stack(grid, -1).permute(0, 3, 1, 2, 4, 5).reshape(batch * groups, rows * cols, count, 2)
    maps = input.float().permute(0, 3, 1, 2).reshape(batch * groups, channels // groups, height, width)
    weights = mask.reshape(batch, rows * cols, groups, 1, count).permute(0, 2, 3, 1, 4).flatten(0, 1)
    output = (torch.nn.functional.grid_sample(maps, points, align_corners=False) * weights).sum(-1)
    return output.reshape(batch, channels, rows, cols).permute(0, 2, 3, 1).to(input.dtype)
