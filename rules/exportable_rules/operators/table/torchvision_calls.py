"""Functions and layers of torchvision that run Python which an export cannot follow. Each list is all of one rule."""

from dataclasses import replace

from exportable_rules.operators.swapping.swap import Swap

_CENTER_CROP = Swap(
    "torchvision.transforms.functional.center_crop torchvision.transforms.v2.functional.center_crop",
    "img, output_size",
    "image_transforms._center_crop(img, output_size)",
    needed="not scripted(call) and (not fixed_shape(img) or blamed(call))",
    wrong="torchscript dynamo",
    message="`center_crop` rounds a size in Python, which an export cannot follow",
    title="Find the corner with integers during export",
    assumes="the image is a plain tensor",
    hint="True",
)
CENTER_CROP = [
    _CENTER_CROP,
    replace(
        _CENTER_CROP,
        operators="torchvision.transforms.CenterCrop",
        parameters="layer, img",
        replacement="image_transforms._center_crop(img, layer.size)",
    ),
]

_NORMALIZE = Swap(
    "torchvision.transforms.functional.normalize",
    "tensor, mean, std",
    "image_transforms._normalize(tensor, mean, std)",
    fails="dynamo",
    message="torchvision's `normalize` tests the values of `std`, which the exporter does not have",
    title="Subtract and divide during export",
    advice="use `normalize` of `torchvision.transforms.v2.functional`",
    hint="watched()",
)
NORMALIZE = [
    _NORMALIZE,
    _NORMALIZE.without_fix("tensor, mean, std, inplace", advice=_NORMALIZE.advice),
    replace(
        _NORMALIZE,
        operators="torchvision.transforms.Normalize",
        parameters="layer, tensor",
        replacement="image_transforms._normalize(tensor, layer.mean, layer.std)",
        needed="not is_layer(layer, 'torchvision.transforms.v2', 'Normalize')",
        assumes="the layer is always a `Normalize` that does not work in place",
        advice="",
    ),
]

BATCHED_NMS = [
    Swap(
        "torchvision.ops.batched_nms torchvision.ops.boxes.batched_nms",
        "boxes, scores, idxs, iou_threshold",
        "torch.ops.torchvision.nms(image_transforms._apart_by_class(boxes, idxs), scores, iou_threshold)",
        fails="dynamo",
        message="`batched_nms` branches on the number of boxes, which is unknown after a filter",
        title="Call `nms` during export",
        advice="add `idxs[:, None]` times more than the largest coordinate to the boxes, and call `nms`",
        hint="watched() or not is_selection(boxes)",
    )
]
