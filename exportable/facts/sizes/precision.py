"""Exporters compute with floats made from sizes in float32, where Python uses float64.

That shows once the result is rounded: `int(90 * 0.7)` is 62 in Python and 63 in float32.
"""

import ast
from fractions import Fraction

from exportable.facts.code import Code
from exportable.facts.dependence import evidence
from exportable.facts.values import Kind
from exportable.syntax.nodes import last_name, walk

_ROUNDERS = {prefix + name for name in ("int", "ceil", "floor", "round", "trunc") for prefix in ("", "_sym_")}
KEEP_PRECISION = {"min", "max", "_sym_fmin", "_sym_fmax", "_exact_mul", "_exact_div", "_exact_floordiv"}


def is_inexact(code: Code, node: ast.expr) -> bool:
    """Whether a number may have more binary digits than a product in float32 keeps."""
    value = code.value(node)
    if value.kind in (Kind.INT, Kind.BOOL):
        return False
    if isinstance(node, ast.Call) and (name := last_name(node.func)) in (*_ROUNDERS, "float", "min", "max"):
        return name not in _ROUNDERS and any(is_inexact(code, each) for each in node.args)
    if isinstance(node, ast.BinOp) and evidence(code, node):
        if isinstance(node.op, ast.Div):
            return is_inexact(code, node.left) or code.value(node.right).constant not in (1, 2, 4, 8, 16, 32, 64)
        return is_inexact(code, node.left) or is_inexact(code, node.right)
    fixed = value.seen.values if value.seen and not value.seen.varies else ()
    known = fixed or (value.constant,)
    return not all(isinstance(number, (int, float)) and number * 64 % 1 == 0 for number in known)


def as_ratio(number: float, divides: bool, rounds_up: bool) -> Fraction | None:
    """The ratio of small ints by which a size can be multiplied in place of a literal, and round alike at any size.

    A product that should be whole stays so if the literal is off by under half a last digit, or in the harmless
    direction. 0.1 and 0.75 will do for `int`, and 0.7 will not.
    """
    if not 0 < number < 2**31:
        return None
    meant, held = (each ** (-1 if divides else 1) for each in (Fraction(str(number)), Fraction(number)))
    error = (held / meant - 1) * (1 if rounds_up else -1)
    is_small = meant.numerator <= 100 and (meant.denominator <= 100 or meant.numerator == 1)
    return meant if is_small and error < Fraction(1, 2**54) else None


def is_rounded(code: Code, use: ast.expr) -> bool:
    for user in code.ancestors(use):
        name = last_name(user.func) if isinstance(user, ast.Call) else None
        if not isinstance(user, ast.BinOp) and name not in KEEP_PRECISION:
            return name in _ROUNDERS
    return False


def is_large(node: ast.expr) -> bool:
    """Whether this counts a tensor's elements, which can pass 2 ** 24, the end of float32's whole numbers."""
    return any(last_name(part) in ("numel", "nelement", "prod") for part in walk(node))
