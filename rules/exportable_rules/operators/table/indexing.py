"""Operators that move, pick and place elements."""

from typing import Any

from exportable_rules.operators.swapping.swap import Swap

_SCATTER = "input, dim, index, src, reduce, *, include_self=True"
_NEGATIVE: dict[str, Any] = {"case": "with a negative axis", "fails": "torchscript"}
_OF_SIZES: dict[str, Any] = {"needed": "sized(row) or sized(col)", "case": "of sizes", "fails": "torchscript"}
_TRUTH: dict[str, Any] = {
    "when": "fill_value is True or fill_value is False",
    "case": "with a truth value",
    "fails": "torchscript",
}
_WITHOUT_SELF: dict[str, Any] = {
    "when": "not include_self",
    "case": "with `include_self=False`",
    "fails": "torchscript",
}
_MEAN: dict[str, Any] = {
    "when": "reduce == 'mean'",
    "case": "with the mean",
    "fails": "torchscript",
    "wrong": "dynamo",
    "opset": 16,
}

SWAPS = [
    Swap("mT", "input", "input.transpose(-2, -1)", identity=True),
    Swap("mH H adjoint", "input", "input.transpose(-2, -1).conj()"),
    Swap("fliplr", "input", "input.flip(1)", identity=True),
    Swap("flipud", "input", "input.flip(0)"),
    Swap("ravel", "input", "input.reshape(-1)"),
    *(
        Swap(
            f"{part}_indices",
            "row, col, offset=0, *, dtype=None, device=None",
            f"torch.ones(row, col, device=device).{part}(offset).nonzero().t()",
            serves="dtype is None or dtype == torch.int64",
            **fault,
        )
        for part in ("tril", "triu")
        for fault in (_OF_SIZES, {"fails": "dynamo"})
    ),
    Swap("argwhere", "input", "input.nonzero()", identity=True),
    Swap("rot90", "input, k=1, dims=(0, 1)", "input.flip(dims[1]).transpose(dims[0], dims[1])", serves="k % 4 == 1"),
    Swap("rot90", "input, k=1, dims=(0, 1)", "input.flip(dims[0]).transpose(dims[0], dims[1])", serves="k % 4 == 3"),
    Swap("rot90", "input, k=1, dims=(0, 1)", "input.flip(dims)", serves="k % 4 == 2"),
    Swap("rot90", "input, k=1, dims=(0, 1)", "input.clone()", serves="k % 4 == 0"),
    *(
        Swap(
            "permute",
            form,
            "input.permute([d % len(dims) for d in dims])",
            needed="min(dims) < 0",
            identity=True,
            **_NEGATIVE,
        )
        for form in ("input, *dims", "input, dims")
    ),
    Swap(
        "movedim moveaxis",
        "input, source, destination",
        "input.movedim([d % input.dim() for d in source], [d % input.dim() for d in destination])",
        needed="min(list(source) + list(destination)) < 0",
        **_NEGATIVE,
    ),
    Swap(
        "squeeze",
        "input, dim",
        "placing._squeeze_axes(input, dim)",
        needed="len(dim) > 1",
        case="of several axes",
        fails="torchscript",
    ),
    Swap(
        "squeeze",
        "input, first, second, *rest",
        "placing._squeeze_axes(input, [first, second] + list(rest))",
        case="of several axes",
        fails="torchscript",
    ),
    Swap(
        "roll",
        "input, shifts",
        "input.flatten().roll(shifts, 0).view_as(input)",
        case="with no axis",
        fails="torchscript",
    ),
    Swap(
        "roll",
        "input, shifts, dims",
        "size_indexing._roll(input, shifts, dims)",
        needed="isinstance(shifts, int) and length(input, dims) == math.inf",
        case="by more than the length of a dynamic axis",
        wrong="torchscript",
        rare=True,
    ),
    Swap(
        "chunk",
        "input, chunks, dim=0",
        "placing._chunks(input, chunks, dim=dim)",
        needed="length(input, dim) == math.inf",
        case="along a dynamic axis",
        fails="dynamo",
        assumes="the axis is long enough to give every chunk",
        rare=True,
    ),
    Swap("flip", "input, dims", "input.clone()", when="len(dims) == 0", case="of no axis", fails="torchscript"),
    Swap("sum_to_size", "input, size", "placing._sum_to_size(input, size)"),
    Swap("sum_to_size", "input, first, second, *rest", "placing._sum_to_size(input, [first, second] + list(rest))"),
    Swap(
        "nonzero_static", "input, *, size, fill_value=-1", "placing._nonzero_static(input, size, fill_value=fill_value)"
    ),
    Swap(
        "tensor_split",
        "input, sections, dim=0",
        "placing._sections(input, sections, dim=dim)",
        needed="length(input, dim) == math.inf",
        when="isinstance(sections, int)",
        case="into a number of parts along a dynamic axis",
        wrong="dynamo",
    ),
    Swap(
        "tensor_split",
        "input, sections, dim=0",
        "placing._split_at(input, sections, dim=dim)",
        needed="sized(sections)",
        serves="isinstance(sections, (list, tuple))",
        case="at places that come from a size",
        wrong="torchscript",
    ),
    Swap(
        "squeeze",
        "input, dim",
        "input",
        needed="isinstance(dim, int) and length(input, dim) != 1",
        serves="input.shape[dim] != 1",
        case="of an axis that is not 1",
        fails="dynamo",
        assumes="the axis is never 1",
        rare=True,
    ),
    Swap(
        "squeeze",
        "input, dim",
        "input",
        needed="isinstance(dim, int) and length(input, dim) == math.inf",
        serves="input.shape[dim] != 1",
        case="of a dynamic axis",
        wrong="torchscript",
        assumes="the axis is never 1",
        rare=True,
    ),
    Swap(
        "narrow",
        "input, dim, start, length",
        "input.index_select(dim, torch.arange(length, device=input.device) + start "
        "+ (start < 0).long() * input.shape[dim])",
        when="isinstance(start, torch.Tensor)",
        case="from a tensor",
        scripts=False,
        fails="dynamo",
    ),
    Swap(
        "repeat_interleave",
        "input, repeats, dim=None, *, output_size",
        "input.repeat_interleave(repeats, dim=dim)",
        needed="tensor(repeats)",
        case="with `output_size`",
        fails="dynamo",
    ),
    # The exporter adds the rank to the graph's constant itself, which other operators may share.
    Swap(
        "repeat_interleave",
        "input, repeats, dim",
        "input.repeat_interleave(repeats, dim % input.dim())",
        when="dim is not None and dim < 0",
        case="along a negative axis, where other operators use that number too,",
        fails="torchscript",
        rare=True,
    ),
    Swap("hsplit", "input, sections", "input.tensor_split(sections, int(input.dim() > 1))"),
    Swap("vsplit", "input, sections", "input.tensor_split(sections, 0)"),
    Swap("dsplit", "input, sections", "input.tensor_split(sections, 2)"),
    Swap("dstack", "tensors", "placing._dstack(tensors)"),
    Swap("column_stack", "tensors", "placing._column_stack(tensors)"),
    Swap("block_diag", "*tensors", "placing._block_diag(tensors)"),
    Swap("cartesian_prod", "*tensors", "placing._cartesian_prod(tensors)"),
    Swap(
        "combinations",
        "input, r=2, with_replacement=False",
        "placing._combinations(input, r=r, with_replacement=with_replacement)",
        serves="r > 0",
    ),
    Swap("diag", "input, diagonal=0", "placing._diagonal(input, offset=diagonal)", when="input.dim() == 2"),
    Swap("diag", "input, diagonal=0", "placing._diag_embed(input, offset=diagonal)", when="input.dim() == 1"),
    Swap(
        "diag",
        "input, diagonal=0",
        "(placing._diag_embed if input.dim() == 1 else placing._diagonal)(input, offset=diagonal)",
    ),
    Swap("diagflat", "input, offset=0", "placing._diag_embed(input.flatten(), offset=offset)"),
    Swap(
        "diag_embed",
        "input, offset=0, dim1=-2, dim2=-1",
        "placing._diag_embed(input, offset=offset, dim1=dim1, dim2=dim2)",
    ),
    Swap("linalg.diagonal", "A, *, offset=0, dim1=-2, dim2=-1", "placing._diagonal(A, offset, dim1, dim2)"),
    Swap(
        "diagonal_scatter",
        "input, src, offset=0, dim1=0, dim2=1",
        "placing._diagonal_scatter(input, src, offset, dim1, dim2)",
        fails="dynamo",
    ),
    Swap("select_scatter", "input, src, dim, index", "placing._written(input, src, dim, index)"),
    Swap(
        "slice_scatter",
        "input, src, dim=0, start=None, end=None, step=1",
        "placing._written(input, src, dim, slice(start, end, step))",
    ),
    Swap("take_along_dim", "input, indices, dim=None", "placing._take_along_dim(input, indices, dim=dim)"),
    Swap(
        "put",
        "input, index, source, accumulate=False",
        "input.flatten().index_put((index.flatten(),), source.flatten(), accumulate=accumulate).view_as(input)",
        opset=16,
    ),
    Swap("masked_select", "input, mask", "placing._masked_select(input, mask)"),
    Swap(
        "masked_select",
        "input, mask",
        "placing._masked_select(input, mask)",
        when="shape(input) != shape(mask)",
        case="of a tensor that is smaller than its mask",
        fails="torchscript",
    ),
    Swap(
        "masked_scatter",
        "input, mask, source",
        "same(input=torch.broadcast_tensors(input, mask)[0])",
        when="len(shape(input)) < len(shape(mask))",
        case="into a tensor that is smaller than its mask",
        fails="torchscript",
    ),
    Swap(
        "index_add",
        "input, dim, index, source, *, alpha",
        "placing._index_add(input, dim, index, source * alpha)",
        needed="alpha != 1",
        case="with `alpha`",
        fails="torchscript",
        opset=16,
    ),
    Swap(
        "index_add",
        "input, dim, index, source",
        "placing._index_add(input, dim, index, source)",
        case="with a repeated index or a negative axis",
        wrong="torchscript",
        opset=16,
        rare=True,
    ),
    Swap(
        "index_reduce",
        "input, dim, index, source, reduce, *, include_self=True",
        "placing._index_reduce(input, dim, index, source, reduce, include_self=include_self)",
        opset=18,
    ),
    # The TorchScript exporter gives the result of `scatter_reduce` a wrong rank, which `view_as` puts right.
    Swap(
        "scatter",
        "input, dim, index, src, *, reduce",
        "input.scatter_reduce(dim, index.long(), src, 'sum' if reduce == 'add' else 'prod').view_as(input)",
        serves="tensor(src)",
        case="with `reduce`",
        fails="torchscript dynamo",
        opset=16,
    ),
    Swap(
        "scatter_reduce",
        _SCATTER,
        "input.scatter(dim, index, 0).scatter_add(dim, index, src) "
        "/ torch.zeros_like(input).scatter_add(dim, index, torch.ones_like(src)).clamp(min=1)",
        serves="not include_self and src.is_floating_point()",
        **_MEAN,
    ),
    Swap("scatter_reduce", _SCATTER, "placing._scatter_mean(input, dim, index, src, include_self)", **_MEAN),
    # The places that are written start from a value that the reduction ignores.
    Swap(
        "scatter_reduce",
        _SCATTER,
        "input.scatter(dim, index, 0 if reduce == 'sum' else 1).scatter_reduce(dim, index, src, reduce).view_as(input)",
        serves="reduce in ('sum', 'prod')",
        opset=16,
        **_WITHOUT_SELF,
    ),
    Swap(
        "scatter_reduce",
        _SCATTER,
        "input.scatter(dim, index, src).scatter_reduce(dim, index, src, reduce).view_as(input)",
        serves="reduce in ('amax', 'amin')",
        opset=18,
        **_WITHOUT_SELF,
    ),
    Swap(
        "F.one_hot",
        "tensor, num_classes=-1",
        "(tensor.unsqueeze(-1) == torch.arange(tensor.max() + 1, device=tensor.device)).long()",
        when="num_classes == -1",
        case="with no number of classes",
        fails="torchscript dynamo",
    ),
    Swap(
        "arange",
        "start, end, step, *, dtype, **options",
        "same(start=int(start), end=int(end), step=int(step))",
        when="start is False and end is True and step is True",
        case="between truth values",
        fails="torchscript",
    ),
    Swap(
        "fill",
        "input, value",
        "torch.full_like(input, int(value) if isinstance(value, bool) else value)",
        serves="not tensor(value)",
        fails="torchscript",
        scripts=False,
        in_place=False,
    ),
    Swap("full", "size, fill_value, *, dtype, **options", "same(fill_value=int(fill_value))", **_TRUTH),
    Swap("full", "size, fill_value, **options", "same(fill_value=int(fill_value)).bool()", scripts=False, **_TRUTH),
    Swap("full_like", "input, fill_value, **options", "same(fill_value=int(fill_value))", **_TRUTH),
    Swap("new_full", "input, size, fill_value, **options", "same(fill_value=int(fill_value))", **_TRUTH),
    *(
        Swap(name, form, "same(value=int(value))", **{**_TRUTH, "when": "value is True or value is False"})
        for name, form in (("fill", "input, value"), ("index_fill", "input, dim, index, value"))
    ),
]
