"""Python's lists of positions, and the `torch.arange` that holds the same numbers."""

from __future__ import annotations

import ast

from exportable.authoring import Edited, Hole, Replace, Template
from exportable.facts.code import Code
from exportable.syntax.nodes import integer, walk

_ARITHMETIC = (ast.BinOp, ast.UnaryOp, ast.Name, ast.Constant, ast.Attribute, ast.Subscript)


def counted(code: Code, node: ast.expr) -> ast.Call | None:
    """The `range(...)` that decides how long a sequence is."""
    node = _unwrapped(code, node)
    if isinstance(node, ast.ListComp) and len(node.generators) == 1:
        node = _unwrapped(code, node.generators[0].iter)
    return node if isinstance(node, ast.Call) and code.qualified(node.func) == "builtins.range" else None


def as_arange(code: Code, sequence: ast.expr) -> Hole | None:
    """For a range, a list of one, or a comprehension that only does arithmetic on its counter."""
    count, node = counted(code, sequence), _unwrapped(code, sequence)
    if count is None or not code.is_pure(node) or not code.unchanged(node, sequence):
        return None
    positions = Template("{torch}.arange({bounds})", bounds=count.args)
    if len(count.args) == 3 and (integer(count.args[2]) or 0) < 0:
        # ONNX Runtime turns a gather by a range into a slice, where a bound of -1 means the end.
        negated = [Template("-{n}", n=each) if (n := integer(each)) is None else -n for each in count.args]
        positions = Template("-{torch}.arange({bounds})", bounds=negated)
    if not isinstance(node, ast.ListComp):
        return positions
    [clause], parts = node.generators, walk(node.elt)
    counters = [part for part in parts if isinstance(part, ast.Name) and part.id == getattr(clause.target, "id", None)]
    if clause.ifs or not counters or not all(isinstance(part, _ARITHMETIC) for part in parts):
        return None
    if any(isinstance(part, ast.Subscript) and set(walk(part)) & set(counters) for part in parts):
        return None
    if node.elt in counters:
        return positions
    return Edited(node.elt, *(Replace(counter, "{positions}", positions=positions) for counter in counters))


def _unwrapped(code: Code, node: ast.expr) -> ast.expr:
    """Behind `list(...)`, and behind a name that nothing changes through a method or an index."""
    if isinstance(node, ast.Name) and (found := code.definition(node)) and isinstance(found.node, ast.Name):
        users = [(use, code.parent(use)) for use in code.uses(found.node)]
        is_plain = not any(
            getattr(user, "value", None) is use or isinstance(user, ast.AugAssign) for use, user in users
        )
        node = found.expression if is_plain and found.expression else node
    if isinstance(node, ast.Call) and len(node.args) == 1 and code.qualified(node.func) == "builtins.list":
        return _unwrapped(code, node.args[0])
    return node
