"""Turns the SymPy expressions in which torch.export holds sizes into terms."""

from __future__ import annotations

import functools
import importlib
import math
import operator
from typing import Any, Iterable, Mapping

from ..protocol.terms import Term, constant

_FOLDS = {"Mul": operator.mul, "And": operator.and_, "Or": operator.or_, "Max": max, "Min": min}
"""These take any number of operands in SymPy."""
_FUNCTIONS: dict[str, Any] = {
    "Equality": operator.eq,
    "Unequality": operator.ne,
    "StrictLessThan": operator.lt,
    "LessThan": operator.le,
    "StrictGreaterThan": operator.gt,
    "GreaterThan": operator.ge,
    "Not": operator.not_,
    "Abs": abs,
    "ToFloat": float,
    **dict.fromkeys(("Mod", "PythonMod"), operator.mod),
    **dict.fromkeys(("IntTrueDiv", "FloatTrueDiv"), operator.truediv),
    **dict.fromkeys(("FloorDiv", "CleanDiv"), operator.floordiv),
    **dict.fromkeys(("FloorToInt", "floor"), math.floor),
    **dict.fromkeys(("CeilToInt", "ceiling"), math.ceil),
    **dict.fromkeys(("TruncToInt", "TruncToFloat"), math.trunc),
    **dict.fromkeys(("RoundToInt", "RoundDecimal"), round),
    **dict.fromkeys(("Pow", "FloatPow", "PowByNatural"), pow),
    **{f"OpaqueUnaryFn_{name}": getattr(math, name) for name in dir(math)},
}
_NO_BOUND = constant(2**31)
"""No axis is taken to be longer. The fix of `unsolved-size` writes `min(n, 2**31)`."""


def as_term(expression: Any, known: Mapping[str, Term]) -> Term:
    """`known` has the term for each symbol, or for a larger part, by its text. Raises `LookupError` for any other."""
    name = type(expression).__name__
    if expression.is_Symbol or str(expression) in known:
        return known[str(expression)]
    if name in ("BooleanTrue", "BooleanFalse"):
        return constant(bool(expression))
    if not expression.args:
        return constant(int(expression) if expression.is_Integer else float(expression))
    if name == "Add":
        return _sum(expression, known)
    args = [as_term(arg, known) for arg in expression.args]
    if name == "Identity" or (name == "Min" and args[:-1] == [_NO_BOUND] and args[-1].axis is not None):
        return args[-1]
    if name in _FOLDS:
        return folded(_FOLDS[name], args)
    if name in _FUNCTIONS:
        return Term(_FUNCTIONS[name], args)
    return Term(_torch_function(name), args)


def folded(function: Any, terms: Iterable[Term]) -> Term:
    return functools.reduce(lambda first, second: Term(function, (first, second)), terms)


def _sum(expression: Any, known: Mapping[str, Term]) -> Term:
    """A sum as a person would write it: `n - 2`, where SymPy has `-2 + n`."""
    first, *others = sorted(expression.as_ordered_terms(), key=lambda part: part.could_extract_minus_sign())
    result = as_term(first, known)
    for part in others:
        if part.could_extract_minus_sign():
            result = Term(operator.sub, (result, as_term(-part, known)))
        else:
            result = Term(operator.add, (result, as_term(part, known)))
    return result


@functools.lru_cache(maxsize=None)
def _torch_function(name: str) -> Any:
    if not hasattr(importlib.import_module("torch.utils._sympy.functions"), name):
        raise LookupError(name)
    return _TorchFunction(name)


class _TorchFunction:
    """One of torch's rarer functions of sizes, worked out by torch."""

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __call__(self, *numbers: Any) -> Any:
        result = getattr(importlib.import_module("torch.utils._sympy.functions"), self.__name__)(*numbers)
        return int(result) if result == int(result) else float(result)
