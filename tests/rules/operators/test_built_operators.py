"""The helpers that build an operator, in ONNX Runtime at other sizes than the export saw."""

import math

import pytest
import torch
import torch.nn.functional as F

from exportable_rules.helpers import ranks, scans, windows
from exportable_rules.helpers.sampling import _plain_grid, _resize_antialiased
from exportable_rules.helpers.small_matrices import _invert
from exportable_rules.helpers.windows import _add_windows, _Fold
from support.exports import assert_exports, export_fault, graph_of, run


def tensors(*shapes):
    torch.manual_seed(0)
    return [(torch.randn(shape),) for shape in shapes]


def assert_stands_in(use, helper, original, inputs, **options):
    return assert_exports(lambda x: use(helper, x), lambda x: use(original, x), inputs, **options)


@pytest.mark.parametrize("corners", [False, True])
@pytest.mark.parametrize("shapes", [[(2, 12, 4, 5), (1, 12, 1, 3)], [(2, 12, 3, 4, 5), (3, 12, 2, 1, 2)]])
@pytest.mark.filterwarnings("ignore:Since version")
def test_affine_grid(corners, shapes):
    def use(grid, x):
        axes = x.dim() - 2
        return grid(x.flatten(2)[:, : axes * (axes + 1), 0].reshape(-1, axes, axes + 1), x.size(), corners)

    assert_stands_in(use, _plain_grid, F.affine_grid, tensors(*shapes), opset=11)


@pytest.mark.parametrize("order", [1, 2, 3, 4, 7])
def test_inverse_needs_no_usable_diagonal(order):
    inputs = [(x * 0.1 + torch.eye(order).roll(1, 0),) for (x,) in tensors((2, order, order), (5, order, order))]
    inputs.append((torch.eye(order).flip(0)[None] * 3,))
    assert_exports(_invert, torch.linalg.inv, inputs, opset=11, axes=[(0,)])


def test_inverse_of_another_order_is_refused_by_the_graph():
    graph = graph_of(_invert, [torch.eye(3)])
    with pytest.raises(Exception, match=r"Expand|Concat"):
        run(graph, [torch.eye(6)])


@pytest.mark.parametrize("axes", [1, 2, 3])
@pytest.mark.parametrize(("settings", "sized"), [((2,), False), ((2, 2), True), ((3, 2, 1), True)])
def test_max_unpool(axes, settings, sized):
    def use(unpool, x):
        small, indices = getattr(F, f"max_pool{axes}d")(x, *settings, return_indices=True)
        return unpool(small, indices, *settings, output_size=x.size() if sized else None)

    inputs = tensors((2, 3, *[4, 6, 4][:axes]), (1, 2, *([5, 7, 3] if sized else [6, 2, 8])[:axes]))

    def layer(small, indices, *settings, output_size):
        return getattr(windows, f"_MaxUnpool{axes}d")(*settings)(small, indices, output_size)

    assert_stands_in(use, layer, getattr(F, f"max_unpool{axes}d"), inputs)


@pytest.mark.parametrize("settings", [(3, 1, 1, 1), ((2, 3), (2, 1), (0, 2), (3, 2)), (2, 1, 0, 2)])
def test_fold(settings):
    use = lambda fold, x: fold(F.unfold(x, *settings).sin(), x.shape[2:], *settings)  # noqa: E731
    assert_stands_in(use, _add_windows, F.fold, tensors((2, 3, 8, 8), (1, 3, 7, 12)), opset=11, axes=[(0, 2, 3)])


def test_fold_without_a_batch():
    assert_exports(_Fold(4, 2), torch.nn.Fold(4, 2), tensors((8, 9), (12, 9)), axes=[(0,)])


def test_affine_grid_and_inverse_export_with_dynamo():
    def use(functions, x):
        grid, inverse = functions
        return grid(
            inverse(x.mean(3).mean(2).reshape(-1, 3, 1) * torch.arange(3) + 5 * torch.eye(3))[:, :2], x.size(), False
        )

    inputs, pairs = tensors((2, 3, 4, 5), (1, 3, 1, 7)), [(_plain_grid, _invert), (F.affine_grid, torch.inverse)]
    assert_stands_in(use, *pairs, inputs, opset=18, dynamo=True, axes=[(0, 2, 3)])


def test_antialiased_resize_to_a_dynamic_size():
    original = lambda x, size: F.interpolate(x, size, mode="bilinear", antialias=True)  # noqa: E731
    use = lambda resize, x: resize(x, (x.shape[3] // 2, x.shape[2] + 1))  # noqa: E731
    assert_stands_in(use, _resize_antialiased, original, tensors((2, 3, 9, 8), (1, 2, 4, 21)), opset=11)


@pytest.mark.parametrize(
    ("helper", "original"),
    [
        (lambda x: ranks._kthvalue(x, 2, -1).values, lambda x: x.kthvalue(2, -1).values),
        (lambda x: ranks._median(x, -1), lambda x: x.median(-1)),
        (lambda x: ranks._nanmedian(x, -1).values, lambda x: x.nanmedian(-1).values),
        (lambda x: ranks._bisect(torch.arange(-3.0, 3), x), lambda x: torch.searchsorted(torch.arange(-3.0, 3), x)),
        (lambda x: scans._running_best(x, -1, True), lambda x: x.cummax(-1)),
        (lambda x: scans._cumprod(x, -1), lambda x: x.cumprod(-1)),
        (lambda x: scans._logcumsumexp(x, -1), lambda x: x.logcumsumexp(-1)),
    ],
)
def test_the_runtime_keeps_ties_infinities_and_nan(helper, original):
    hard = torch.tensor([[1, 1, 0, 1, -2], [-math.inf, 2, math.inf, 0, -1], [3, math.nan, 1, 2, 2]])
    inputs = [*tensors((2, 4)), (hard,)]
    assert export_fault(helper, inputs, [{0: "rows", 1: "columns"}], reference=original, quiet=True) is None
