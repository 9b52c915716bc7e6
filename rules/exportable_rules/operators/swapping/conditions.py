"""Works out a swap's conditions for one call, from what the source proves and what a run showed."""

from __future__ import annotations

import ast
import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import product
from types import CodeType
from typing import Any

from exportable.authoring import Code
from exportable.facts.masks import is_mask
from exportable.syntax.nodes import names_in
from exportable_rules.operators.swapping.swap import Swap

Given = Mapping[str, Any]
"""By parameter: the argument's node, a tuple of nodes for `*name`, or a dict for `**name`."""


class _NotKnown(Exception):
    pass


class _Tensor:
    """Stands for a tensor in a condition."""

    def __init__(self, rank: int | None, dtype: str | None, floating: bool | None = None) -> None:
        self._rank, self._dtype = rank, dtype
        self._floating = floating if dtype is None else "float" in dtype

    def dim(self) -> int:
        return int(_known(self._rank))

    def is_floating_point(self) -> bool:
        return bool(_known(self._floating))

    @property
    def shape(self) -> None:
        raise _NotKnown

    @property
    def dtype(self) -> str:
        return str(_known(self._dtype))


class _Torch:
    """`torch.bool` is "bool", as a run reports types."""

    Tensor = _Tensor

    def __getattr__(self, name: str) -> str:
        return name


def _known(fact: Any) -> Any:
    if fact is None:
        raise _NotKnown
    return fact


def _tensor(code: Code, node: ast.expr) -> bool:
    value = code.value(node)
    return (
        value.seen.types == {"tensor"} if value.seen else value.is_tensor or _known(False if value.is_number else None)
    )


def _sized(code: Code, node: ast.expr) -> bool:
    value = code.value(node)
    return value.sized or bool(value.seen and (value.seen.traced or value.seen.varies))


def _length(code: Code, node: ast.expr, axis: ast.expr | int) -> float:
    sizes = _known(_known(code.seen(node)).sizes or None)
    axis = axis if isinstance(axis, int) else int(_known(code.integer(axis)))
    return math.inf if sizes[axis] is None else float(sizes[axis])


def _shape(code: Code, node: ast.expr) -> tuple[int | None, ...]:
    return tuple(_known(_known(code.seen(node)).sizes))


def _mixed(code: Code, tensors: Sequence[ast.expr] | ast.expr) -> bool:
    nodes = _known(getattr(code.origin(tensors), "elts", None)) if isinstance(tensors, ast.expr) else tensors
    return len({_known(code.seen(node)).dtypes for node in nodes}) > 1


QUESTIONS: dict[str, Callable[..., Any]] = {
    "tensor": _tensor,  # and not a number
    "sized": _sized,  # worked out from a shape
    "length": _length,  # of an axis in the run; infinite if it varied
    "shape": _shape,  # in the run, with None for the sizes that varied
    "mixed": _mixed,  # whether tensors differed in type
}
"""A condition that asks one of these only chooses between entries. It never joins the guard."""


def literal_values(swap: Swap, given: Given) -> dict[str, Any]:
    """The parameters that are left at their default, or are given a literal."""
    values = {
        name: () if parameter.kind is parameter.VAR_POSITIONAL else parameter.default
        for name, parameter in swap.signature.parameters.items()
        if name not in given
        and (parameter.default is not parameter.empty or parameter.kind is parameter.VAR_POSITIONAL)
    }
    for name, node in given.items():
        if isinstance(node, dict):
            continue
        try:
            values[name] = tuple(map(ast.literal_eval, node)) if isinstance(node, tuple) else ast.literal_eval(node)
        except ValueError:
            continue
    return values


def unproven(swap: Swap, given: Given, code: Code) -> list[ast.expr] | None:
    """The conditions that the guard has to test, or None where the swap is not for this call."""
    literals = literal_values(swap, given) if swap.conditions else {}
    left = []
    for test, must_be_shown, joins_guard in swap.conditions:
        names = sorted(names_in(test) & swap.signature.parameters.keys())
        if names_in(test) & (QUESTIONS.keys() - swap.signature.parameters.keys()):
            asked = {name: lambda *args, ask=ask: ask(code, *args) for name, ask in QUESTIONS.items()}
            truth = _truth(
                test, {**asked, **{name: given.get(name, ast.Constant(literals.get(name))) for name in names}}
            )
        elif (truth := _compared_with_none(test, given)) is None:
            choices = [[literals[name]] if name in literals else _proven(code, given.get(name)) for name in names]
            if (truth := _ever(test, names, choices)) is None:
                left += [test] * joins_guard
                choices = [[literals[name]] if name in literals else _seen(code, given.get(name)) for name in names]
                truth = _ever(test, names, choices)
        if truth is False or (truth is None and must_be_shown):
            return None
    return left


def _compared_with_none(test: ast.expr, given: Given) -> bool | None:
    """The truth of `name is None` or `name is not None`, where the argument's spelling shows that it is something."""
    if not (isinstance(test, ast.Compare) and isinstance(test.left, ast.Name) and ast.unparse(test).endswith(" None")):
        return None
    node = given.get(test.left.id)
    is_slice = isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Slice)
    known = is_slice or isinstance(node, (ast.Tuple, ast.List, ast.BinOp))
    return isinstance(test.ops[0], ast.IsNot) if known else None


def _proven(code: Code, node: Any) -> list[Any]:
    if not isinstance(node, ast.expr):
        return []
    value = code.value(node)
    if value.is_tensor and value.proven:
        return [_Tensor(value.rank, None, value.floating)]
    return [] if value.constant is None else [value.constant]


def _seen(code: Code, node: Any) -> list[Any]:
    """Each value that the argument took, or is likely to."""
    if isinstance(node, tuple):
        return list(product(*(_seen(code, item) for item in node)))
    if not isinstance(node, ast.expr):
        return []
    if (name := code.qualified(node) or "").startswith("torch."):
        return [name.removeprefix("torch.")]
    if name.startswith("torchvision.") and ".InterpolationMode." in name:
        return [name.rpartition(".")[2].lower()]
    if (seen := code.seen(node)) is None:
        return [_Tensor(None, "bool")] if not code.watched and is_mask(code, node) else _proven(code, node)
    tensors = [_Tensor(rank, dtype) for rank in seen.ranks for dtype in seen.dtypes] if "tensor" in seen.types else []
    return [*seen.values, *tensors, *([None] if "none" in seen.types else [])]


def _ever(test: ast.expr, names: list[str], choices: list[list[Any]]) -> bool | None:
    truths = {_truth(test, dict(zip(names, values, strict=True))) for values in product(*choices)}
    return True if True in truths else False if truths == {False} else None


@cache
def _compiled(test: ast.expr) -> CodeType:
    return compile(ast.Expression(test), "<swap>", "eval")


def _truth(test: ast.expr, values: dict[str, Any]) -> bool | None:
    try:
        return bool(eval(_compiled(test), {"torch": _Torch(), "math": math, **values}))
    except _NotKnown:
        return None
    except (
        TypeError,
        ValueError,
        AttributeError,
        IndexError,
    ):  # The argument is of another kind than this entry is for.
        return False
