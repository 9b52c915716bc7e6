"""Sizes as a graph works them out: in float32, where Python uses float64. `int(90 * 0.7)` is 63 there, not 62."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import numpy as np

from ..protocol.terms import Term
from ..watch.tape import Node

_ROUNDINGS = (int, round, math.floor, math.ceil, math.trunc, np.floor, np.ceil, np.round, np.rint, operator.floordiv)
_STEPS = (operator.add, operator.sub, operator.mul, operator.truediv, operator.floordiv, operator.pow, math.sqrt)


def rounds_a_float(node: Node) -> bool:
    operands = [arg.value if type(arg) is Node else arg for arg in node.args]
    return node.function in _ROUNDINGS and any(isinstance(operand, float) for operand in operands)


def in_float32(term: Term) -> Term:
    @functools.lru_cache(maxsize=None)
    def narrowed(part: Term) -> Term:
        if not part.args:
            return part
        function = _step(part.function) if part.function in _STEPS else part.function
        return Term(function, map(narrowed, part.args), part.value)

    return narrowed(term)


@functools.lru_cache(maxsize=None)
def _step(function: Any) -> Any:
    def step(*operands: Any) -> Any:
        result = function(*operands)
        if not isinstance(result, float):
            return result
        narrow = [np.float32(operand) for operand in operands]
        return float(
            np.floor(narrow[0] / narrow[1]) if function is operator.floordiv else np.float32(function(*narrow))
        )

    return step
