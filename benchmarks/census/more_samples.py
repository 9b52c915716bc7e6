"""Calls that torch's database lacks: torchvision's operators, some functions and layers, ranks and mixed types.

Each is `function(arguments)` or `Layer(arguments)(inputs)`. A name with a slash adds a variant to an operator.
"""

from __future__ import annotations

import torch
import torchvision


def floats(*shape: int) -> torch.Tensor:
    return torch.randn(shape)


def whole(limit: int, *shape: int) -> torch.Tensor:
    return torch.randint(limit, shape)


def mask(*shape: int) -> torch.Tensor:
    return torch.randn(shape) > 0


def boxes(count: int) -> torch.Tensor:
    corners = torch.rand(count, 2) * 4
    return torch.cat([corners, corners + 1 + torch.rand(count, 2) * 3], 1)


def regions(count: int) -> torch.Tensor:
    return torch.cat([torch.zeros(count, 1), boxes(count)], 1)


def definite(*shape: int) -> torch.Tensor:
    root = torch.randn(shape)
    return root @ root.mT + torch.eye(shape[-1])


def pooled(axes: int) -> tuple[torch.Tensor, torch.Tensor]:
    return getattr(torch.nn.functional, f"max_pool{axes}d")(floats(2, 3, *[6] * axes), 2, return_indices=True)


