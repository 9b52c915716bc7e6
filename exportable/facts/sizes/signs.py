"""Which sizes and terms cannot be negative."""

import ast

from exportable.facts.code import Code
from exportable.facts.sizes.terms import Atom, Term
from exportable.facts.values import Kind
from exportable.syntax.nodes import last_name


def is_natural(code: Code, node: ast.expr, depth: int = 0) -> bool:
    """Whether the source proves an int that is not negative."""
    node = code.origin(node)
    if isinstance(node, ast.BinOp):
        keeps_sign = depth < 20 and isinstance(node.op, (ast.Add, ast.Mult, ast.FloorDiv, ast.Mod))
        return keeps_sign and all(is_natural(code, side, depth + 1) for side in (node.left, node.right))
    value = code.value(node)
    is_size = value.size_of is not None or last_name(getattr(node, "func", node)) in ("size", "numel", "len")
    literal = type(value.constant) is int and value.constant >= 0
    return literal or (is_size and value.kind is Kind.INT and value.proven)


def plainly_not_negative(term: Term) -> bool:
    return all(factor > 0 and all(map(_never_negative, monomial)) for monomial, factor in term.summands)


def _never_negative(factor: Atom) -> bool:
    if factor.kind == "max":
        return any(map(plainly_not_negative, factor.parts))
    if factor.kind in ("floor", "min"):
        return all(map(plainly_not_negative, factor.parts[: 1 if factor.kind == "floor" else None]))
    return factor.kind in ("dimension", "remainder", "absolute")
