"""Running results and differences along an axis."""
# mypy: disable-error-code="attr-defined, no-any-return, return-value, arg-type, assignment, index, operator"

import math

import torch


def _cumprod(input: torch.Tensor, dim: int, dtype: "torch.dtype | None" = None) -> torch.Tensor:
    """torch.cumprod, as a sum of logarithms in float64, with the signs counted apart."""
    x = input.double()
    product = x.abs().log().cumsum(dim).exp() * (1 - (x < 0).long().cumsum(dim) % 2 * 2)
    dtype = dtype or (input.dtype if input.is_floating_point() else torch.long)
    return (product if dtype.is_floating_point else product.round()).to(dtype)


def _running_best(input: torch.Tensor, dim: int, largest: bool) -> "torch.return_types.cummax":
    """torch.cummax or cummin. Each step looks twice as far back, which serves up to 2**24 entries."""
    values = input.transpose(dim, 0)
    places = torch.arange(values.shape[0], device=input.device)
    indices = places.reshape([-1] + [1] * (input.dim() - 1)).expand(values.shape)
    for step in range(24):
        back = (places - 2**step).clamp(min=0)
        earlier = values.index_select(0, back)
        stays = (values >= earlier if largest else values <= earlier) | (values != values)
        values, indices = (
            torch.where(stays, values, earlier),
            torch.where(stays, indices, indices.index_select(0, back)),
        )
    kind = torch.return_types.cummax if largest else torch.return_types.cummin
    return kind((values.transpose(dim, 0), indices.transpose(dim, 0)))


def _logcumsumexp(input: torch.Tensor, dim: int) -> torch.Tensor:
    """torch.logcumsumexp. Each step looks twice as far back, which serves up to 2**24 entries."""
    total = input.transpose(dim, 0)
    places = torch.arange(total.shape[0], device=input.device)
    for step in range(24):
        earlier = torch.cat([torch.full_like(total[:1], -math.inf), total])
        earlier = earlier.index_select(0, (places + 1 - 2**step).clamp(min=0))
        gap = (total - earlier).abs().masked_fill(total == earlier, 0)
        total = torch.max(total, earlier) + (-gap).exp().log1p()
    return total.transpose(dim, 0)


def _diff(
    input: torch.Tensor,
    n: int = 1,
    dim: int = -1,
    prepend: "torch.Tensor | None" = None,
    append: "torch.Tensor | None" = None,
) -> torch.Tensor:
    """torch.diff."""
    x = torch.cat([part for part in (prepend, input, append) if part is not None], dim) if n else input
    x = x.transpose(dim, 0)
    for _ in range(n):
        x = x[1:] != x[:-1] if x.dtype == torch.bool else x[1:] - x[:-1]
    return x.transpose(dim, 0)


def _gradient(
    input: torch.Tensor, spacing: "object" = None, dim: "int | list[int] | None" = None
) -> "tuple[torch.Tensor, ...]":
    """torch.gradient, with one-sided differences at the edges."""
    axes = range(input.dim()) if dim is None else [dim] if isinstance(dim, int) else dim
    steps = spacing if isinstance(spacing, (list, tuple)) else [1 if spacing is None else spacing] * len(axes)
    found = []
    for axis, step in zip(axes, steps):
        x = input.transpose(axis, -1)
        uneven = isinstance(step, torch.Tensor) and step.dim() > 0
        gaps = step[1:] - step[:-1] if uneven else step
        slopes = (x[..., 1:] - x[..., :-1]) / gaps
        share = gaps[1:] / (gaps[1:] + gaps[:-1]) if uneven else 0.5
        inner = (
            slopes[..., :-1] * share + slopes[..., 1:] * (1 - share)
            if uneven
            else (x[..., 2:] - x[..., :-2]) / (2 * step)
        )
        found.append(torch.cat([slopes[..., :1], inner, slopes[..., -1:]], -1).transpose(axis, -1))
    return tuple(found)


def _trapezoids(y: torch.Tensor, x: "torch.Tensor | None" = None, dx: float = 1, dim: int = -1) -> torch.Tensor:
    """The areas that torch.trapezoid adds up."""
    if x is not None and x.dim() > 1:
        x = x[(None,) * (y.dim() - x.dim())].transpose(dim, -1)
    heights = y[(None,) * (0 if x is None else x.dim() - y.dim())].transpose(dim, -1)
    widths = dx if x is None else x[..., 1:] - x[..., :-1]
    return ((heights[..., 1:] + heights[..., :-1]) * widths / 2).transpose(dim, -1)


def _unique_consecutive(
    input: torch.Tensor, return_inverse: bool = False, return_counts: bool = False, dim: "int | None" = None
) -> "torch.Tensor | tuple[torch.Tensor, ...]":
    """torch.unique_consecutive, from the places where a run starts."""
    x = input.flatten() if dim is None else input.transpose(dim, 0)
    changes = (x[1:] != x[:-1]).unsqueeze(-1).flatten(1).any(1)
    places = torch.arange(x.shape[0], device=x.device)
    is_start = torch.cat([places[:1] == 0, changes])
    starts = is_start.nonzero()[:, 0]
    runs = is_start.long().cumsum(0) - 1
    found = [x[starts] if dim is None else x[starts].transpose(dim, 0)]
    if return_inverse:
        found.append(runs.reshape(input.shape) if dim is None else runs)
    if return_counts:
        found.append(torch.cat([starts[1:], places[-1:] + 1]) - starts)
    return tuple(found) if len(found) > 1 else found[0]
