"""Operators that export with constant numbers or fixed shapes, and not with dynamic ones.

Each list is all of one rule. The census exports fixed shapes, so these rows word their own findings.
"""

from dataclasses import replace

from exportable_rules.operators.swapping.swap import Swap

_BOTH = "torchscript dynamo"

_ROLL = Swap(
    "roll",
    "input, shifts, dims",
    "size_indexing._roll(input, shifts, dims)",
    needed="dynamic(shifts)",
    fails=_BOTH,
    message="`roll` exports only with constant shifts, and these come from a size",
    title="Cut and join instead",
    assumes="the shifts are dynamic",
    hint="guessed(shifts)",
)
ROLL = [_ROLL, _ROLL.without_fix("input, shifts", advice="name the axes with `dims`")]

_LINSPACE = Swap(
    "linspace",
    "start, end, steps, *, dtype=None, device=None",
    "linspace._linspace(start, end, steps, dtype=dtype, device=device)",
    needed="dynamic(steps)",
    fails="dynamo",
    message="dynamo fixes the number of steps of `linspace`, and with it the axis that it comes from",
    title="Scale an `arange`",
    assumes="the number of steps is dynamic, and float32 is precise enough",
    hint="not watched()",
)
_OF_ONE_STEP = replace(
    _LINSPACE,
    needed="dynamic(steps) and (blamed(call) or was_one(steps))",
    fails=_BOTH,
    message="the exported `linspace` divides by zero where it has one step",
)
LINSPACE = [
    row
    for each in (_LINSPACE, _OF_ONE_STEP)
    for row in (each, each.without_fix("start, end, steps, **options", advice="scale a `torch.arange(steps)` instead"))
]

_UNFOLD = Swap(
    "unfold",
    "input, dimension, size, step",
    "size_indexing._unfold(input, dimension, size, step)",
    needed="dynamic(size, step) and not is_weight(input)",
    fails=_BOTH,
    identity=True,
    message="`Tensor.unfold` exports only along an axis of fixed size, with a constant window",
    title="Gather the windows during export",
    assumes="the axis is dynamic, and the windows are only read",
    hint="not watched()",
)
UNFOLD = [
    _UNFOLD,
    replace(
        _UNFOLD,
        needed="(not watched() or dynamic_axis(input, dimension) or failed('UNSUPPORTED_UNFOLD'))"
        " and not is_weight(input)",
        fails="torchscript",
    ),
    Swap(
        "F.unfold",
        "input, kernel_size, dilation=1, padding=0, stride=1",
        "size_indexing._image_unfold(input, kernel_size, dilation=dilation, padding=padding, stride=stride)",
        needed="dynamic(kernel_size, dilation, padding, stride)",
        fails=_BOTH,
        message="`F.unfold` exports only with a constant window, and this one comes from a size",
        title="Gather the windows during export",
        assumes="the window is dynamic, and the input has a batch axis",
        hint="not watched()",
    ),
]

_UNFLATTEN = Swap(
    "unflatten",
    "input, dim, sizes",
    "input.view(list(input.shape[:dim]) + list(sizes) + list(input.shape[dim:][1:]))",
    needed="not fixed_shape(input) and not scripted(call)",
    wrong="torchscript",
    in_any_trace=True,
    message="after `unflatten`, the exporter takes every size for the example's",
    title="List the sizes during export",
    assumes="no axis is empty",
    hint="True",
)
UNFLATTEN = [
    # A tuple can be added to a shape, which reads better. A list cannot.
    *(
        replace(
            _UNFLATTEN,
            replacement=f"input.view({shape})",
            needed=f"is_tuple(sizes) and {axis} and {_UNFLATTEN.needed}",
        )
        for axis, shape in (
            ("literal(dim) == 0", "sizes + input.shape[1:]"),
            ("literal(dim) == -1", "input.shape[:-1] + sizes"),
            ("literal(dim) is not None", "input.shape[:dim] + sizes + input.shape[dim + 1 :]"),
        )
    ),
    _UNFLATTEN,
    replace(
        _UNFLATTEN,
        operators="nn.Unflatten",
        parameters="layer, input",
        replacement="input.view(list(input.shape[: layer.dim]) + list(layer.unflattened_size)"
        " + list(input.shape[layer.dim :][1:]))",
    ),
]

_MAX_POOL1D = Swap(
    "F.max_pool1d max_pool1d",
    "input, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False",
    "layer_sizes._max_pool1d(input, kernel_size, stride=stride, padding=padding, dilation=dilation,"
    " ceil_mode=ceil_mode)",
    needed="(not watched() or dynamic_axis(input, -1)) and not dynamic(kernel_size)",  # that is `pool-kernel`'s
    fails="dynamo",
    message="without gradients, `max_pool1d` asks for its input's length as a number",
    title="Pool in two dimensions during export",
    assumes="the length is dynamic",
    hint="True",
)
MAX_POOL1D = [
    _MAX_POOL1D,
    replace(
        _MAX_POOL1D,
        operators="nn.MaxPool1d",
        parameters="kernel_size, stride=None, padding=0, dilation=1, *, ceil_mode=False",
        replacement="layer_sizes._MaxPool1d",
        needed="not watched() or ran_on_dynamic_length(call)",
        assumes="the length is dynamic, and no code tests the layer's exact type",
    ),
]

TRANSPOSED_SIZE = [
    Swap(
        "nn.ConvTranspose1d nn.ConvTranspose2d nn.ConvTranspose3d",
        "layer, input, output_size",
        "layer_sizes._transposed_to(layer, input, output_size)",
        needed="kind(output_size) != 'NONE' and not fixed_shape(input) and not scripted(call)",
        wrong=_BOTH,
        message="the graph keeps the `output_padding` that the example's sizes gave",
        title="Cut the largest output during export",
        assumes="the layer has no hook",
        hint="True",
    )
]

_AS_TENSOR = "Make the size a tensor during export"

SIZE_REMAINDER = [
    Swap(
        "remainder __mod__",
        "input, other",
        "same(other=torch.full((), other, dtype=torch.long))",
        needed="kind(other) == 'INT' and kind(input) == 'TENSOR' and dynamic(other)",
        fails="dynamo",
        message="the dynamo exporter cannot take a tensor's remainder by a dynamic size",
        title=_AS_TENSOR,
        assumes="this is always a tensor and a whole number",
        hint="not watched()",
    )
]

_PRODUCTS_AND_DIFFERENCES = "mul sub __mul__ __sub__ __rmul__ __rsub__"
SIZE_OPERAND = [
    Swap(
        operators,
        f"input, {operand}",
        f"same({operand}=torch.full((), {operand}, dtype=torch.{dtype}))",
        needed=f"failed() and tensor(input) and kind({operand}) == '{kind}' and {of_type} and dynamic({operand})",
        fails="dynamo",
        in_place=False,
        message="the dynamo exporter needs a constant for this operand, which comes from a dynamic size",
        title=_AS_TENSOR,
        assumes=f"the size is always {in_words}",
        hint="False",
    )
    # A product or a difference fails only where the number's type is wider than the tensor's.
    for kind, dtype, in_words, is_narrower in (
        ("INT", "long", "a whole number", "input.dtype == torch.bool"),
        ("FLOAT", "float", "a float", "not input.is_floating_point()"),
    )
    for operators, operand, of_type in (
        (_PRODUCTS_AND_DIFFERENCES, "other", is_narrower),
        ("pow __pow__", "exponent", "True"),
    )
]
