"""Works out a swap's conditions for one call, from what the source proves and what a run showed."""

from __future__ import annotations

import ast
import math
from collections.abc import Mapping
from functools import cache, partial
from itertools import product
from types import CodeType
from typing import Any

from exportable.authoring import Code
from exportable.facts.masks import is_mask
from exportable.syntax.nodes import names_in
from exportable_rules.operators.swapping.questions import QUESTIONS, NotKnown, known
from exportable_rules.operators.swapping.swap import Swap

Given = Mapping[str, Any]
"""By parameter: the argument's node, a tuple of nodes for `*name`, or a dict for `**name`."""


class _Tensor:
    """Stands for a tensor in a condition."""

    def __init__(self, rank: int | None, dtype: str | None, floating: bool | None = None) -> None:
        self._rank, self._dtype = rank, dtype
        self._floating = floating if dtype is None else "float" in dtype

    def dim(self) -> int:
        return int(known(self._rank))

    def is_floating_point(self) -> bool:
        return bool(known(self._floating))

    @property
    def shape(self) -> None:
        raise NotKnown

    @property
    def dtype(self) -> str:
        return str(known(self._dtype))


class _Torch:
    """`torch.bool` is "bool", as a run reports types."""

    Tensor = _Tensor

    def __getattr__(self, name: str) -> str:
        return name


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


def unproven(swap: Swap, given: Given, code: Code, call: ast.AST) -> list[ast.expr] | None:
    """The conditions that the guard has to test, or None where the swap is not for this call."""
    literals = literal_values(swap, given) if swap.conditions else {}
    for_the_guard = []
    for test, must_be_shown, joins_guard in swap.conditions:
        names = sorted(names_in(test) & swap.signature.parameters.keys())
        if names_in(test) & (QUESTIONS.keys() - swap.signature.parameters.keys()):
            arguments = {name: given.get(name, ast.Constant(literals.get(name))) for name in names}
            truth = _answer(test, {**arguments, "call": call}, code)
        elif (truth := _compared_with_none(test, given)) is None:
            proven = [[literals[name]] if name in literals else _proven(code, given.get(name)) for name in names]
            if (truth := _ever(test, names, proven)) is None:
                if joins_guard:
                    for_the_guard.append(test)
                seen = [[literals[name]] if name in literals else _seen(code, given.get(name)) for name in names]
                truth = _ever(test, names, seen)
        if truth is False or (truth is None and must_be_shown):
            return None
    return for_the_guard


def is_hint(swap: Swap, given: Given, code: Code) -> bool:
    """The truth of a row's own `hint` for one call."""
    return bool(_answer(_parsed(swap.hint), given, code))


def _answer(test: ast.expr, arguments: Mapping[str, Any], code: Code) -> bool | None:
    """The truth of a condition that asks questions about the nodes of the arguments."""
    questions = {name: partial(QUESTIONS[name], code) for name in names_in(test) & QUESTIONS.keys()}
    return _truth(test, {**questions, **arguments})


@cache
def _parsed(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def _compared_with_none(test: ast.expr, given: Given) -> bool | None:
    """The truth of `name is None` or `name is not None`, where the argument's spelling shows that it is something."""
    if not (isinstance(test, ast.Compare) and isinstance(test.left, ast.Name) and ast.unparse(test).endswith(" None")):
        return None
    node = given.get(test.left.id)
    is_slice = isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Slice)
    known = is_slice or isinstance(node, (ast.Tuple, ast.List, ast.BinOp))
    return isinstance(test.ops[0], ast.IsNot) if known else None


def _proven(code: Code, node: Any) -> list[Any]:
    """The value that the source proves of an argument, as a list of one. Empty where it proves none."""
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
    """True if a condition holds for some choice of values, False if it fails for all, and otherwise None."""
    truths = {_truth(test, dict(zip(names, values, strict=True))) for values in product(*choices)}
    return True if True in truths else False if truths == {False} else None


@cache
def _compiled(test: ast.expr) -> CodeType:
    return compile(ast.Expression(test), "<swap>", "eval")


def _truth(test: ast.expr, values: dict[str, Any]) -> bool | None:
    try:
        return bool(eval(_compiled(test), {"torch": _Torch(), "math": math, **values}))
    except NotKnown:
        return None
    except (TypeError, ValueError, AttributeError, IndexError):
        return False  # The argument is of another kind than this entry is for.
