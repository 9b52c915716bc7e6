"""The stand-ins for operators that an exporter or a runtime lacks, against torch's own."""

import itertools

import pytest
import torch
import torch.nn.functional as F
from torch import fft

from exportable_rules.helpers import max_unpool
from exportable_rules.helpers.affine_grid import _affine_grid
from exportable_rules.helpers.block_mean import _block_mean
from exportable_rules.helpers.fold import _Fold, _fold
from exportable_rules.helpers.inverse import _inverse
from exportable_rules.helpers.local_response_norm import _local_response_norm, _LocalResponseNorm
from exportable_rules.helpers.real_parts import _constant_parts, _Parts, _real_parts
from support.exports import assert_exports, graph_of, operators, run


def tensors(*shapes):
    torch.manual_seed(0)
    return [(torch.randn(shape),) for shape in shapes]


def assert_stands_in(use, helper, original, inputs, **options):
    return assert_exports(lambda x: use(helper, x), lambda x: use(original, x), inputs, **options)


@pytest.mark.parametrize("size", [1, 2, 5, 8])
@pytest.mark.parametrize("rest", [(4,), (3, 4), (2, 3, 2)])
def test_local_response_norm(size, rest):
    inputs = tensors((2, 6, *rest), (1, 3, *rest[::-1]))
    use = lambda norm, x: norm(x, size, alpha=2.0, k=1.5)  # noqa: E731
    graph = assert_stands_in(use, _local_response_norm, F.local_response_norm, inputs, opset=11)
    assert not operators(graph) & {"Pad", "If"}


@pytest.mark.parametrize("corners", [False, True])
@pytest.mark.parametrize("shapes", [[(2, 12, 4, 5), (1, 12, 1, 3)], [(2, 12, 3, 4, 5), (3, 12, 2, 1, 2)]])
@pytest.mark.filterwarnings("ignore:Since version")
def test_affine_grid(corners, shapes):
    def use(grid, x):
        axes = x.dim() - 2
        return grid(x.flatten(2)[:, : axes * (axes + 1), 0].reshape(-1, axes, axes + 1), x.size(), corners)

    assert_stands_in(use, _affine_grid, F.affine_grid, tensors(*shapes), opset=11)


@pytest.mark.parametrize("order", [1, 2, 3, 4, 7])
def test_inverse_needs_no_usable_diagonal(order):
    inputs = [(x * 0.1 + torch.eye(order).roll(1, 0),) for (x,) in tensors((2, order, order), (5, order, order))]
    inputs.append((torch.eye(order).flip(0)[None] * 3,))
    assert_exports(_inverse, torch.linalg.inv, inputs, opset=11, axes=[(0,)])


def test_inverse_of_another_order_is_refused_by_the_graph():
    graph = graph_of(_inverse, [torch.eye(3)])
    with pytest.raises(Exception, match="Reshape"):
        run(graph, [torch.eye(6)])


@pytest.mark.parametrize("axes", [1, 2, 3])
@pytest.mark.parametrize(("settings", "sized"), [((2,), False), ((2, 2), True), ((3, 2, 1), True)])
def test_max_unpool(axes, settings, sized):
    def use(unpool, x):
        small, indices = getattr(F, f"max_pool{axes}d")(x, *settings, return_indices=True)
        return unpool(small, indices, *settings, output_size=x.size() if sized else None)

    inputs = tensors((2, 3, *[4, 6, 4][:axes]), (1, 2, *([5, 7, 3] if sized else [6, 2, 8])[:axes]))
    assert_stands_in(use, getattr(max_unpool, f"_max_unpool{axes}d"), getattr(F, f"max_unpool{axes}d"), inputs)


@pytest.mark.parametrize("settings", [(3, 1, 1, 1), ((2, 3), (2, 1), (0, 2), (3, 2)), (2, 1, 0, 2)])
def test_fold(settings):
    use = lambda fold, x: fold(F.unfold(x, *settings).sin(), x.shape[2:], *settings)  # noqa: E731
    assert_stands_in(use, _fold, F.fold, tensors((2, 3, 8, 8), (1, 3, 7, 12)), opset=11, axes=[(0, 2, 3)])


def test_fold_without_a_batch():
    assert_exports(_Fold(4, 2), torch.nn.Fold(4, 2), tensors((8, 9), (12, 9)), axes=[(0,)])


def test_block_mean():
    reference = lambda x: F.avg_pool2d(x, (1, 2))  # noqa: E731
    assert_exports(lambda x: _block_mean(x, 1, 2), reference, tensors((4, 1, 1, 8), (6, 1, 3, 7)), opset=11)


