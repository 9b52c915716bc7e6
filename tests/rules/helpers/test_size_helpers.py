"""Each helper against what it stands for: in eager, scripted, and exported then run at other sizes."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from exportable_rules.helpers import pooling
from exportable_rules.helpers.dynamic_layers import _grouped_conv, _standardized
from exportable_rules.helpers.guard import _exporting
from exportable_rules.helpers.linspace import _linspace
from exportable_rules.helpers.pooling import _adaptive_max, _adaptive_mean, _plain_pool, _window_pool
from exportable_rules.helpers.scaled_resize import _resize_by, _zoom
from exportable_rules.helpers.size_constants import (
    _constant,
    _constant_channels,
    _constant_shape,
    _with_constant_channels,
)
from exportable_rules.helpers.size_indexing import _chunk, _image_unfold, _roll, _split, _unfold
from exportable_rules.helpers.size_math import (
    _is_traced_size,
    _largest,
    _max_size,
    _min_size,
    _smallest,
    _sym_fmax,
    _sym_fmin,
    _sym_log,
    _sym_log2,
    _sym_max,
    _sym_min,
)
from exportable_rules.helpers.size_rounding import (
    _ceil_div,
    _exact_div,
    _exact_mul,
    _scaled_size,
    _sym_ceil,
    _sym_floor,
    _sym_int,
    _sym_item,
    _sym_round,
    _sym_trunc,
)
from exportable_rules.helpers.size_tensor import _stacked_sizes
from support.exports import export, session

both_exporters = pytest.mark.parametrize("dynamo", [False, True], ids=["torchscript", "dynamo"])


def exported(function, example, dynamo):
    """`function` as ONNX Runtime runs it, with every axis but the second dynamic."""
    axes = [{0: "batch", 2: "height", 3: "width"}]
    graph, tracer_warnings = export(function, (example,), axes, "dynamo" if dynamo else "torchscript", opset_version=20)
    assert not [w for w in tracer_warnings if "exportable_rules" in w.filename]
    outputs = session(graph)
    return lambda x: [output.numpy() for output in outputs(x)]


def python_numbers(h, w):
    return [
        *(rounding((h - 20) / 8) for rounding in (int, math.floor, math.ceil, round)),
        int(h * 0.7),
        int(h * 0.7),
        int((h - 20) / w),
        max(h, 9),
        min(h, 9),
        math.ceil(h * 0.3),
        round(h * 0.3),
        int(h * (1 / h)),
        math.ceil((h - 20) / w),
        math.ceil((h * 1000003 + 1) / 2),
        math.ceil(h / 2.5),
        max(h - 20, 0),
        min(h, w),
        int(max(h / 4, w)),
        int(min(1.0, 20 / h) * 64),
        max([h, w, 9]),
        min([h, w, 9]),
        math.ceil(math.log2(w)),
        int(math.log(h) * 10),
    ]


def helper_numbers(h: int, w: int):
    return [
        _sym_int((h - 20) / 8),
        _sym_floor((h - 20) / 8),
        _sym_ceil((h - 20) / 8),
        _sym_round((h - 20) / 8),
        _sym_int(_exact_mul(h, 0.7)),
        _scaled_size(h, 0.7),
        _sym_trunc((h - 20) / w),
        _max_size(h, 9),
        _min_size(h, 9),
        _sym_ceil(_exact_mul(h, 0.3)),
        _sym_round(_exact_mul(h, 0.3)),
        _sym_int(_exact_mul(h, _exact_div(1, h))),
        _ceil_div(h - 20, w),
        _ceil_div(h * 1000003 + 1, 2),
        _ceil_div(h, 2.5),
        _sym_max(h - 20, 0),
        _sym_min(h, w),
        _sym_int(_sym_fmax(h / 4, w)),
        _sym_int(_sym_fmin(1.0, 20 / h) * 64),
        _largest([h, w, 9]),
        _smallest([h, w, 9]),
        _sym_ceil(_sym_log2(w)),
        _sym_int(_sym_log(h) * 10),
    ]


# Heights at which float32 rounds otherwise than Python, ties, and results below zero.
SIZES = [(3, 8), (5, 7), (8, 16), (10, 9), (15, 2), (16, 32), (24, 5), (49, 64), (50, 65), (90, 128), (170, 3)]


def test_numbers_are_unchanged_outside_export():
    scripted = torch.jit.script(helper_numbers)
    for h, w in SIZES:
        assert helper_numbers(h, w) == scripted(h, w) == python_numbers(h, w)
        assert {type(number) for number in helper_numbers(h, w)} == {int}


@both_exporters
def test_numbers_are_exact_in_the_graph(dynamo):
    run = exported(
        lambda x: _stacked_sizes(helper_numbers(*x.shape[2:]), torch.long), torch.zeros(2, 1, 12, 18), dynamo
    )
    for h, w in SIZES:
        assert run(torch.zeros(1, 1, h, w))[0].tolist() == python_numbers(h, w)


def torch_operators(x):
    b, c, h, w = x.shape
    return [
        torch.tensor([[w, h / 2], (3, b)]),
        torch.tensor(x.shape, dtype=x.dtype),
        torch.linspace(0.5 / h, w - 1, h),
        F.adaptive_avg_pool2d(x, 6),
        F.adaptive_avg_pool2d(x, (None, w // 2)),
        F.adaptive_max_pool2d(x, (h // 2, w // 4)),
        F.avg_pool2d(x, h // 3, (1, w // 2)),
        F.avg_pool2d(x, (h // 2, w), None, (1, 0)),
        F.max_pool2d(x, h // 3, 2, 1),
        torch.roll(x, (h // 2, -3 * w - 1), (2, -1)),
        x.unfold(-2, h // 2, 2),
        F.unfold(x, (h // 2, 3), (1, 2), 1, w // 4),
        torch.cat([x, -x]).split(b)[1],
        torch.cat([x, -x, x]).chunk(2)[1],
        F.interpolate(x, scale_factor=((w + 0.1) / 7, h / 9), mode="bicubic"),
        F.interpolate(x, scale_factor=w / 4, mode="bilinear"),
        F.interpolate(x, scale_factor=((w + 2.1) / 7, (h + 0.25) / 7), mode="bicubic"),
        F.interpolate(x, scale_factor=((w + 2.1) / 7, (h + 0.25) / 7), mode="bilinear"),
        F.layer_norm(x, x.shape[1:]),
        F.conv2d(x.reshape(1, -1, h, w), x[:, :, :3, :3], None, 2, 1, groups=b),
        F.conv2d(x, torch.ones(1, 1, 3, 3).expand(c, 1, 3, 3), groups=c),
        F.pixel_shuffle(x, c // 2),
        torch.arange((x[0, 0] * 0 + 1).sum().long().item()),
    ]


def helper_operators(x):
    b, c, h, w = x.shape
    return [
        _stacked_sizes([[w, h / 2], (3, b)], torch.float),
        _stacked_sizes(x.shape, x.dtype),
        _linspace(0.5 / h, w - 1, h),
        _adaptive_mean(x, 6, 2),
        _adaptive_mean(x, (None, w // 2), 2),
        _adaptive_max(x, (h // 2, w // 4), 2),
        _plain_pool(x, 2, "mean", h // 3, (1, w // 2)),
        _window_pool(x, 2, "avg", (h // 2, w), None, (1, 0)),
        _window_pool(x, 2, "max", h // 3, 2, 1),
        _roll(x, (h // 2, -3 * w - 1), (2, -1)),
        _unfold(x, -2, h // 2, 2),
        _image_unfold(x, (h // 2, 3), (1, 2), 1, w // 4),
        _split(torch.cat([x, -x]), b)[1],
        _chunk(torch.cat([x, -x, x]), 2)[1],
        _resize_by(x, ((w + 0.1) / 7, h / 9), "bicubic"),
        _resize_by(x, w / 4, "bilinear"),
        _zoom(x, ((w + 2.1) / 7, (h + 0.25) / 7), "bicubic"),
        _zoom(x, ((w + 2.1) / 7, (h + 0.25) / 7), "bilinear"),
        _standardized(x, 3),
        _grouped_conv(x.reshape(1, -1, h, w), x[:, :, :3, :3], None, 2, 1, groups=b),
        F.conv2d(x, _constant_shape(torch.ones(1, 1, 3, 3).expand(c, 1, 3, 3)), groups=c),
        F.pixel_shuffle(x, _constant(c // 2)),
        torch.arange(_sym_item((x[0, 0] * 0 + 1).sum().long())),
    ]


@both_exporters
def test_operators_are_right_at_other_sizes(dynamo):
    run = exported(helper_operators, torch.randn(2, 4, 12, 18), dynamo)
    for shape in [(1, 4, 7, 5), (3, 4, 21, 10), (2, 4, 6, 31)]:
        x = torch.randn(shape)
        for position, (got, want) in enumerate(zip(run(x), torch_operators(x), strict=True)):
            np.testing.assert_allclose(got, want, atol=1e-4, rtol=1e-4, strict=True, err_msg=f"output {position}")


def test_split_fails_in_the_graph_when_the_count_changes(tmp_path):
    run = exported(lambda x: _split(x, x.shape[3], 2)[1], torch.zeros(1, 1, 8, 4), False)
    assert run(torch.zeros(1, 1, 9, 5))[0].shape == (1, 1, 4, 5)
    with pytest.raises(Exception, match="Reshape"):
        run(torch.zeros(1, 1, 9, 3))


def test_callers_still_script():
    def caller(x):
        h = x.shape[2]
        results = [_constant_shape(x), _constant_channels(x), _unfold(x, 2, 2, 1), _split(x, 1)[0], _chunk(x, 2)[0]]
        results += [torch.arange(_sym_item(x.argmax())), torch.arange(_sym_int(x.argmax()))]
        if _exporting() or _is_traced_size(h):
            x = _window_pool(_adaptive_mean(x, (h, 2), 2), 2, "max", h) + _linspace(0, 1.0, h)
            x = _zoom(_plain_pool(_adaptive_max(x, 2, 2), 2, "sum", h), [h / 2], "") + _stacked_sizes([[h]], x.dtype)
            x = _resize_by(_roll(_standardized(_grouped_conv(x, x, groups=h), 2), 1, 2), 2.0)
        return results

    x = torch.rand(2, 3, 5, 5)
    torch.testing.assert_close(torch.jit.script(caller)(x), caller(x))


@pytest.mark.parametrize("axes", [1, 2, 3])
@pytest.mark.parametrize("kind", ["AdaptiveAvgPool", "AdaptiveMaxPool"])
def test_layers_stand_in_for_their_bases(kind, axes, monkeypatch):
    layer, base = getattr(pooling, f"_{kind}{axes}d")(3), getattr(torch.nn, f"{kind}{axes}d")(3)
    x = torch.randn(2, 3, *[7, 5, 4][:axes])
    assert isinstance(layer, type(base))
    assert torch.equal(layer(x), base(x))
    assert torch.equal(torch.jit.script(layer)(x), base(x))
    monkeypatch.setattr(torch.onnx, "is_in_onnx_export", lambda: True)
    torch.testing.assert_close(layer(x), base(x))


@pytest.mark.parametrize("size", [(1, None), (None, 1)])
@pytest.mark.parametrize("kind", ["Avg", "Max"])
def test_strip_layers_stand_in_for_their_bases(kind, size, monkeypatch):
    layer, base = getattr(pooling, f"_Strip{kind}Pool2d")(size), getattr(torch.nn, f"Adaptive{kind}Pool2d")(size)
    x = torch.randn(2, 3, 7, 5)
    assert torch.equal(layer(x), base(x))
    monkeypatch.setattr(torch.onnx, "is_in_onnx_export", lambda: True)
    torch.testing.assert_close(layer(x), base(x))


def test_a_hook_tells_instance_norm_its_channels(tmp_path):
    def resized(norm):
        return lambda x: norm(F.interpolate(-x, x.shape[2:], mode="bilinear", align_corners=True))

    plain, hooked = torch.nn.InstanceNorm2d(4), _with_constant_channels(torch.nn.InstanceNorm2d(4))
    example, x = torch.randn(2, 4, 6, 8), torch.randn(1, 4, 5, 9)
    with pytest.raises(Exception, match="unknown channel size"):
        exported(resized(plain), example, False)
    np.testing.assert_allclose(exported(resized(hooked), example, False)(x)[0], plain(-x), atol=1e-4)
    assert torch.equal(torch.jit.script(hooked)(x), plain(x))
