"""Writes a term as Python, for messages and for patches."""

from __future__ import annotations

import math
import operator
from typing import Any, Mapping, Sequence

from .terms import Term, axis, product, total

_OR, _AND, _NOT, _COMPARISON, _SUM, _PRODUCT, _SIGN, _POWER, _ATOM = range(9)
_INFIX: dict[Any, tuple[str, int]] = {
    operator.or_: ("or", _OR),
    operator.and_: ("and", _AND),
    operator.eq: ("==", _COMPARISON),
    operator.ne: ("!=", _COMPARISON),
    operator.lt: ("<", _COMPARISON),
    operator.le: ("<=", _COMPARISON),
    operator.gt: (">", _COMPARISON),
    operator.ge: (">=", _COMPARISON),
    total: ("+", _SUM),
    operator.add: ("+", _SUM),
    operator.sub: ("-", _SUM),
    product: ("*", _PRODUCT),
    operator.mul: ("*", _PRODUCT),
    operator.truediv: ("/", _PRODUCT),
    operator.floordiv: ("//", _PRODUCT),
    operator.mod: ("%", _PRODUCT),
    pow: ("**", _POWER),
}
_PREFIX: dict[Any, tuple[str, int]] = {operator.not_: ("not ", _NOT), operator.neg: ("-", _SIGN)}
_CALLED = (abs, min, max, int, float, round, math.floor, math.ceil, math.trunc)
FUNCTIONS: dict[str, Any] = {function.__name__: function for function in (*_INFIX, *_PREFIX, *_CALLED)}
"""The functions that a term may hold on its way from the worker to the tool."""


def is_portable(term: Term) -> bool:
    """Whether the protocol can carry a term."""
    return all(not callable(part.function) or part.function in FUNCTIONS.values() for part in term.subterms())


def with_axis_names(term: Term, names: Sequence[str]) -> str:
    return as_python(term, {axis(number): name for number, name in enumerate(names)})


def as_python(term: Term, names: Mapping[Term, str] | None = None) -> str:
    """`names` says how to write some of its subterms. Any other symbol is written as its label."""
    return _written(term, names or {})[0]


def _written(term: Term, names: Mapping[Term, str]) -> tuple[str, int]:
    """The text, and how tightly it binds."""

    def operand(arg: Term, least: int) -> str:
        text, binding = _written(arg, names)
        return text if binding >= least else f"({text})"

    if term in names:
        return names[term], _ATOM
    if term.function is None:
        return repr(term.value), _SIGN if repr(term.value).startswith("-") else _ATOM
    if not term.args:
        return str(term.value), _ATOM
    if term.function in _PREFIX:
        sign, binding = _PREFIX[term.function]
        return sign + operand(term.args[0], binding), binding
    if term.function in _INFIX:
        sign, binding = _INFIX[term.function]
        is_rounded_factor = sign == "*" and term.args[0].function in (operator.floordiv, operator.mod)
        groups_leftwards = binding not in (_COMPARISON, _POWER) and not is_rounded_factor  # `(h // 2) * w` reads better
        first = operand(term.args[0], binding if groups_leftwards else binding + 1)
        return f" {sign} ".join([first, *(operand(arg, binding + 1) for arg in term.args[1:])]), binding
    name = getattr(term.function, "__name__", term.function)
    return f"{name}({', '.join(operand(arg, _OR) for arg in term.args)})", _ATOM
