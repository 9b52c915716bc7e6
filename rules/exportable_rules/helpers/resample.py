"""FlowNet2's warp in standard operators."""

import torch


def _resample2d(image: torch.Tensor, flow: torch.Tensor, kernel_size: int = 1, bilinear: bool = True) -> torch.Tensor:
    """Sample `image` where `flow`, in pixels as (x, y), points. Beyond the edge, the edge is repeated."""
    assert kernel_size == 1, "a larger kernel reads outside the image"
    height, width = flow.shape[2], flow.shape[3]
    x = flow[:, 0].float() + torch.arange(width, device=flow.device)
    y = flow[:, 1].float() + torch.arange(height, device=flow.device).reshape(-1, 1)
    x, y = (x, y) if bilinear else ((x + 0.5).floor(), (y + 0.5).floor())
    grid = torch.stack([(2 * x + 1) / width - 1, (2 * y + 1) / height - 1], -1)
    maps, mode = image[:, :, :height, :width].float(), "bilinear" if bilinear else "nearest"
    return torch.nn.functional.grid_sample(maps, grid, mode, "border", align_corners=False).to(image.dtype)
