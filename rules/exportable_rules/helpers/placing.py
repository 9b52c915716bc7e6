"""Operators that move, pick and place elements."""
# mypy: disable-error-code="attr-defined, no-any-return, return-value, arg-type, assignment"

import torch


def _overwrite(target: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    """target.copy_(values), which the TorchScript exporter has no translation for."""
    return target.zero_().add_(values.to(target.dtype))


def _chunks(input: torch.Tensor, chunks: int, dim: int = 0) -> "tuple[torch.Tensor, ...]":
    """torch.chunk, as slices."""
    length, before = (input.shape[dim] + chunks - 1) // chunks, (slice(None),) * (dim % input.dim())
    return tuple(input[before + (slice(index * length, (index + 1) * length),)] for index in range(chunks))


def _sections(input: torch.Tensor, count: int, dim: int = 0) -> "tuple[torch.Tensor, ...]":
    """torch.tensor_split into a number of parts, as gathers."""
    lengths = [(input.shape[dim] + count - 1 - index) // count for index in range(count)]
    places = [torch.arange(length, device=input.device) + sum(lengths[:index]) for index, length in enumerate(lengths)]
    return tuple(input.index_select(dim, each) for each in places)


def _split_at(input: torch.Tensor, places: "list[int]", dim: int = 0) -> "tuple[torch.Tensor, ...]":
    """torch.tensor_split at a list of places, as slices."""
    before = (slice(None),) * (dim % input.dim())
    return tuple(input[before + (slice(start, end),)] for start, end in zip([0, *places], [*places, None]))


def _squeeze_axes(input: torch.Tensor, dims: "int | list[int]") -> torch.Tensor:
    """torch.squeeze of several axes, one at a time."""
    for dim in sorted((dim % input.dim() for dim in ([dims] if isinstance(dims, int) else dims)), reverse=True):
        input = input.squeeze(dim)
    return input


def _sum_to_size(input: torch.Tensor, size: "list[int]") -> torch.Tensor:
    """Tensor.sum_to_size, where the sizes that are summed to 1 are written as plain numbers."""
    extra = input.dim() - len(size)
    axes = list(range(extra)) + [axis for axis, n in enumerate(size, extra) if isinstance(n, int) and n == 1]
    return (input.sum(axes, keepdim=True) if axes else input).reshape(size)


def _dstack(tensors: "list[torch.Tensor]") -> torch.Tensor:
    """torch.dstack."""
    return torch.cat(
        [x if x.dim() > 2 else x.unsqueeze(2) if x.dim() == 2 else x.reshape(1, -1, 1) for x in tensors], 2
    )


def _column_stack(tensors: "list[torch.Tensor]") -> torch.Tensor:
    """torch.column_stack."""
    return torch.cat([x if x.dim() > 1 else x.reshape(-1, 1) for x in tensors], 1)


def _block_diag(tensors: "list[torch.Tensor]") -> torch.Tensor:
    """torch.block_diag, as rows of padded blocks."""
    blocks = [x if x.dim() == 2 else x.reshape(1, -1) for x in tensors]
    widths = [block.shape[1] for block in blocks]
    pad = torch.nn.functional.pad
    return torch.cat([pad(block, (sum(widths[:i]), sum(widths[i + 1 :]))) for i, block in enumerate(blocks)])


def _cartesian_prod(tensors: "list[torch.Tensor]") -> torch.Tensor:
    """torch.cartesian_prod."""
    if len(tensors) == 1:
        return tensors[0]
    return torch.stack([grid.flatten() for grid in torch.meshgrid(*tensors, indexing="ij")], 1)


def _combinations(input: torch.Tensor, r: int = 2, with_replacement: bool = False) -> torch.Tensor:
    """torch.combinations, as the rising tuples of indices."""
    places = torch.arange(input.shape[0], device=input.device)
    rising, chosen = places[:, None] <= places if with_replacement else places[:, None] < places, places >= 0
    for _ in range(r - 1):
        chosen = chosen.unsqueeze(-1) & rising
    return input[chosen.nonzero()]


def _diagonal(input: torch.Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> torch.Tensor:
    """torch.diagonal, as a gather."""
    x = input.movedim((dim1 % input.dim(), dim2 % input.dim()), (input.dim() - 2, input.dim() - 1))
    x = x[..., max(-offset, 0) :, max(offset, 0) :]
    steps = torch.arange(x.shape[-2], device=x.device)[: x.shape[-1]]
    return x.flatten(-2).index_select(-1, steps * (x.shape[-1] + 1))


def _diag_embed(input: torch.Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> torch.Tensor:
    """torch.diag_embed, as a choice between the entries and zero."""
    columns = torch.nn.functional.pad(input, (max(offset, 0), max(-offset, 0))).unsqueeze(-2)
    steps, rank = torch.arange(columns.shape[-1], device=input.device), columns.dim()
    square = torch.where(steps[:, None] + offset == steps, columns, torch.zeros_like(columns))
    return square.movedim((rank - 2, rank - 1), (dim1 % rank, dim2 % rank))


def _diagonal_scatter(input: torch.Tensor, src: torch.Tensor, offset: int, dim1: int, dim2: int) -> torch.Tensor:
    """torch.diagonal_scatter, as a choice between two tensors."""
    axes, last = (dim1 % input.dim(), dim2 % input.dim()), (input.dim() - 2, input.dim() - 1)
    x = input.movedim(axes, last)
    rows, cols = (torch.arange(size, device=x.device) for size in x.shape[-2:])
    entries = torch.nn.functional.pad(src, (max(-offset, 0), x.shape[-2])).index_select(-1, rows)
    return torch.where(rows[:, None] + offset == cols, entries.unsqueeze(-1), x).movedim(last, axes)


def _written(input: torch.Tensor, src: torch.Tensor, dim: int, index: "int | slice") -> torch.Tensor:
    """torch.select_scatter or slice_scatter, as a write to a copy."""
    copy = input.transpose(dim, 0).clone()
    places = torch.arange(copy.shape[0], device=copy.device)[index].reshape(-1)
    rows = (src if isinstance(index, slice) else src.unsqueeze(dim)).transpose(dim, 0)
    return copy.index_put((places,), rows.to(copy.dtype)).transpose(dim, 0)


def _take_along_dim(input: torch.Tensor, indices: torch.Tensor, dim: "int | None" = None) -> torch.Tensor:
    """torch.take_along_dim, as a gather after both have been broadcast."""
    if dim is None:
        return input.flatten().gather(0, indices.flatten())
    wide = indices + torch.zeros_like(input, dtype=torch.long).sum(dim, keepdim=True)
    return torch.broadcast_tensors(input, wide.sum(dim, keepdim=True))[0].gather(dim, wide)


def _masked_select(input: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    """torch.masked_select, as a gather after both have been broadcast."""
    values, chosen = torch.broadcast_tensors(input, mask.int())
    return values.flatten().index_select(0, chosen.flatten().nonzero()[:, 0])


def _scatter_mean(
    x: torch.Tensor, dim: int, index: torch.Tensor, src: torch.Tensor, include_self: bool
) -> torch.Tensor:
    """torch.scatter_reduce with the mean, as a sum and a count."""
    total = (x if include_self else x.scatter(dim, index, 0)).scatter_add(dim, index, src)
    count = torch.full_like(x, int(include_self)).scatter_add(dim, index, torch.ones_like(src)).clamp(min=1)
    return total.div(count, rounding_mode=None if x.is_floating_point() else "floor")


def _index_reduce(
    input: torch.Tensor, dim: int, index: torch.Tensor, source: torch.Tensor, reduce: str, include_self: bool = True
) -> torch.Tensor:
    """torch.index_reduce, as a scatter."""
    index = index.long().reshape([-1] + [1] * (input.dim() - dim % input.dim() - 1)).expand_as(source)
    if reduce == "mean":
        return _scatter_mean(input, dim, index, source, include_self)
    start = (
        input if include_self else input.scatter(dim, index, torch.ones_like(source) if reduce == "prod" else source)
    )
    return start.scatter_reduce(dim, index, source, reduce).view_as(input)


def _index_add(input: torch.Tensor, dim: int, index: torch.Tensor, source: torch.Tensor) -> torch.Tensor:
    """torch.index_add, as a scatter."""
    index = index.long().reshape([-1] + [1] * (input.dim() - dim % input.dim() - 1))
    return input.scatter_add(dim, index.expand_as(source), source)


def _for_each_head(shared: torch.Tensor, query: torch.Tensor) -> torch.Tensor:
    """The keys or values of grouped-query attention, with one head for each of the query's."""
    heads = torch.arange(query.shape[-3], device=query.device)
    return shared.index_select(-3, heads * shared.shape[-3] // query.shape[-3])


def _nonzero_static(input: torch.Tensor, size: int, fill_value: int = -1) -> torch.Tensor:
    """torch.nonzero_static."""
    filler = torch.full((size, input.dim()), fill_value, dtype=torch.long, device=input.device)
    return torch.cat([input.nonzero(), filler]).index_select(0, torch.arange(size, device=input.device))
