"""Resizing, pooling, convolving and padding."""

from typing import Any

from exportable_rules.operators.swapping.swap import Swap

_INTERPOLATE = (
    "input, size=None, scale_factor=None, mode='nearest', align_corners=None, recompute_scale_factor=None, "
    "antialias=False"
)
_SCALING = "size=size, scale_factor=scale_factor, recompute_scale_factor=recompute_scale_factor"
_DENSE = "multiplies by a matrix of weights along each axis, so an infinity spreads along its row and column"
_ANTIALIAS: dict[str, Any] = {
    "when": "antialias",
    "case": "with `antialias=True`",
    "fails": "torchscript",
    "cost": _DENSE,
}
_MISREAD_ANTIALIAS: list[dict[str, Any]] = [
    {"needed": needed, "case": f"with `antialias=True` and {words}", "fails": "", "wrong": "dynamo", "rare": rare}
    for needed, words, rare in (
        ("align_corners is True", "`align_corners=True`", False),
        ("scale_factor is not None", "a `scale_factor` that gives no whole size", True),
    )
]
_EXACT: dict[str, Any] = {
    "when": "mode == 'nearest-exact'",
    "case": "in the mode `nearest-exact`",
    "fails": "torchscript",
}
_FRACTION: dict[str, Any] = {
    "needed": "any(each % 1 for each in (scale_factor if isinstance(scale_factor, (list, tuple)) else [scale_factor]))",
    "case": "in the mode `nearest-exact` with a fractional `scale_factor`",
    "wrong": "dynamo",
}
_POOL = "kernel_size, stride=None, padding=0, ceil_mode=False, count_include_pad=True, divisor_override=None"
_DIVISOR: dict[str, Any] = {
    "when": "divisor_override is not None",
    "case": "with `divisor_override`",
    "wrong": "torchscript dynamo",
}
_SAME: dict[str, Any] = {
    "when": "str(padding) == 'same'",
    "needed": "dilation not in (1, (1,), (1, 1), (1, 1, 1))",
    "case": "with a dilation and `padding='same'`",
    "fails": "torchscript",
}
_GRID = ("theta, size, align_corners=None", "sampling._plain_grid(theta, size, align_corners=align_corners)")
_FOLD = "output_size, kernel_size, dilation=1, padding=0, stride=1"
_ADD_WINDOWS = "windows._add_windows(input, output_size, kernel_size, dilation, padding, stride)"
_COPIES = "holds a copy of the output for each row of the window"
_UNPOOL = "input, indices, kernel_size, stride=None, padding=0, output_size=None"

AFFINE_GRID = [
    Swap("F.affine_grid", *_GRID, when="sized(size)", case="with a dynamic size", fails="dynamo"),
    Swap("F.affine_grid", *_GRID),
]

FOLD = [
    Swap(
        "F.fold",
        f"input, {_FOLD}",
        _ADD_WINDOWS,
        cost=_COPIES,
        when="sized(output_size)",
        case="to a dynamic size",
        fails="torchscript",
    ),
    Swap("F.fold", f"input, {_FOLD}", _ADD_WINDOWS, cost=_COPIES, fails="torchscript<18"),
    Swap("nn.Fold", _FOLD, "windows._Fold", when="sized(output_size)", case="to a dynamic size", fails="torchscript"),
    Swap("nn.Fold", _FOLD, "windows._Fold", fails="torchscript<18"),
]

MAX_UNPOOL = [
    swap
    for axes in (1, 2, 3)
    for swap in (
        Swap(
            f"F.max_unpool{axes}d",
            _UNPOOL,
            f"windows._place_maxima(input, indices, output_size, {axes})",
            serves="output_size is not None",
            fails="torchscript",
        ),
        Swap(
            f"F.max_unpool{axes}d",
            _UNPOOL,
            f"windows._unpool_by(input, indices, {axes}, kernel_size, stride=stride, padding=padding)",
            serves="output_size is None",
            fails="torchscript",
        ),
        Swap(f"nn.MaxUnpool{axes}d", "*args, **options", f"windows._MaxUnpool{axes}d", fails="torchscript"),
    )
]

