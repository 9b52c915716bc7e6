"""Which rule of the family a branch belongs to, so that each gets one finding."""

from __future__ import annotations

import ast
from enum import Enum, auto

from exportable.facts.code import Code

from ._caches import cache
from ._dependence import Dependence
from ._emptiness import emptiness
from ._fork import Fork
from ._identity import identity


class Branch(Enum):
    CACHE = auto()
    EMPTY = auto()
    SHAPE = auto()
    SIZE = auto()
    VALUE = auto()


def fork_of(kind: Branch, code: Code, node: ast.If | ast.IfExp) -> Fork | None:
    """The branch, if it is of this kind."""
    known: dict[ast.AST, tuple[Fork, Branch] | None] = vars(code).setdefault("_branches", {})
    if node not in known:
        fork = Fork.open(code, node)
        found = fork and _kind(fork)
        known[node] = (fork, found) if fork and found else None
    entry = known[node]
    return entry[0] if entry and entry[1] is kind else None


def _kind(fork: Fork) -> Branch | None:
    if cache(fork):
        return Branch.CACHE
    if not fork.dependence:
        return None
    if emptiness(fork):
        return Branch.EMPTY
    if fork.dependence is Dependence.VALUE:
        return Branch.VALUE
    return Branch.SHAPE if fork.is_editable and identity(fork) else Branch.SIZE
