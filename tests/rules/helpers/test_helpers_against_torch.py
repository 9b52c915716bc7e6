"""The export path of each helper against the operator that it stands for, on random shapes and settings.

The helpers for writes have theirs in tests/helpers/test_write_helpers.py.
"""

import math
from unittest import mock

import torch
import torch.nn.functional as F
import torchvision
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from exportable_rules.helpers import correlation, size_indexing, size_math, size_rounding
from exportable_rules.helpers.block_mean import _block_mean
from exportable_rules.helpers.deform_attention import _deform_attention
from exportable_rules.helpers.deform_conv import _deform_conv
from exportable_rules.helpers.dynamic_layers import _grouped_conv, _standardized
from exportable_rules.helpers.linspace import _linspace
from exportable_rules.helpers.local_response_norm import _local_response_norm
from exportable_rules.helpers.pooling import _adaptive_max, _adaptive_mean, _plain_pool, _window_pool
from exportable_rules.helpers.real_parts import _parts
from exportable_rules.helpers.sampling import _plain_grid
from exportable_rules.helpers.scaled_resize import _resize_by, _zoom
from exportable_rules.helpers.select_tensor import _select
from exportable_rules.helpers.size_tensor import _stacked_sizes
from exportable_rules.helpers.small_matrices import _invert, _solve_small
from exportable_rules.helpers.squeeze import _drop_axis
from exportable_rules.helpers.windows import _add_windows, _place_maxima, _unpool_by
from support.kernels import attention_inputs, attention_reference, flownet_reference, sampler_reference

quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)
few = settings(quick, max_examples=15)
small, sides, margins = st.integers(1, 3), st.integers(1, 9), st.integers(0, 2)
pairs = st.tuples(small, small)
modes = st.sampled_from(["avg", "max"])


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


images = st.builds(noise, small, small, sides, sides)


def agree(helper, reference):
    """Settings that torch refuses are no example."""
    try:
        expected = reference()
    except (RuntimeError, ValueError):
        assume(False)
    with mock.patch("torch.onnx.is_in_onnx_export", return_value=True):
        torch.testing.assert_close(helper(), expected, atol=2e-4, rtol=2e-4)


@quick
@given(images, st.tuples(st.none() | sides, sides), modes)
def test_adaptive_pool(x, size, mode):
    helper = _adaptive_mean if mode == "avg" else _adaptive_max
    agree(lambda: helper(x, size, 2), lambda: getattr(F, f"adaptive_{mode}_pool2d")(x, size))


@quick
@given(images, pairs, st.none() | pairs, st.integers(0, 1), modes, st.booleans())
def test_window_pool(x, kernel, stride, padding, mode, ceil):
    pool, window = getattr(F, f"{mode}_pool2d"), (kernel, stride, padding)
    agree(lambda: _window_pool(x, 2, mode, *window, ceil), lambda: pool(x, *window, ceil_mode=ceil))
    reduction = "mean" if mode == "avg" else "amax"
    agree(lambda: _plain_pool(x, 2, reduction, kernel, stride), lambda: pool(x, kernel, stride))


@quick
@given(images, pairs)
def test_block_mean(x, kernel):
    agree(lambda: _block_mean(x, *kernel), lambda: F.avg_pool2d(x, kernel))


@quick
@given(images, st.integers(-20, 20), st.integers(-4, 3), small, small)
def test_moving_elements(x, shift, axis, size, step):
    agree(lambda: size_indexing._roll(x, shift, axis), lambda: torch.roll(x, shift, axis))
    agree(lambda: size_indexing._split(x, size, axis), lambda: x.split(size, axis))
    agree(lambda: size_indexing._chunk(x, size, axis), lambda: x.chunk(size, axis))
    agree(lambda: _drop_axis(x.unsqueeze(axis), axis), lambda: x)
    agree(lambda: size_indexing._unfold(x, axis, size, step), lambda: x.unfold(axis, size, step))


@quick
@given(images, pairs, st.integers(1, 2), margins, pairs)
def test_unfold_and_fold(x, kernel, gap, padding, stride):
    window = kernel, gap, padding, stride
    agree(lambda: size_indexing._image_unfold(x, *window), lambda: F.unfold(x, *window))
    columns = F.unfold(x, *window)
    agree(lambda: _add_windows(columns, x.shape[2:], *window), lambda: F.fold(columns, x.shape[2:], *window))


@quick
@given(images, pairs, st.booleans())
def test_max_unpool(x, kernel, sized):
    assume(x.shape[2] >= kernel[0] and x.shape[3] >= kernel[1])
    pooled = F.max_pool2d(x, kernel, return_indices=True)
    assume(sized or (x.shape[2] % kernel[0], x.shape[3] % kernel[1]) == (0, 0))
    options = {"output_size": x.shape[2:]} if sized else {}
    agree(
        lambda: _place_maxima(*pooled, x.shape, 2) if sized else _unpool_by(*pooled, 2, kernel),
        lambda: F.max_unpool2d(*pooled, kernel, **options),
    )