SWAPS = [
    Swap(
        "F.interpolate",
        _INTERPOLATE,
        "sampling._resize_antialiased(input, size)",
        serves="mode == 'bilinear' and scale_factor is None and align_corners is not True",
        **_ANTIALIAS,
    ),
    *(
        Swap(
            "F.interpolate",
            _INTERPOLATE,
            f"sampling._interpolate_antialiased(input, mode, align_corners=align_corners, {_SCALING})",
            serves="mode in ('bilinear', 'bicubic')",
            **_ANTIALIAS | case,
        )
        for case in ({}, *_MISREAD_ANTIALIAS)
    ),
    Swap("F.interpolate", _INTERPOLATE, f"sampling._nearest_exact(input, {_SCALING})", **_EXACT | _FRACTION),
    Swap("F.interpolate", _INTERPOLATE, f"sampling._nearest_exact(input, {_SCALING})", **_EXACT),
    *(
        Swap(
            "nn.Upsample",
            "size=None, scale_factor=None, mode='nearest', align_corners=None, recompute_scale_factor=None",
            "sampling._Upsample",
            word="nearest-exact",
            **case,
        )
        for case in (_EXACT | _FRACTION, _EXACT)
    ),
    Swap(
        "torchvision.transforms.functional.resize torchvision.transforms.v2.functional.resize",
        "img, size, interpolation='bilinear', max_size=None, antialias=True",
        "image_transforms._resize_image(img, size, interpolation=interpolation)",
        when="antialias is True",
        needed="interpolation in ('bilinear', 'bicubic', 2, 3)",
        serves="isinstance(img, torch.Tensor) and max_size is None",
        case="with antialiasing",
        fails="torchscript",
        assumes="torchvision is 0.17 or later, or `antialias` is given",
        cost=_DENSE,
    ),
    Swap(
        "torchvision.ops.roi_pool",
        "input, boxes, output_size, spatial_scale=1.0",
        "image_transforms._roi_pool(input, boxes, output_size, spatial_scale=spatial_scale)",
        serves="isinstance(boxes, torch.Tensor)",
        fails="dynamo",
    ),
    Swap(
        "grid_sampler_2d grid_sampler_3d",
        "input, grid, interpolation_mode, padding_mode, align_corners",
        "F.grid_sample(input, grid, ('bilinear', 'nearest', 'bicubic')[interpolation_mode], "
        "('zeros', 'border', 'reflection')[padding_mode], align_corners)",
        scripts=False,
    ),
    *(
        Swap(
            f"F.adaptive_max_pool{axes}d",
            "input, output_size, return_indices",
            f"pooling._adaptive_argmax(input, output_size, {axes})",
            when="return_indices",
            case="with its indices",
            fails="torchscript dynamo",
        )
        for axes in (1, 2, 3)
    ),
    Swap(
        " ".join(f"F.conv_transpose{axes}d" for axes in (1, 2, 3)),
        "input, weight, bias=None, stride=1, padding=0, output_padding=0, groups=1, dilation=1",
        "windows._transposed_and_padded(input, weight, bias, groups, stride, padding, output_padding, dilation)",
        needed="output_padding != 0 and dilation != 1",
        case="with an `output_padding` that is not below the stride",
        fails="torchscript dynamo",
        rare=True,
    ),
    Swap(
        "F.grid_sample",
        "input, grid, mode='bilinear', padding_mode='zeros', align_corners=None",
        "sampling._sample_volume(input, grid, mode=mode, padding_mode=padding_mode, align_corners=align_corners)",
        when="len(shape(input)) == 5",
        serves="input.dim() == 5 and padding_mode != 'reflection'",
        case="of a volume",
        fails="torchscript<20",
    ),
    *(
        Swap(
            f"F.avg_pool{axes}d",
            f"input, {_POOL}",
            f"windows._window_sums(input, {axes}, kernel_size, stride=stride, padding=padding, ceil_mode=ceil_mode) "
            "/ divisor_override",
            serves="input.is_floating_point()",
            **_DIVISOR,
        )
        for axes in (2, 3)
    ),
    Swap("nn.AvgPool2d", _POOL, "windows._AvgPool2d", word="divisor_override", **_DIVISOR),
    Swap(
        "F.conv1d F.conv2d F.conv3d conv1d conv2d conv3d",
        "input, weight, bias=None, stride=1, padding=0, dilation=1, groups=1",
        "same(input=windows._pad_for(input, weight, dilation), padding=0)",
        **_SAME,
    ),
    *(
        Swap(
            f"nn.Conv{axes}d",
            "in_channels, out_channels, kernel_size, stride=1, padding=0, dilation=1, *args, **options",
            f"swapped_layers._Conv{axes}d",
            assumes="nothing looks the layer up by its exact class, as quantisation does",
            word="same",
            **_SAME,
        )
        for axes in (1, 2, 3)
    ),
    Swap(
        "F.pad",
        "input, pad, mode, value=None",
        "windows._pad_and_crop(input, pad, mode)",
        when="mode == 'circular'",
        needed="min(pad) < 0",
        case="that is circular and also crops",
        wrong="torchscript",
        fails="dynamo",
    ),
    Swap(
        "F.pad",
        "input, pad, mode, value=None",
        "windows._pad_and_crop(input, pad, mode)",
        when="mode == 'replicate'",
        needed="min(pad) < 0",
        case="that crops all that it replicates",
        fails="torchscript dynamo",
        rare=True,
    ),
    Swap(
        "F.channel_shuffle channel_shuffle",
        "input, groups",
        "input.unflatten(1, (groups, -1)).transpose(1, 2).flatten(1, 2)",
    ),
    Swap("nn.ChannelShuffle", "groups", "swapped_layers._ChannelShuffle"),
]
