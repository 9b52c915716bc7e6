"""The stand-ins for compiled kernels, against references that share no code with them."""

import copy
import itertools
import pickle

import pytest
import torch
import torchvision
from torchvision.ops import deform_conv2d

from exportable_rules.helpers.correlation import _correlation_layer, _flownet_correlation, _spatial_correlation
from exportable_rules.helpers.deform_attention import _deform_attention
from exportable_rules.helpers.deform_conv import _deform_conv
from exportable_rules.helpers.layer_choice import _layer_or
from exportable_rules.helpers.torchvision_deform_conv import _DeformConv2d
from support.exports import assert_exports, operators
from support.kernels import (
    attention_inputs,
    attention_reference,
    flownet_reference,
    sampler_reference,
)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def deform_inputs(shape, kernel=(3, 3), stride=1, padding=1, dilation=1, sets=1, dtype=torch.float32):
    x = torch.randn(shape, dtype=dtype)
    size = torch.conv2d(x[:, :1], x.new_ones(1, 1, *kernel), None, stride, padding, dilation).shape[2:]
    taps = sets * kernel[0] * kernel[1]
    return x, torch.randn(shape[0], 2 * taps, *size, dtype=dtype) * 2, torch.rand(shape[0], taps, *size, dtype=dtype)


def test_deform_conv_matches_torchvision_with_gradients():
    choices = [(3, 3), (1, 2)], [1, (2, 1)], [0, (1, 2)], [1, (1, 2)], [1, 2], [1, 4], [False, True]
    for kernel, stride, padding, dilation, groups, sets, modulated in itertools.product(*choices):
        x, offset, mask = deform_inputs((2, 4, 6, 7), kernel, stride, padding, dilation, sets, torch.float64)
        weight, bias = torch.randn(6, 4 // groups, *kernel).double(), torch.randn(6).double()
        leaves = [tensor.requires_grad_() for tensor in (x, offset, weight, bias, mask)][: 4 + modulated]
        arguments = (x, offset, weight, bias, stride, padding, dilation, mask if modulated else None)
        got, want = _deform_conv(*arguments), deform_conv2d(*arguments)
        torch.testing.assert_close(got, want)
        torch.testing.assert_close(*(torch.autograd.grad(out.square().sum(), leaves) for out in (got, want)))


def test_oversize_offsets_are_read_as_flat_memory_and_only_on_request():
    x, offset, mask = deform_inputs((2, 4, 7, 6))
    weight = torch.randn(3, 4, 3, 3)
    offset_read, mask_read = (t.as_strided((2, t.shape[1], 4, 3), (t.stride(0), 12, 3, 1)) for t in (offset, mask))
    want = deform_conv2d(x, offset_read, weight, None, 2, 1, 1, mask_read)
    torch.testing.assert_close(
        _deform_conv(x, offset, weight, None, 2, 1, 1, mask, 1, flat=True), want, atol=1e-4, rtol=0
    )
    with pytest.raises(RuntimeError):
        _deform_conv(x, offset, weight, None, 2, 1, 1, mask, 1)


def test_low_precision_keeps_positions_on_a_wide_map():
    x, offset, _ = (tensor.bfloat16() for tensor in deform_inputs((1, 1, 2, 700)))
    weight = torch.ones(1, 1, 3, 3)
    want = deform_conv2d(x.float(), offset.float(), weight, padding=1)
    torch.testing.assert_close(_deform_conv(x, offset, weight.bfloat16(), padding=1).float(), want, atol=0.1, rtol=0)


def test_torchvision_layer_exports_and_still_scripts():
    layer = _DeformConv2d(4, 6, 3, stride=2, padding=1, groups=2)
    inputs = [deform_inputs(shape, stride=2, sets=2) for shape in [(2, 4, 8, 9), (1, 4, 1, 1), (3, 4, 5, 12)]]
    reference = lambda *given: torchvision.ops.DeformConv2d.forward(layer, *given)  # noqa: E731
    graph = assert_exports(layer, reference, inputs, axes=[(0, 2, 3)] * 3)
    assert not operators(graph) & {"If", "ScatterND"}
    assert torch.equal(layer(*inputs[0]), reference(*inputs[0]))
    if hasattr(torch.jit, "script"):
        assert torch.equal(torch.jit.script(layer)(*inputs[0]), reference(*inputs[0]))


def test_deform_attention_follows_the_level_sizes_at_run_time():
    inputs = [attention_inputs(2, 5, [(4, 6), (2, 3)]), attention_inputs(1, 3, [(1, 7), (5, 2)])]
    assert_exports(_deform_attention, attention_reference, inputs, opset=11, axes=[(0, 1), (), (), (0, 1), (0, 1)])
    leaves = [inputs[0][index].requires_grad_() for index in (0, 3, 4)]
    outputs = _deform_attention(*inputs[0]), attention_reference(*inputs[0])
    torch.testing.assert_close(*(torch.autograd.grad(out.square().sum(), leaves) for out in outputs), atol=1e-4, rtol=0)


def image_pairs():
    return [(torch.randn(shape), torch.randn(shape)) for shape in [(2, 3, 6, 7), (1, 3, 7, 5)]]


@pytest.mark.parametrize("settings", [(1, 3), (1, 4, 2, 1, 1, 2), (3, 3, 2, 1, 1, 2), (2, 2, 1, 0, 2, 3)])
def test_spatial_correlation(settings):
    function, reference = (lambda a, b, f=f: f(a, b, *settings) for f in (_spatial_correlation, sampler_reference))
    assert_exports(function, reference, image_pairs(), opset=11, axes=[(0, 2, 3)] * 2)


@pytest.mark.parametrize("settings", [(2, 1, 2, 1, 1), (3, 1, 3, 2, 2), (1, 1, 2, 1, 2), (3, 3, 2, 2, 2)])
def test_flownet_correlation(settings):
    function, reference = (lambda a, b, f=f: f(a, b, *settings) for f in (_flownet_correlation, flownet_reference))
    assert_exports(function, reference, image_pairs(), opset=11, axes=[(0, 2, 3)] * 2)


class Sampler(torch.nn.Module):
    kernel_size, stride, padding, dilation, dilation_patch = 1, 1, 0, 1, 1

    def __init__(self, patch_size):
        super().__init__()
        self.patch_size = patch_size

    def forward(self, a, b):
        return torch.from_numpy(sampler_reference(a, b, patch=self.patch_size).numpy())


def test_a_library_layer_keeps_its_name_and_type_and_can_be_pickled():
    layer = _layer_or(Sampler, _correlation_layer)(3)
    for again in (layer, copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        assert isinstance(again, Sampler)
        assert repr(again) == "Sampler()"
        assert_exports(again, Sampler(3), image_pairs(), axes=[(0, 2, 3)] * 2)


def test_stand_ins_export_with_dynamo():
    weight = torch.randn(2, 4, 3, 3)
    inputs = [deform_inputs(shape, stride=2) for shape in [(2, 4, 8, 10), (1, 4, 5, 1)]]
    conv, reference = (lambda x, o, m, f=f: f(x, o, weight, None, 2, 1, 1, m) for f in (_deform_conv, deform_conv2d))
    assert_exports(conv, reference, inputs, opset=18, dynamo=True, axes=[(0, 2, 3)] * 3)
    inputs = [attention_inputs(2, 5, [(4, 6), (2, 3)]), attention_inputs(1, 3, [(1, 7), (5, 2)])]
    axes = [(0, 1), (), (), (0, 1), (0, 1)]
    assert_exports(_deform_attention, attention_reference, inputs, opset=18, dynamo=True, axes=axes)
    function, reference = (lambda a, b, f=f: f(a, b, 3, 3, 2, 1) for f in (_spatial_correlation, sampler_reference))
    assert_exports(function, reference, image_pairs(), opset=18, dynamo=True, axes=[(0, 2, 3)] * 2)