def test_every_fourier_transform_matches_torch():
    z = torch.complex(*(x.double() for (x,) in tensors((3, 4, 5), (3, 4, 5))))
    single = [{}, {"dim": 1}, {"n": 3}, {"n": 8, "dim": 0}, {"n": 12}]
    several = [{}, {"dim": (0, 1)}, {"s": (3, 7)}, {"s": (-1, 4), "dim": (2, 0)}]
    for kind, norm in itertools.product(["fft", "ifft", "rfft", "irfft"], [None, "ortho", "forward"]):
        for suffix, options in [*itertools.product([""], single), *itertools.product("2n", several)]:
            transform = getattr(fft, kind + suffix)
            x, pair = (z.real, _Parts(z.real)) if kind == "rfft" else (z, _Parts(z.real, z.imag))
            got = transform(pair, norm=norm, **options)
            got = got if kind == "irfft" else torch.complex(got.real, got.imag)
            torch.testing.assert_close(got, transform(x, norm=norm, **options))


TABLE = torch.polar(torch.ones(16, 2), torch.arange(32.0).reshape(16, 2))


def rotary(parts, x):
    turn = torch.polar(parts(torch.ones_like(x[..., :2])), x[..., :2])
    return torch.view_as_real(torch.view_as_complex(parts(x.unflatten(-1, (2, 2)))) * turn.conj()).flatten(2)


def stored_rotary(parts, x):
    turn = _constant_parts(TABLE).to(x.device)[: x.shape[1]].unsqueeze(0)
    return torch.view_as_real(turn * torch.view_as_complex(parts(x.unflatten(-1, (2, 2)))))


def spectral_filter(parts, x):
    spectrum = fft.rfft2(parts(x), norm="ortho")
    changed = torch.complex(parts(spectrum.real.relu()), spectrum.imag)
    return fft.irfft2(x[:, :1, :1] * changed / 2 + 1j, s=x.shape[-2:], norm="ortho")


def mixing(parts, x):
    z = fft.fft(fft.fft(parts(x)), dim=1)
    mixed = torch.einsum("bnc,bnd->bcd", z, 1 - z) / (z.sum(1, keepdim=True) + 100)
    return torch.cat([mixed, torch.exp(z * 0.1j)], 1).abs()


@pytest.mark.parametrize("use", [rotary, stored_rotary, spectral_filter, mixing])
def test_complex_arithmetic(use):
    assert_stands_in(use, _real_parts, lambda x: x, tensors((2, 6, 4), (1, 9, 4)), axes=[(0, 1)])


def test_an_unknown_complex_operation_stops_the_export():
    with pytest.raises(TypeError, match="cumsum of a complex tensor"):
        graph_of(lambda x: torch.cumsum(fft.fft(_real_parts(x)), 0).real, [torch.ones(3)])


class UsesAll(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.fold = _LocalResponseNorm(2), _Fold(4, 2)

    def forward(self, x):
        y = self.norm(x) + self.fold(F.unfold(x, 2)) + _fold(F.unfold(x, 2), (4, 4), 2) + _inverse(x)
        grid = _affine_grid(x[:, 0, :2, :3], x.size(), False)
        return fft.fft(_real_parts(_constant_parts(y))).real.sum() + grid.sum() + _block_mean(x, 2, 2).sum()


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this torch has no TorchScript")
def test_helpers_script():
    ((x,),) = tensors((2, 3, 4, 4))
    torch.testing.assert_close(torch.jit.script(UsesAll())(x), UsesAll()(x))


def test_helpers_trace_with_fx():
    def model(x):
        y = _fold(F.unfold(_inverse(_local_response_norm(x, 2)), 2), 4, 2)
        return fft.fft(_real_parts(y)).real

    ((x,),) = tensors((2, 3, 4, 4))
    torch.testing.assert_close(torch.fx.symbolic_trace(model)(x), model(x))


def test_affine_grid_and_inverse_export_with_dynamo():
    def use(functions, x):
        grid, inverse = functions
        return grid(
            inverse(x.mean(3).mean(2).reshape(-1, 3, 1) * torch.arange(3) + 5 * torch.eye(3))[:, :2], x.size(), False
        )

    inputs, pairs = tensors((2, 3, 4, 5), (1, 3, 1, 7)), [(_affine_grid, _inverse), (F.affine_grid, torch.inverse)]
    assert_stands_in(use, *pairs, inputs, opset=18, dynamo=True, axes=[(0, 2, 3)])
