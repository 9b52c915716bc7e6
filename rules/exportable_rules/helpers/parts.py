"""Reading and replacing the parts of a tensor that no plain slice reaches."""

import torch


def _assigned(value: torch.Tensor, window: torch.Tensor) -> torch.Tensor:
    """What `window[...] = value` would leave in the window."""
    while value.dim() > window.dim():
        value = value[0]
    value = value.to(window)  # On torch 2.9 an exported `expand_as` fails where a shifted slice is empty.
    return value * torch.ones_like(window) if window.is_floating_point() else value.expand_as(window)


def _diagonal_of_places(tensor: torch.Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> torch.Tensor:
    """The values of `tensor.diagonal(...)`. The exporter's own translation rounds integers to float32."""
    square = tensor.movedim([dim1, dim2], [-2, -1])[..., max(-offset, 0) :, max(offset, 0) :]
    steps = torch.arange(square.size(-2), device=tensor.device)[: square.size(-1)]
    return square.flatten(-2).index_select(-1, steps * (square.size(-1) + 1))


def _with_part(tensor: torch.Tensor, part: torch.Tensor, axis: int, start: int, step: int) -> torch.Tensor:
    """`tensor` with `part` in place of its slice `start::step` along an axis."""
    places = torch.arange(tensor.size(axis), device=tensor.device)
    offset = places - places[:start].size(0)
    turn = torch.div(offset, step, rounding_mode="trunc")
    hit = (offset >= 0) & (turn * step == offset) & (turn < part.size(axis))
    return torch.cat([tensor, part], axis).index_select(axis, torch.where(hit, turn + places.size(0), places))
