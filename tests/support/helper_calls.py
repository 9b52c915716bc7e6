"""A call of each helper that neither a rule's page nor the table of operators brings in.

`x` is a batch of images with 4 channels, whose other axes are dynamic, and `h` and `w` are its height and width.
A pair is a layer's constructor, and a call of `layer`.
"""

import re

from exportable.codemod import library
from exportable.engine.registry import HELPERS_FOLDER
from support import model

HELPERS = {
    name: part
    for path in sorted(HELPERS_FOLDER.glob("[!_]*.py"))
    for name, part in library.parts(HELPERS_FOLDER, path.stem).items()
}
INPUT = "x=float32[batch=2,4,h=6,w=8]"

_VOLUME, _ROW = "layer(x.unsqueeze(1))", "layer(x.flatten(2))"
_POOLS = {1: _ROW, 2: "layer(x)", 3: _VOLUME}
_MMCV = (
    "types.SimpleNamespace(conv_offset=lambda x: x[:, :{}], weight=torch.ones(2, 4, 1, 1), bias=None, "
    "kernel_size=(1, 1), stride=1, padding=0, dilation=1, groups=1, deform_groups=1)"
).format
_CORRELATION = "types.SimpleNamespace(kernel_size=1, patch_size=3, stride=1, padding=0, dilation=1, dilation_patch=1)"
_CHECKPOINT = "type('Twice', (torch.autograd.Function,), {'forward': staticmethod(lambda ctx, x: x * 2)})"
_ROIS = "torch.tensor([[0.0, 1, 1, 4, 4]])"
_RECURRENCE = "lambda state, row: [(state + row).tanh(), state * 2], [x.sum(2)], [x.permute(2, 0, 1, 3)]"
_ROW_BY_ROW = "lambda i, rows, x: [_extended(rows, x[i].sum(2)[None])], 0, x.shape[0], [None], [x]"

TORCHSCRIPT = [
    f"_scripted_loop({_ROW_BY_ROW})[0]",
    "(_constant_parts(torch.ones(1)) * torch.fft.rfft(_real_parts(x))).abs()",
    "torch.fft.rfft(_real_parts(x)).abs()",
    "_deepcopy([x])[0]",
    f"_apply({_CHECKPOINT}, x)",
    "_kernel_or(torch.sin, torch.sin)(x)",
    "x + len(vars(_scratch(self))).bit_length()",
    "_flownet_correlation(x, x.flip(1), 1, 1, 1, 1, 1)",
    f"_correlation_layer({_CORRELATION}, x, x.flip(1))",
    f"_mmcv_deform_layer({_MMCV(2)}, x)",
    f"_mmcv_modulated_deform_layer({_MMCV(3)}, x)",
    "_dcn_v3(x.permute(0, 2, 3, 1), *[x[:, :n].permute(0, 2, 3, 1) for n in (2, 1)], *[(1, 1, 0, 1)] * 2, 1, 1.0)",
    f"_deform_roi_pool(x, {_ROIS}, torch.zeros(1, 2, 2, 2), 1.0, 2, False, 1, 2, 2, 0.1)",
    "_resample2d(x, x[:, :2])",
    "_overwrite(x * 2, x)",
    "x[..., :4] * _kaiser_window(4)",
    ("_grown(torch.ones(1), {0: {0: 1}})", "x * layer.sum()"),
    ("_blank_layer(nn.Identity, None) and _layer_or(nn.Identity, lambda layer, x: x + 0)()", "layer(x)"),
    "_grouped_conv(x, torch.ones(4, 2, 3, 3), groups=2)",
    "_grouped_conv_transpose(x, torch.ones(4, 2, 3, 3), stride=2, groups=2)",
    "_pad_sequence([x[0], x[0, 1:]])",
    "_repeat_and_pad(x.flatten(2), (x[:, :, 0, 0] > 0).long() + 1, 8)",
    "_split_first(x.flatten(0, 1), x.shape[0])",
    "_plain_pool(x, 2, 'mean', h // 2)",
    "_window_pool(x, 2, 'max', h // 2, 2, 1)",
    "_zoom(x, [10 / h, 10 / w], 'bilinear')",
    "_chunk(x, 2, 2)",
    "_image_unfold(x, h // 2)",
    "x * _traced_log(h)",
    "x * _product(x.shape[2:])",
    "_diagonal_of_places(x, 1, 2, 3)",
    "_overlap_add(x.flatten(2), 4, 2)",
    "_never_empty(x * 2) if _may_hold(h > 1) else x",
    "x * _override_size(h > 6, h, w) * _sym_int(_exact_floordiv(h, 1.5))",
    "x * _stacked_sizes([h, w], torch.float).sum()",
    "x * _sym_item(x.amax((0, 1, 2, 3)).long()) * _sym_list(x[0, :, 0, 0].long())[1]",
    ("_with_batch_axis(nn.MaxPool2d(2), 3)", "layer(x[0])"),
    ("_with_constant_channels(nn.InstanceNorm2d(4))", "layer(x)"),
    ("nn.TransformerEncoderLayer(4, 2, 8)", "_with_any_length(layer, x.flatten(2).permute(2, 0, 1))"),
    ("_MaxPool1d(2)", _ROW),
    "_gumbel_softmax(x, hard=True).sum(-1) + _drop_channels(x, 0.0, 2).sum(-1)",
    *((f"_Adaptive{mode}Pool{axes}d(3)", call) for mode in ("Avg", "Max") for axes, call in _POOLS.items()),
    *((f"_Strip{mode}Pool2d((1, None))", "layer(x)") for mode in ("Avg", "Max")),
]

