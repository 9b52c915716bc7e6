"""The stand-ins for operators that an exporter or a runtime lacks, against torch's own."""

import itertools

import pytest
import torch
import torch.nn.functional as F
from torch import fft

from exportable_rules.helpers.block_mean import _block_mean
from exportable_rules.helpers.local_response_norm import _local_response_norm, _LocalResponseNorm
from exportable_rules.helpers.real_parts import _constant_parts, _Parts, _real_parts
from support.exports import assert_exports, graph_of, operators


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
        self.norm = _LocalResponseNorm(2)

    def forward(self, x):
        y = self.norm(x)
        return fft.fft(_real_parts(_constant_parts(y))).real.sum() + _block_mean(x, 2, 2).sum()


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this torch has no TorchScript")
def test_helpers_script():
    ((x,),) = tensors((2, 3, 4, 4))
    torch.testing.assert_close(torch.jit.script(UsesAll())(x), UsesAll()(x))


def test_helpers_trace_with_fx():
    def model(x):
        y = _local_response_norm(x, 2)
        return fft.fft(_real_parts(y)).real

    ((x,),) = tensors((2, 3, 4, 4))
    torch.testing.assert_close(torch.fx.symbolic_trace(model)(x), model(x))
