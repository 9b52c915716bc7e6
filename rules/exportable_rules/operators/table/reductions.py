"""Sums, order statistics, scans and searches."""

from exportable_rules.operators.swapping.swap import Swap

_PAIRS = "compares every pair, so its time and memory are quadratic"
_PASSES = "passes over the input 24 times"
_SEARCH = "sorted_sequence, input, *, out_int32=False, right=False, side=None"
_SHORT_SEARCH = "length(sorted_sequence, -1) <= 64 and not out_int32"
_QUANTILE = "input, q, dim=None, keepdim=False, *, interpolation='linear'"
_QUANTILE_OPTIONS = "dim=dim, keepdim=keepdim, interpolation=interpolation"
_RUNS = (
    "input, return_inverse=False, return_counts=False, dim=None",
    "scans._unique_consecutive(input, return_inverse=return_inverse, return_counts=return_counts, dim=dim)",
)

SWAPS = [
    Swap(
        "nansum",
        "input, dim=None, keepdim=False, *, dtype=None",
        "input.masked_fill(input != input, 0).sum(dim=dim, keepdim=keepdim, dtype=dtype)",
    ),
    Swap(
        "nanmean",
        "input, dim=None, keepdim=False",
        "input.masked_fill(input != input, 0).sum(dim=dim, keepdim=keepdim) "
        "/ (input == input).sum(dim=dim, keepdim=keepdim)",
    ),
    Swap(
        "var std",
        "input, dim=None, *, keepdim, **options",
        "same().reshape([1] * input.dim())",
        when="dim is None and keepdim",
        case="of all axes with `keepdim`",
        wrong="torchscript",
    ),
    *(
        Swap(
            operator,
            "input, dim=None, *, correction=1, keepdim=False",
            f"statistics._var_mean(input, dim=dim, correction=correction, keepdim=keepdim{rest}",
            needed="correction % 1 != 0 or dim is None and keepdim",
            case="with a fractional `correction`, or of all axes with `keepdim`",
            wrong="torchscript",
        )
        for operator, rest in (
            ("var_mean", ")"),
            ("std_mean", ", root=True)"),
            ("var", ")[0]"),
            ("std", ", root=True)[0]"),
        )
    ),
    Swap(
        "linalg.norm",
        "A, ord, dim=None, keepdim=False",
        "(A != 0).to(A.dtype).sum(-1 if dim is None else dim, keepdim=keepdim)",
        when="ord == 0",
        case="of order 0",
        fails="torchscript",
    ),
    Swap("count_nonzero", "input, dim=None", "(input != 0).sum(dim=dim)"),
    Swap("trace", "input", "input.tril().triu().sum()", opset=14),
    Swap("dist", "input, other, p=2", "torch.linalg.vector_norm(input - other, ord=p)"),
    Swap(
        "cdist",
        "x1, x2, p=2.0, compute_mode=None",
        "torch.linalg.vector_norm(x1.unsqueeze(-2) - x2.unsqueeze(-3), p, dim=-1)",
        needed="p != 2",
        case="with `p` other than 2",
        wrong="torchscript",
        fails="dynamo",
        cost="holds the difference of every pair of rows",
    ),
    Swap(
        "cdist",
        "x1, x2, p=2.0, compute_mode=None",
        "torch.linalg.vector_norm(x1.unsqueeze(-2) - x2.unsqueeze(-3), p, dim=-1)",
        needed="not 25 < length(x1, -2) < math.inf",
        case="of up to 25 rows",
        fails="dynamo",
        cost="holds the difference of every pair of rows",
        rare=True,
    ),
    Swap(
        "F.pairwise_distance pairwise_distance",
        "x1, x2, p=2.0, eps=1e-06, keepdim=False",
        "torch.linalg.vector_norm(x1 - x2 + eps, p, dim=-1, keepdim=keepdim)",
        needed="p != 2 or eps > 1e-05",
        case="with `p` other than 2, or a large `eps`",
        wrong="torchscript",
    ),
    Swap(
        "F.pdist pdist",
        "input, p=2",
        "statistics._pdist(input, p=p)",
        cost="holds the difference of every pair of rows",
    ),
    Swap("renorm", "input, p, dim, maxnorm", "statistics._renorm(input, p, dim, maxnorm)"),
    Swap(
        "cov",
        "input, *, correction=1, fweights=None, aweights=None",
        "statistics._cov(input, correction=correction, fweights=fweights, aweights=aweights)",
        fails="dynamo",
    ),
    Swap("corrcoef", "input", "statistics._corrcoef(input)", fails="dynamo"),
    Swap("amax", "input", "input.max()", case="of all elements", fails="dynamo"),
    Swap("amin", "input", "input.min()", case="of all elements", fails="dynamo"),
    Swap("aminmax", "input", "statistics._aminmax(input)", case="of all elements", fails="dynamo"),
    Swap("histc", "input, bins=100, min=0, max=0", "statistics._histc(input, bins, min, max)", opset=16),
    Swap(
        "bincount",
        "input, weights=None, minlength=0",
        "statistics._bincount(input, weights=weights, minlength=minlength)",
        opset=16,
    ),
    Swap("msort", "input", "input.sort(0)[0]"),
    # ONNX's TopK is stable.
    Swap(
        "sort",
        "input, dim=-1, descending=False, *, stable",
        "input.sort(dim=dim, descending=descending)",
        case="with `stable`",
        fails="torchscript dynamo",
    ),
    Swap(
        "argsort",
        "input, dim=-1, descending=False, *, stable",
        "input.argsort(dim=dim, descending=descending)",
        case="with `stable`",
        fails="torchscript dynamo",
    ),
    Swap("kthvalue", "input, k, dim=-1, keepdim=False", "ranks._kthvalue(input, k, dim=dim, keepdim=keepdim)"),
    Swap("median", "input", "ranks._median(input.flatten(), 0).values"),
    Swap("median", "input, dim, keepdim=False", "ranks._median(input, dim, keepdim=keepdim)"),
    Swap("nanmedian", "input", "ranks._nanmedian(input.flatten(), 0).values"),
    Swap("nanmedian", "input, dim, keepdim=False", "ranks._nanmedian(input, dim, keepdim=keepdim)"),
    Swap("mode", "input, dim=-1, keepdim=False", "ranks._mode(input, dim=dim, keepdim=keepdim)", cost=_PAIRS),
    Swap("quantile", _QUANTILE, f"ranks._quantile(input, q, {_QUANTILE_OPTIONS})"),
    Swap("nanquantile", _QUANTILE, f"ranks._quantile(input, q, {_QUANTILE_OPTIONS}, skip_nan=True)"),
    Swap(
        "searchsorted",
        _SEARCH,
        "(~(sorted_sequence.unsqueeze(-2) >= input.unsqueeze(-1))).sum(-1).reshape(input.shape)",
        serves=f"{_SHORT_SEARCH} and tensor(input) and not right and side != 'right'",
        cost=_PAIRS,
    ),
    Swap(
        "searchsorted",
        _SEARCH,
        "(~(sorted_sequence.unsqueeze(-2) > input.unsqueeze(-1))).sum(-1).reshape(input.shape)",
        serves=f"{_SHORT_SEARCH} and tensor(input) and (right or side == 'right')",
        cost=_PAIRS,
    ),
    Swap(
        "searchsorted",
        f"{_SEARCH}, sorter=None",
        "ranks._bisect(sorted_sequence, input, out_int32=out_int32, right=right, side=side, sorter=sorter)",
    ),
    Swap(
        "isin",
        "elements, test_elements, *, assume_unique=False, invert=False",
        "(elements.unsqueeze(-1) == test_elements.flatten()).sum(-1) == 0 if invert "
        "else (elements.unsqueeze(-1) == test_elements.flatten()).sum(-1) > 0",
        serves="tensor(elements) and tensor(test_elements)",
        fails="dynamo",
        cost=_PAIRS,
    ),
    Swap(
        "isin",
        "elements, test_elements, *, assume_unique=False, invert=False",
        "elements != test_elements if invert else elements == test_elements",
        serves="tensor(elements) and not tensor(test_elements)",
    ),
    Swap("unique_consecutive", *_RUNS, needed="input.is_floating_point()", case="of floats", fails="dynamo"),
    Swap("unique_consecutive", *_RUNS),
    Swap("cumprod", "input, dim, *, dtype=None", "scans._cumprod(input, dim, dtype=dtype)"),
    Swap("cummax", "input, dim", "scans._running_best(input, dim, largest=True)", cost=_PASSES),
    Swap("cummin", "input, dim", "scans._running_best(input, dim, largest=False)", cost=_PASSES),
    Swap("logcumsumexp", "input, dim", "scans._logcumsumexp(input, dim)", wrong="dynamo", cost=_PASSES),
    Swap(
        "diff",
        "input, n=1, dim=-1",
        "input[..., 1:] - input[..., :-1]",
        serves="n == 1 and dim == -1 and input.dtype != torch.bool",
    ),
    Swap(
        "diff",
        "input, n=1, dim=-1, prepend=None, append=None",
        "scans._diff(input, n=n, dim=dim, prepend=prepend, append=append)",
    ),
    Swap(
        "gradient",
        "input, *, spacing=None, dim=None, edge_order=1",
        "scans._gradient(input, spacing=spacing, dim=dim)",
        serves="edge_order == 1",
        fails="torchscript",
    ),
    Swap("trapezoid trapz", "y, x=None, *, dx=1, dim=-1", "scans._trapezoids(y, x=x, dx=dx, dim=dim).sum(dim)"),
    Swap("cumulative_trapezoid", "y, x=None, *, dx=1, dim=-1", "scans._trapezoids(y, x=x, dx=dx, dim=dim).cumsum(dim)"),
]
