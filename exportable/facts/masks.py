"""Which tensors hold truth values."""

import ast

from exportable.facts.code import Code
from exportable.facts.values import Kind

_GIVE_MASKS = ("isnan", "isinf", "isfinite", "bool", "eq", "ne", "lt", "le", "gt", "ge", "any", "all")
_KEEP_MASKS = ("view", "reshape", "flatten", "squeeze", "unsqueeze", "expand", "expand_as", "clone", "detach", "t")


def is_mask(code: Code, part: ast.expr, depth: int = 0) -> bool:
    if (seen := code.seen(part)) is not None:
        return seen.types == {"tensor"} and seen.dtypes == {"bool"}
    node = code.origin(part)
    if depth > 8:
        return False
    if isinstance(node, ast.Compare):
        return code.value(node).is_tensor
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Invert):
        return code.value(node.operand).kind in (Kind.TENSOR, Kind.UNKNOWN)
    if isinstance(node, ast.BinOp) and isinstance(node.op, (ast.BitAnd, ast.BitOr, ast.BitXor, ast.Mult)):
        return is_mask(code, node.left, depth + 1) and is_mask(code, node.right, depth + 1)
    if isinstance(node, ast.Subscript):
        return is_mask(code, node.value, depth + 1)
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr in _KEEP_MASKS:
        return is_mask(code, node.func.value, depth + 1)
    return code.is_torch_call(node, *_GIVE_MASKS, "logical_and", "logical_or", "logical_not")
