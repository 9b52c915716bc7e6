"""Deformable position-sensitive ROI pooling in standard operators."""

from typing import Optional

import torch


def _deform_roi_pool(
    data: torch.Tensor,
    rois: torch.Tensor,
    offset: torch.Tensor,
    scale: float,
    size: int,
    no_trans: bool,
    group_size: int,
    part_size: Optional[int],
    samples: int,
    trans_std: float,
) -> torch.Tensor:
    """Deformable PS-ROI pooling: in each shifted bin, the mean of the samples that lie on the map."""
    batch, channels, height, width = data.shape
    count, classes, cells = rois.shape[0], 1 if no_trans else offset.shape[1] // 2, group_size * group_size
    bins, steps = torch.arange(size, device=data.device), torch.arange(samples, device=data.device) / samples
    parts, groups = bins * (part_size or size) // size, bins * group_size // size
    corners = (rois[:, 1:].sign() * (rois[:, 1:].abs() + 0.5).floor()).reshape(count, 4, 1, 1, 1, 1, 1)
    sides, on_map = [], []  # Axes: region, class, bin row, bin column, sample row, sample column.
    for axis, limit in enumerate((width, height)):
        start = corners[:, axis] * scale - 0.5
        extent = ((corners[:, axis + 2] + 1) * scale - 0.5 - start).clamp(min=0.1)
        share = (bins.reshape([-1] + [1] * (2 + axis)) + steps.reshape([-1] + [1] * axis)) / size
        if not no_trans:
            share = (
                share + offset[:, axis::2].index_select(2, parts).index_select(3, parts)[..., None, None] * trans_std
            )
        at = start + share * extent
        on_map.append(((at >= -0.5) & (at <= limit - 0.5)).to(data.dtype))
        at = at.clamp(min=0) - (at - (limit - 1)).clamp(min=0)
        sides.append([(at.floor().long(), 1 - at + at.floor()), (at.ceil().long(), at - at.floor())])
    depth = channels // (classes * cells)
    table = data.reshape(batch, classes, depth, cells * height * width).transpose(2, 3).reshape(-1, depth)
    planes = rois[:, :1].long() * classes + torch.arange(classes, device=data.device)
    planes = (planes[..., None, None] * cells + groups[:, None] * group_size + groups)[..., None, None]
    used = (on_map[0] * on_map[1])[..., None]
    terms = [table[(planes * height + y) * width + x] * (a * b)[..., None] for x, a in sides[0] for y, b in sides[1]]
    means = ((terms[0] + terms[1] + terms[2] + terms[3]) * used).sum((4, 5)) / used.sum((4, 5)).clamp(min=1)
    return means.permute(0, 1, 4, 2, 3).reshape(count, classes * depth, size, size)