NAMES = {each.__name__: each for each in (torch, torchvision, floats, whole, mask, boxes, regions, definite, pooled)}
IMAGE = "floats(2, 4, 8, 10)"
CALLS = {
    "torchvision.ops.nms": ["(boxes(9), floats(9), 0.4)"],
    "torchvision.ops.batched_nms": ["(boxes(9), floats(9), whole(3, 9), 0.4)"],
    "torchvision.ops.roi_align": [
        f"({IMAGE}, regions(3), 2)",
        f"({IMAGE}, regions(3), (2, 3), 0.5, 2, aligned=True)",
        f"({IMAGE}, regions(3), 3, sampling_ratio=2)",
    ],
    "torchvision.ops.roi_pool": [f"({IMAGE}, regions(3), 2)"],
    "torchvision.ops.ps_roi_align": [f"({IMAGE}, regions(3), 2, sampling_ratio=2)"],
    "torchvision.ops.ps_roi_pool": [f"({IMAGE}, regions(3), 2)"],
    "torchvision.ops.deform_conv2d": [f"({IMAGE}, floats(2, 18, 6, 8), floats(3, 4, 3, 3))"],
    "torchvision.ops.box_area": ["(boxes(5),)"],
    "torchvision.ops.box_iou": ["(boxes(5), boxes(3))"],
    "torchvision.ops.generalized_box_iou": ["(boxes(5), boxes(3))"],
    "torchvision.ops.distance_box_iou": ["(boxes(5), boxes(3))"],
    "torchvision.ops.complete_box_iou": ["(boxes(5), boxes(3))"],
    "torchvision.ops.box_convert": ["(boxes(5), 'xyxy', 'cxcywh')"],
    "torchvision.ops.clip_boxes_to_image": ["(boxes(5), (4, 5))"],
    "torchvision.ops.remove_small_boxes": ["(boxes(5), 2.0)"],
    "torchvision.ops.masks_to_boxes": ["(floats(3, 6, 7).relu(),)"],
    "torchvision.ops.sigmoid_focal_loss": ["(floats(3, 4), torch.rand(3, 4))"],
    "torchvision.transforms.functional.resize": [f"({IMAGE}, [5, 6])", f"({IMAGE}, [5, 6], antialias=False)"],
    "torchvision.transforms.functional.resize/side": [f"({IMAGE}, [5])", "(floats(3, 9, 6), [4], 3)"],
    "torchvision.transforms.Resize": [f"([5, 6])({IMAGE})", f"(5)({IMAGE})"],
    "nn.Upsample/fraction": [f"(scale_factor=1.7, mode='nearest-exact')({IMAGE})"],
    "nn.AdaptiveMaxPool2d/indices": [f"(3, return_indices=True)({IMAGE})"],
    "nn.functional.interpolate/antialias": [
        f"({IMAGE}, size=(5, 4), mode='bilinear', antialias=True)",
        f"({IMAGE}, size=(11, 13), mode='bilinear', antialias=True)",
        f"({IMAGE}, size=(5, 13), mode='bicubic', antialias=True)",
        f"({IMAGE}, scale_factor=0.5, mode='bilinear', antialias=True)",
        f"({IMAGE}, scale_factor=0.7, mode='bicubic', antialias=True)",
        f"({IMAGE}, size=5, mode='bilinear', align_corners=True, antialias=True)",
    ],
    "nn.functional.affine_grid": [
        "(floats(2, 2, 3), (2, 3, 4, 5), align_corners=False)",
        "(floats(2, 2, 3), (2, 3, 4, 5), align_corners=True)",
        "(floats(2, 3, 4), (2, 3, 4, 5, 3), align_corners=False)",
    ],
    "nn.functional.fold": ["(floats(2, 8, 12), (4, 5), 2)", "(floats(2, 18, 9), (5, 6), (3, 3), padding=1, stride=2)"],
    "nn.functional.grid_sample/volume": ["(floats(2, 3, 4, 5, 6), floats(2, 3, 2, 4, 3), align_corners=False)"],
    "nn.functional.lp_pool1d": ["(floats(2, 3, 8), 2, 2)"],
    "nn.functional.lp_pool2d": [f"({IMAGE}, 2, 2)"],
    "nn.functional.gumbel_softmax": ["(floats(3, 5),)", "(floats(3, 5), hard=True)"],
    **{
        f"nn.functional.{name}{axes}d/unbatched": [f"(floats(3, {'6, ' * axes}), 2)"]
        for name in ("max_pool", "avg_pool", "adaptive_avg_pool", "adaptive_max_pool")
        for axes in (1, 2, 3)
    },
    **{
        f"nn.functional.{name}{axes}d/unbatched": [f"(floats(3, {'6, ' * axes}), floats(3, 3, {'2, ' * axes}))"]
        for name in ("conv", "conv_transpose")
        for axes in (1, 2, 3)
    },
    "nn.functional.pixel_shuffle/unbatched": ["(floats(8, 3, 5), 2)"],
    "nn.functional.pixel_unshuffle/unbatched": ["(floats(3, 4, 6), 2)"],
    "nn.functional.unfold/unbatched": ["(floats(3, 5, 6), 2)"],
    "einsum/mixed": ["('ij,kj->ikj', floats(3, 4), whole(5, 2, 4))", "('i,j->ij', whole(5, 3), floats(4))"],
    "outer/mixed": ["(whole(5, 3), floats(4))"],
    "cat/mixed": ["([floats(3, 4), whole(5, 3, 4)],)", "([mask(3, 4), floats(3, 4)], 1)"],
    "stack/mixed": ["([floats(3, 4), whole(5, 3, 4)],)"],
    "where/mixed": ["(mask(3, 4), floats(3, 4), whole(5, 3, 4))"],
    "maximum/mixed": ["(floats(3, 4), whole(2, 3, 4))"],
    "minimum/mixed": ["(whole(2, 3, 4), floats(3, 4))"],
    "atan2/mixed": ["(floats(3, 4), whole(5, 3, 4) + 1)"],
    "pow/mixed": ["(whole(5, 3, 4) + 1, floats(3, 4))"],
    "clamp/mixed": ["(whole(5, 3, 4), 0.5, 2.5)"],
    "cdist/plain": [
        "(floats(2, 5, 3), floats(2, 4, 3))",
        "(floats(30, 3), floats(28, 3))",
        "(floats(5, 3), floats(4, 3), p=1)",
    ],
    "nn.functional.pairwise_distance/batched": ["(floats(5, 3), floats(5, 3))", "(floats(5, 3), floats(5, 3), p=1)"],
    "masked_select/plain": ["(floats(3, 4), mask(3, 4))"],
    "nn.functional.one_hot/classes": ["(whole(4, 3, 5), 4)"],
    "nn.functional.threshold/zero": ["(floats(3, 4), 0, 0)"],
    "index_add/plain": ["(floats(4, 3), 0, whole(4, 6), floats(6, 3))"],
    "all/mask": ["(mask(3, 4), 1)"],
    "any/mask": ["(mask(3, 4), 1)"],
    "nn.functional.pad/unbatched": ["(floats(3, 4, 5), (1, 2, 1, 1), 'circular')"],
    "nn.functional.cross_entropy/probabilities": [
        f"(floats(3, 4, 2), torch.rand(3, 4, 2), reduction='{name}')" for name in ("mean", "sum", "none")
    ],
    "rot90/turns": [f"(floats(3, 4, 5), {turns}, (-1, 1))" for turns in (1, 2, 3, 4)],
    "diff/plain": ["(floats(3, 4),)"],
    "copysign/number": ["(floats(3, 4), -2.0)"],
    "isin/number": ["(floats(3, 4).round(), 1.0)"],
    "nn.Conv2d/same": [f"(4, 3, (3, 2), padding='same', dilation=2)({IMAGE})"],
    "nn.AvgPool2d/divisor": [f"(3, 2, 1, ceil_mode=True, divisor_override=2)({IMAGE})"],
    **{f"nn.functional.max_unpool{axes}d/covered": [f"(*pooled({axes}), 2)"] for axes in (1, 2, 3)},
    **{
        f"nn.Conv{axes}d/same": [f"(4, 3, 2, padding='same', dilation=3)(floats(2, 4, {'7, ' * axes}))"]
        for axes in (1, 3)
    },
    "index_add/negative": ["(floats(3, 4), -1, whole(4, 6), floats(3, 6))"],
    "fill/number": ["(floats(3, 4), 2.5)"],
    "full/truth": ["((2, 3), True)"],
    "inverse": ["(definite(2, 3, 3),)"],
    "det": ["(floats(2, 3, 3),)"],
    "slogdet": ["(floats(2, 3, 3),)"],
    "hann_window": ["(8,)", "(7, periodic=False)"],
    "hamming_window": ["(8,)", "(7, periodic=False)"],
    "blackman_window": ["(8,)", "(7, periodic=False)"],
    "bartlett_window": ["(8,)", "(7, periodic=False)"],
    "kaiser_window": ["(8,)", "(7, periodic=False, beta=6.0)"],
    "randperm": ["(6,)"],
    "rand": ["(3, 4)"],
    "vander": ["(floats(4),)", "(floats(4), 3, increasing=True)"],
    "nn.Fold": ["((4, 5), 2)(floats(2, 8, 12))"],
    "nn.Unfold": [f"(3, padding=1)({IMAGE})"],
    **{f"nn.MaxUnpool{axes}d": [f"(2)(*pooled({axes}))"] for axes in (1, 2, 3)},
    "nn.Upsample": [f"(scale_factor=2)({IMAGE})", f"(scale_factor=2, mode='nearest-exact')({IMAGE})"],
    "nn.ChannelShuffle": [f"(2)({IMAGE})"],
    "nn.PixelShuffle": [f"(2)({IMAGE})"],
    "nn.PixelUnshuffle": [f"(2)({IMAGE})"],
    "nn.Unflatten": [f"(1, (2, 2))({IMAGE})"],
    "nn.Hardsigmoid": [f"()({IMAGE})"],
    "nn.RReLU": [f"()({IMAGE})"],
    "nn.CosineSimilarity": [f"()({IMAGE}, {IMAGE})"],
    "nn.PairwiseDistance": ["()(floats(3, 4), floats(3, 4))"],
    "nn.EmbeddingBag": ["(6, 3)(whole(6, 2, 4))"],
}
