"""Exporters compute with floats made from sizes in float32, where Python uses float64.

That shows once the result is rounded: `int(90 * 0.7)` is 62 in Python and 63 in float32.
"""

import ast

from exportable.facts.code import Code
from exportable.facts.dependence import evidence
from exportable.facts.values import Kind
from exportable.syntax.nodes import last_name, walk

_ROUNDERS = {"int", "ceil", "floor", "round", "trunc", "_sym_int", "_sym_ceil", "_sym_floor", "_sym_round"}
KEEP_PRECISION = {"min", "max", "_sym_fmin", "_sym_fmax", "_exact_mul", "_exact_div"}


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


def is_rounded(code: Code, use: ast.expr) -> bool:
    for user in code.ancestors(use):
        name = last_name(user.func) if isinstance(user, ast.Call) else None
        if not isinstance(user, ast.BinOp) and name not in KEEP_PRECISION:
            return name in _ROUNDERS
    return False


def is_large(node: ast.expr) -> bool:
    """Whether this counts a tensor's elements, which can pass 2 ** 24, the end of float32's whole numbers."""
    return any(last_name(part) in ("numel", "nelement", "prod") for part in walk(node))