@quick
@given(images, st.tuples(sides, sides), st.sampled_from(["bilinear", "bicubic"]), st.booleans())
def test_resize_by(x, size, mode, corners):
    factor = [(wanted + 0.1) / has for wanted, has in zip(size, x.shape[2:], strict=True)]
    assume(size != x.shape[2:])  # torch may copy the whole input
    agree(lambda: _zoom(x, factor, mode), lambda: F.interpolate(x, None, factor, mode))
    agree(lambda: _resize_by(x, factor, mode, corners), lambda: F.interpolate(x, None, factor, mode, corners))


@quick
@given(images, st.integers(1, 5), st.booleans())
def test_layers(x, size, corners):
    theta = noise(len(x), 2, 3)
    agree(lambda: _local_response_norm(x, size, 0.5), lambda: F.local_response_norm(x, size, 0.5))
    agree(lambda: _standardized(x, len(x.shape[1:])), lambda: F.layer_norm(x, x.shape[1:]))
    agree(lambda: _linspace(-1, size, x.shape[3]), lambda: torch.linspace(-1, size, x.shape[3]))
    assume(min(x.shape[2:]) > 1)
    agree(lambda: _plain_grid(theta, x.shape, corners), lambda: F.affine_grid(theta, x.shape, corners))


@quick
@given(small, st.integers(1, 2), st.tuples(sides, sides), pairs, pairs, margins, st.integers(1, 2), st.booleans())
def test_convolutions(batch, groups, size, kernel, stride, padding, gap, modulated):
    x, weight, bias = noise(batch, 2 * groups, *size), noise(2 * groups, 2, *kernel), noise(2 * groups)
    geometry = stride, padding, gap
    agree(
        lambda: _grouped_conv(x, weight, bias, *geometry, groups),
        lambda: F.conv2d(x, weight, bias, *geometry, groups),
    )
    taps, out = 2 * kernel[0] * kernel[1], F.conv2d(x, weight, bias, *geometry, groups).shape[2:]
    given = (
        x,
        noise(batch, 2 * taps, *out) * 2,
        weight,
        bias,
        *geometry,
        noise(batch, taps, *out) if modulated else None,
    )
    agree(lambda: _deform_conv(*given), lambda: torchvision.ops.deform_conv2d(*given))


@few
@given(st.builds(noise, small, small, st.integers(3, 5), st.integers(3, 5)), small, st.integers(1, 2), margins)
def test_correlation(x, patch, stride, padding):
    y = x.flip(-1)
    sampler = 1, 2 * patch - 1, stride, padding
    agree(lambda: correlation._spatial_correlation(x, y, *sampler), lambda: sampler_reference(x, y, *sampler))
    flownet = patch + padding, 1, patch, stride, 1
    agree(lambda: correlation._flownet_correlation(x, y, *flownet), lambda: flownet_reference(x, y, *flownet))


@few
@given(small, small, st.lists(st.tuples(sides, sides), min_size=1, max_size=3))
def test_deformable_attention(batch, queries, sizes):
    torch.manual_seed(0)
    inputs = attention_inputs(batch, queries, sizes)
    agree(lambda: _deform_attention(*inputs), lambda: attention_reference(*inputs))


@quick
@given(small, st.integers(1, 5), st.data())
def test_inverse(batch, order, data):
    rows = list(data.draw(st.permutations(range(order))))
    matrix, right = (noise(batch, order, order) + 5 * torch.eye(order))[:, rows], noise(batch, order, 2)
    agree(lambda: _invert(matrix), lambda: torch.inverse(matrix))
    agree(lambda: _solve_small(matrix, right), lambda: torch.linalg.solve(matrix, right))


@quick
@given(images, st.sampled_from(["fft", "ifft2", "rfft2", "fftn"]), st.sampled_from([None, "ortho", "forward"]))
def test_fourier(x, name, norm):
    transform = getattr(torch.fft, name)
    agree(
        lambda: torch.view_as_real(transform(_parts(x), norm=norm)), lambda: torch.view_as_real(transform(x, norm=norm))
    )


@quick
@given(images, images, st.booleans())
def test_select(first, second, truth):
    agree(lambda: _select(torch.tensor(truth), first, second), lambda: first if truth else second)


@quick
@given(st.integers(-(10**6), 10**6), st.integers(1, 99), st.integers(1, 99))
def test_traced_numbers_round_as_python_does(number, divisor, percent):
    size, factor = torch.tensor(number), percent / 100
    helpers = {int: "_sym_int", round: "_sym_round", math.ceil: "_sym_ceil", math.floor: "_sym_floor"}
    with mock.patch("torch.onnx.is_in_onnx_export", return_value=True):
        for rounding, name in helpers.items():
            helper = getattr(size_rounding, name)
            assert helper(size_rounding._exact_mul(size, factor)) == rounding(number * factor)
            assert helper(size_rounding._exact_div(size, divisor)) == rounding(number / divisor)
        assert size_rounding._ceil_div(size, divisor) == math.ceil(number / divisor)
        assert (size_math._sym_min(size, 7), size_math._sym_max(7, size)) == (min(number, 7), max(7, number))
        assert _stacked_sizes([[size, divisor]], torch.long).tolist() == [[number, divisor]]
