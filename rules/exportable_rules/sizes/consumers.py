"""Where a number goes. Once it stays dynamic, all that uses it receives a tensor or a SymInt."""

from __future__ import annotations

import ast
import re

from exportable.authoring import Edit, Fix, assumed, safe
from exportable.facts.code import Code
from exportable.syntax.nodes import last_name
from exportable_rules.sizes.fixed_sizes import held_back

_TAKE_ANY_SIZE = tuple(
    """view reshape expand repeat narrow pad arange zeros ones empty new_zeros new_ones new_empty topk""".split()
)
_CHECK = re.compile(r"check|assert|validate", re.IGNORECASE)
_CARRIERS = (ast.Tuple, ast.List, ast.keyword, ast.Starred)


def keeping_dynamic(code: Code, node: ast.expr, title: str, *edits: Edit, assumes: str | None = None) -> Fix:
    """The fix that keeps a number dynamic: safe where the source shows that all its uses can take that."""
    if assumes is None and not takes_dynamic(code, node):
        assumes = "the code that uses the result can take a dynamic size"
    return held_back(code, node, safe(title, *edits)) if assumes is None else assumed(title, assumes, *edits)


def takes_dynamic(code: Code, node: ast.AST, negative: bool = False, depth: int = 0) -> bool:
    """Whether a number only ends up, within its function, in operators that export right with any size."""
    user = code.parent(node)
    if depth > 30 or user is None:
        return False
    if isinstance(user, ast.BinOp):
        if isinstance(user.op, ast.FloorDiv) and negative:
            return False
        if code.value(user).is_tensor:
            return True
        return takes_dynamic(code, user, negative or isinstance(user.op, ast.Sub), depth + 1)
    if isinstance(user, (*_CARRIERS, ast.UnaryOp)):
        return takes_dynamic(code, user, negative or isinstance(user, ast.UnaryOp), depth + 1)
    if isinstance(user, ast.Slice):
        subscript = next(holder for holder in code.ancestors(user) if isinstance(holder, ast.Subscript))
        return code.value(subscript.value).is_tensor
    if isinstance(user, ast.Call):
        is_size = getattr(node, "arg", None) == "size" or user.args[1:2] == [node]
        return code.is_torch_call(user, *_TAKE_ANY_SIZE) or (is_size and code.is_torch_call(user, "interpolate"))
    if isinstance(user, ast.Assign):
        targets = [part for target in user.targets for part in getattr(target, "elts", [target])]
        return all(
            isinstance(target, ast.Name)
            and all(takes_dynamic(code, use, negative, depth + 1) for use in code.uses(target))
            for target in targets
        )
    return False


def only_steers(code: Code, node: ast.expr) -> bool:
    """Whether a number goes straight into a test, a check, a loop's count or a message, and so not into the graph."""
    child: ast.AST = node
    for user in code.ancestors(node):
        if getattr(user, "test", None) is child:
            return True
        if isinstance(user, ast.Call) and code.qualified(user.func) in (
            "builtins.range",
            "builtins.print",
            "builtins.str",
        ):
            return True
        if isinstance(user, ast.Expr) and isinstance(child, ast.Call) and _CHECK.search(last_name(child.func) or ""):
            return True
        if isinstance(user, ast.stmt):
            break
        child = user
    return False
