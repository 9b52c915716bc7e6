"""What a branch and a loop share: moving statements into a function, and taking its results back."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Sequence

from exportable.syntax.nodes import last_name, walk
from exportable_rules.graph.lowering.draft import Draft, statements_of
from exportable_rules.graph.lowering.variables import assigned, live_before, read, written

LowerBlock = Callable[[list[ast.stmt], set[str], set[str]], list[ast.stmt]]
"""Lowers the body of a subgraph, given the variables that are bound before it and those that are read after it."""


def inputs(draft: Draft, bodies: Iterable[list[ast.stmt]], bound: set[str]) -> list[str]:
    """The variables that these bodies take from the function around them, in the order of their first use."""
    names = []
    for body in bodies:
        needed = live_before(body, set()) & bound
        names += [name for statement in body for name in read(statement) if name in needed]
    return [name for name in dict.fromkeys(names) if name != "self" or not draft.is_method]


def require_movable(draft: Draft, block: Sequence[ast.stmt], bound: set[str]) -> None:
    """Raises `Obstacle` where statements change more than local variables, or mean something else in a new place."""
    local = bound | set(assigned(block))
    for target in written(block):
        if not isinstance(target, ast.Name) or target.id not in local:
            raise draft.obstacle(target)
    for node in walk(*block) if not draft.is_method else ():
        name = last_name(node) or ""
        is_private = name.startswith("__") and not name.endswith("__")
        if name == "super" or is_private:
            raise draft.obstacle(node)


def as_numbers(draft: Draft, names: Iterable[str]) -> list[ast.stmt]:
    """A subgraph hands on an integer as a tensor. On dynamo it must be a number again to serve as a size."""
    if draft.is_torchscript:
        return []
    integers = [name for name in names if draft.types_of_variable(name) == {"int"}]
    return [line for name in integers for line in statements_of("{n} = {n}.item()", n=name)]


def assignment(names: Sequence[str], call: ast.expr) -> list[ast.stmt]:
    return statements_of("{names} = {call}" if names[1:] else "[{names}] = {call}", names=names, call=call)
