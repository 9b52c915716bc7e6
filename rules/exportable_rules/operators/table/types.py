"""Operators that go wrong for some types of operand, where a cast alone is no cure."""

from typing import Any

from exportable_rules.operators.swapping.swap import Swap

_WHOLE: dict[str, Any] = {
    "when": "input.dtype in (torch.int64, torch.int32)",
    "case": "of integers",
    "fails": "torchscript",
}
_NUMBERS: dict[str, Any] = {"when": "input.dtype != torch.bool", "case": "of numbers"}
_MIXED = "of mixed types"

SWAPS = [
    Swap("all", "input, *args, **options", "same(input=input != 0)", fails="torchscript", **_NUMBERS),
    Swap("any", "input, *args, **options", "same(input=input != 0)", wrong="torchscript", rare=True, **_NUMBERS),
    Swap("bitwise_not __invert__", "input", "-1 - input", **_WHOLE),
    Swap("bitwise_or __or__", "input, other", "input + other - torch.bitwise_and(input, other)", opset=18, **_WHOLE),
    Swap(
        "bitwise_xor __xor__", "input, other", "input + other - 2 * torch.bitwise_and(input, other)", opset=18, **_WHOLE
    ),
    Swap("bitwise_xor", "input, other", "input != other", serves="input.dtype == torch.bool"),
    Swap(
        "einsum",
        "equation, *operands",
        "torch.einsum(equation, products._of_one_type(operands))",
        when="mixed(operands)",
        case=_MIXED,
        fails="torchscript dynamo",
    ),
    Swap(
        "outer ger",
        "input, vec2",
        "input[:, None] * vec2",
        when="mixed([input, vec2])",
        case=_MIXED,
        wrong="torchscript",
    ),
    Swap(
        "stack",
        "tensors, dim=0",
        "same(tensors=products._of_one_type(tensors))",
        needed="mixed(tensors)",
        case=_MIXED,
        fails="dynamo",
    ),
    Swap(
        "pow __pow__",
        "input, exponent",
        "input.to(exponent.dtype) ** exponent",
        needed="tensor(input) and tensor(exponent)",
        when="not input.is_floating_point() and exponent.is_floating_point()",
        case="of integers to fractional powers",
        wrong="dynamo",
    ),
    Swap(
        "clamp clip",
        "input, min=None, max=None",
        "same(input=input.float())",
        when="(isinstance(min, float) or isinstance(max, float)) and not input.is_floating_point()",
        case="of integers between fractions",
        wrong="torchscript",
    ),
    Swap(
        "diagonal",
        "input, offset=0, dim1=0, dim2=1",
        "placing._diagonal(input, offset=offset, dim1=dim1, dim2=dim2)",
        when="input.dtype != torch.float32",
        case="of a type other than float32",
        wrong="torchscript",
    ),
]