BOTH = [
    "_select(_both(h > 6, w > 6), x, x[..., 1:])",
    "_select(_either(h > 6, w > 9), x, -x)",
    "_select(_differ([h, w], [6, 8]), x, -x)",
    "x * _select_float(h > 6, 0.5, 2.0)",
    "_with_part(x, x[:, :, ::2] * 2, 2, 0, 2)",
    "x * (_largest([h, w, 7]) + _smallest([h, w, 7]) + _max_size(h, 7) + _min_size(h, 7))",
    "x * (_sym_fmax(h / 2, 3.5) + _sym_fmin(h / 2, 3.5))",
    "x * (_sym_log(h) + _sym_log2(w))",
    "x * (_sym_ceil(_exact_div(h, 1.5)) + _sym_floor(_exact_mul(w, 0.7)) + _sym_round(h / 4))",
]

DYNAMO = [
    "_cond(x.sum() > 0, torch.sin, torch.cos, [x])",
    f"_branch(x.sum() > 0, lambda x: _growing_loop({_ROW_BY_ROW})[0], lambda x: x[..., 0] * 2, [x])",
    "_while_loop(lambda i, total, x: [total * 2 + x[i]], 0, x.shape[0], [x.sum(0)], [x])[0]",
    "_shortcut_or(h == 6, x, x * 2)",
    "x * _constant_values(torch.arange(3).sum())",
    f"_scan({_RECURRENCE}) if hasattr(torch, 'export') else x",
    (
        "nn.GRU(4, 3)",
        "(_onnx_rnn(layer, x[:, :, 0].permute(2, 0, 1), None, None, False) "
        "if _dynamo_onnx_export() else layer(x[:, :, 0].permute(2, 0, 1)))",
    ),
    (
        "nn.GRU(4, 3)",
        "(_unbatched_onnx_rnn(layer, x[0, :, 0].t(), None) if _dynamo_onnx_export() else layer(x[0, :, 0].t()))",
    ),
]


def helpers_in(source):
    """The names of the helpers that some code mentions."""
    return set(re.findall(r"\w+", source)) & HELPERS.keys()


def with_callees(names):
    """The names of these helpers, and of all that they call."""
    while more := {needed.name for name in names for needed in HELPERS[name].needs} - names:
        names = names | more
    return names


def model_of(call):
    """The source of a model that makes one of the calls above, with copies of the helpers that it needs."""
    layer, expression = call if isinstance(call, tuple) else ("None", call)
    names = with_callees(helpers_in(f"{layer} {expression}"))
    imports = {
        f"import {local}" if local == meaning else "from {} import {}".format(*meaning.rsplit(".", 1))
        for name in names
        for local, meaning in HELPERS[name].imports.items()
    }
    copies = "\n".join(["import types", *sorted(imports), *(HELPERS[name].text for name in HELPERS if name in names)])
    forward = f"layer, h, w = self.layer, x.shape[2], x.shape[3]\nreturn {expression}"
    return model(forward, f"self.layer = {layer}", above=copies)
