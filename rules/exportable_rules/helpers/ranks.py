"""Order statistics and searches, from a sort or a comparison."""
# mypy: disable-error-code="attr-defined, no-any-return, return-value, arg-type, assignment"

import math

import torch


def _kthvalue(input: torch.Tensor, k: int, dim: int = -1, keepdim: bool = False) -> "torch.return_types.kthvalue":
    """torch.kthvalue, as the last of the k smallest."""
    indices = input.nan_to_num(math.inf).topk(k, dim, largest=False)[1].narrow(dim, k - 1, 1)
    parts = input.gather(dim, indices), indices
    return torch.return_types.kthvalue(parts if keepdim else [part.select(dim, 0) for part in parts])


def _median(input: torch.Tensor, dim: int, keepdim: bool = False) -> "torch.return_types.median":
    """torch.median, as the lower middle of a sort. Where there is a NaN, that is the median."""
    missing = input != input
    middle = input.masked_fill(missing, 0).argsort(dim).narrow(dim, (input.shape[dim] - 1) // 2, 1)
    indices = torch.where(missing.any(dim, keepdim=True), missing.int().argmax(dim, keepdim=True), middle)
    parts = input.gather(dim, indices), indices
    return torch.return_types.median(parts if keepdim else [part.select(dim, 0) for part in parts])


def _nanmedian(input: torch.Tensor, dim: int, keepdim: bool = False) -> "torch.return_types.nanmedian":
    """torch.nanmedian, as the lower middle of the numbers in a sort."""
    last = ((input == input).sum(dim, keepdim=True) - 1).clamp(min=0)
    indices = input.double().clamp(max=1e308).masked_fill(input != input, math.inf).argsort(dim).gather(dim, last // 2)
    parts = input.gather(dim, indices), indices
    return torch.return_types.nanmedian(parts if keepdim else [part.select(dim, 0) for part in parts])


def _mode(input: torch.Tensor, dim: int = -1, keepdim: bool = False) -> "torch.return_types.mode":
    """torch.mode: the smallest of the most frequent values, and its last place."""
    dim %= input.dim()
    ordered, order = input.sort(dim)
    count, first = (ordered.unsqueeze(dim) == ordered.unsqueeze(dim + 1)).sum(dim).max(dim, keepdim=True)
    indices = order.gather(dim, first + count - 1)
    parts = input.gather(dim, indices), indices
    return torch.return_types.mode(parts if keepdim else [part.select(dim, 0) for part in parts])


def _quantile(
    input: torch.Tensor,
    q: "float | torch.Tensor",
    dim: "int | None" = None,
    keepdim: bool = False,
    interpolation: str = "linear",
    skip_nan: bool = False,
) -> torch.Tensor:
    """torch.quantile, or torch.nanquantile, from a sort."""
    x = input.flatten() if dim is None else input.movedim(dim % input.dim(), input.dim() - 1)
    shares = x.new_zeros(()) + q
    count = (x == x).sum(-1, keepdim=True)
    place = shares.reshape(-1) * (count - 1).clamp(min=0)
    if interpolation in ("lower", "higher", "nearest"):
        place = {"lower": torch.floor, "higher": torch.ceil, "nearest": torch.round}[interpolation](place)
    ordered = x.masked_fill(x != x, math.inf).sort(-1)[0]
    low, high = ordered.gather(-1, place.floor().long()), ordered.gather(-1, place.ceil().long())
    between = torch.lerp(low, high, torch.full_like(low, 0.5) if interpolation == "midpoint" else place - place.floor())
    found = between if interpolation in ("linear", "midpoint") else low
    found = found.masked_fill(count == 0 if skip_nan else count < x.shape[-1], math.nan).movedim(x.dim() - 1, 0)
    for axis in (range(input.dim()) if dim is None else [dim % input.dim()]) if keepdim else ():
        found = found.unsqueeze(axis + 1)
    return found if shares.dim() else found[0]


def _bisect(
    sorted_sequence: torch.Tensor,
    input: "torch.Tensor | float",
    out_int32: bool = False,
    right: bool = False,
    side: "str | None" = None,
    sorter: "torch.Tensor | None" = None,
) -> torch.Tensor:
    """torch.searchsorted, as a binary search with one step for each bit of the result."""
    edges = sorted_sequence if sorter is None else sorted_sequence.gather(-1, sorter)
    given = input if isinstance(input, torch.Tensor) else torch.full((), input, device=edges.device)
    values, count = given.flatten() if edges.dim() == 1 else given, edges.shape[-1]
    edges = torch.nn.functional.pad(edges, (1, 0))
    found = torch.zeros_like(values, dtype=torch.long)
    for bit in reversed(range(31)):
        ahead = (found + 2**bit).clamp(max=count)
        edge = edges.gather(-1, ahead)
        found = torch.where(edge > values if right or side == "right" else edge >= values, found, ahead)
    return found.reshape(given.shape).to(torch.int32 if out_int32 else torch.long)
