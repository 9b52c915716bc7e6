"""Interpolation by a factor that is worked out from sizes."""
# mypy: disable-error-code="attr-defined, no-any-return, return-value, arg-type, assignment"

from typing import Any, List

import torch

from .guard import _exporting
from .size_rounding import _sym_trunc


def _zoom(x: torch.Tensor, factors: List[float], mode: str) -> torch.Tensor:
    """F.interpolate of images, whose `scale_factor` stays dynamic during export."""
    if torch.jit.is_scripting() or not _exporting():
        return torch.nn.functional.interpolate(x, scale_factor=factors, mode=mode)
    axes = []
    for size, span in [(size, size * factor) for size, factor in zip(x.shape[2:], factors)]:
        ends = torch.arange((torch.Tensor.long if torch.is_tensor(span) else torch.sym_int)(span * 1.0000003)) + 1.0
        is_copied = (ends.max() == size) * float(mode == "bilinear")  # torch leaves an axis that keeps its size
        axes.append((2 * ends - 1) / (span + is_copied * (size - span)) - 1)
    grid = torch.stack(torch.meshgrid(*axes, indexing="ij")[::-1], -1).to(x).expand(x.shape[0], -1, -1, -1)
    return torch.nn.functional.grid_sample(x, grid, mode, "border", align_corners=False)


def _resize_by(
    x: torch.Tensor, scale_factor: Any, mode: str = "nearest", corners: Any = None, recompute: Any = None
) -> torch.Tensor:
    """F.interpolate for export, with a dynamic `scale_factor`."""
    assert not torch.jit.is_scripting()  # so TorchScript compiles no further
    factors = scale_factor if isinstance(scale_factor, (list, tuple)) else [scale_factor] * (x.dim() - 2)
    # A graph holds the factor in float32, which can leave a whole product just short.
    sizes = [_sym_trunc(size * factor * 1.0000003) for size, factor in zip(x.shape[2:], factors)]
    if recompute or corners:
        return torch.nn.functional.interpolate(x, sizes, mode=mode, align_corners=corners)
    for axis, (size, factor) in enumerate(zip(sizes, factors), 2):
        places = torch.arange(size, dtype=torch.float32, device=x.device)
        step = 1 / (torch.ones(1, device=x.device) * factor)
        if mode.endswith("linear"):  # torch leaves an axis that keeps its size
            step = torch.where(places.max() + 1 == x.shape[axis], 1.0, step)
        if mode == "nearest":
            source = places * step
        else:
            source = (places + 0.5) * step if mode == "nearest-exact" else (places + 0.5) * step - 0.5
        left = source.floor()
        t = (source - left)[(...,) + (None,) * (x.dim() - axis - 1)]
        if mode == "bicubic":
            near, far = (
                [(1.25 * d - 2.25) * d * d + 1 for d in (t, 1 - t)],
                [-0.75 * d * (1 - d) ** 2 for d in (t, 1 - t)],
            )
            taps = {-1: far[0], 0: near[0], 1: near[1], 2: far[1]}
        else:
            taps = {0: 1 - t, 1: t} if mode.endswith("linear") else {0: torch.ones_like(t)}
        last = torch.full((1,), x.shape[axis] - 1, dtype=torch.long, device=x.device)
        picked = [x.index_select(axis, torch.min((left + k).clamp(min=0).long(), last)) for k in taps]
        x = sum([part * weight.to(x.dtype) for part, weight in zip(picked, taps.values())])
    return x
