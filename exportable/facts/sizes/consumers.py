"""Where a number goes. Once it stays dynamic, all that uses it receives a tensor or a SymInt."""

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from exportable.facts.code import Code, once_per_node
from exportable.syntax.nodes import called, last_name

_SHAPED = "view reshape expand repeat zeros ones empty new_zeros new_ones new_empty".split()
_ALONG_A_LENGTH = ("narrow", "pad", "arange", "topk", "interpolate", "slice")
_SIZE_KEYWORDS = ("size", "shape", "pad", "k", "start", "end", "length")
_STEERED = ("builtins.range", "builtins.print", "builtins.str")
_CHECK = re.compile(r"check|assert|validate", re.IGNORECASE)
_KEEP_TYPE = (ast.Add, ast.Sub, ast.Mult, ast.FloorDiv, ast.Mod)
_MAX_STEPS = 30


class _Use(NamedTuple):
    operator: str | None = None
    """None for one that may not export with a dynamic size."""
    whole: bool = True
    """It raises unless the number is an int."""
    negative: bool = False
    """The number may have gone below zero on the way."""


def takes_dynamic(code: Code, node: ast.AST) -> bool:
    """Whether a number only ends up, within its function, in operators that export right with any size."""
    return all(use.operator for use in _uses(code, node))


def only_meets_tensors(code: Code, node: ast.AST) -> bool:
    """Whether a number only ends up, within its function, as an operand of arithmetic on tensors."""
    uses = _uses(code, node)
    return bool(uses) and all(use.operator == "arithmetic" for use in uses)


def must_be_whole(code: Code, node: ast.AST) -> bool:
    """Whether a number goes on to where a float would raise, and would not compile."""
    return any(use.operator and use.whole for use in _uses(code, node))


def measures_a_length(code: Code, node: ast.AST) -> bool:
    """Whether a number cuts, pads or counts along an axis, as is seldom done with channels."""
    return any(use.operator in _ALONG_A_LENGTH for use in _uses(code, node))


@once_per_node
def _uses(code: Code, node: ast.AST) -> list[_Use]:
    return list(_follow(code, node, _Use(), set()))


def _follow(code: Code, node: ast.AST, way: _Use, visited: set[ast.AST]) -> Iterator[_Use]:
    user = code.parent(node)
    if node in visited or len(visited) > _MAX_STEPS:
        yield _Use()
        return
    visited = visited | {node}
    if isinstance(user, ast.BinOp):
        if code.value(user).is_tensor:
            yield _Use("arithmetic", whole=False)
            return
        if isinstance(user.op, ast.FloorDiv) and way.negative:
            yield _Use()
        whole, negative = way.whole and isinstance(user.op, _KEEP_TYPE), way.negative or isinstance(user.op, ast.Sub)
        yield from _follow(code, user, _Use(None, whole, negative), visited)
    elif isinstance(user, ast.UnaryOp) and not isinstance(user.op, ast.Not):
        yield from _follow(code, user, way._replace(negative=True), visited)
    elif isinstance(user, (ast.Tuple, ast.List)) and (target := _unpacked_into(code, node, user)):
        yield from _stored(code, [target], way, visited)
    elif isinstance(user, (ast.Tuple, ast.List, ast.keyword, ast.Starred)):
        yield from _follow(code, user, way, visited)
    elif isinstance(user, ast.Subscript) and user.value is node:
        yield from _follow(code, user, way._replace(whole=False), visited)
    elif isinstance(user, ast.Slice):
        subscript = next(holder for holder in code.ancestors(user) if isinstance(holder, ast.Subscript))
        is_bound = code.value(subscript.value).is_tensor and node is not user.step
        yield way._replace(operator="slice" if is_bound else None)
    elif isinstance(user, ast.Call):
        name = called(user) if _takes_size(code, user, node) else None
        yield _Use(name, way.whole and name != "arange")
    elif isinstance(user, ast.Assign):
        targets = [part for target in user.targets for part in getattr(target, "elts", [target])]
        yield from _stored(code, targets, way._replace(whole=way.whole and targets == user.targets), visited)
    else:
        yield _Use()


def _unpacked_into(code: Code, item: ast.AST, display: ast.Tuple | ast.List) -> ast.expr | None:
    statement = code.parent(display)
    if not isinstance(statement, ast.Assign) or len(statement.targets) > 1:
        return None
    targets: list[ast.expr] = getattr(statement.targets[0], "elts", [])
    if len(targets) != len(display.elts) or any(isinstance(each, ast.Starred) for each in (*targets, *display.elts)):
        return None
    return next(target for target, each in zip(targets, display.elts, strict=True) if each is item)


def _stored(code: Code, targets: list[ast.expr], way: _Use, visited: set[ast.AST]) -> Iterator[_Use]:
    for target in targets:
        if not isinstance(target, ast.Name):
            yield _Use()
            continue
        for use in code.uses(target):
            yield from _follow(code, use, way, visited)


def _takes_size(code: Code, call: ast.Call, argument: ast.AST) -> bool:
    if isinstance(argument, ast.keyword) and argument.arg not in _SIZE_KEYWORDS:
        return False
    if code.is_torch_call(call, "interpolate", "pad"):
        modes = {code.value(each).constant for each in (*call.args[2:], *(each.value for each in call.keywords))}
        is_size = isinstance(argument, ast.keyword) or call.args[1:2] == [argument]
        return is_size and not modes & {"area", "circular"}
    return code.is_torch_call(call, *_SHAPED, "narrow", "arange", "topk")


def only_steers(code: Code, node: ast.expr) -> bool:
    """Whether a number goes straight into a test, a check, a loop's count or a message, and so not into the graph."""
    child: ast.AST = node
    for user in code.ancestors(node):
        if getattr(user, "test", None) is child:
            return True
        if isinstance(user, ast.Call) and code.qualified(user.func) in _STEERED:
            return True
        if isinstance(user, ast.Expr) and isinstance(child, ast.Call) and _CHECK.search(last_name(child.func) or ""):
            return True
        if isinstance(user, ast.stmt):
            break
        child = user
    return False


def only_checked(code: Code, node: ast.expr) -> bool:
    """Whether a number is given a name that only checks which raise read."""
    statement = code.statement(node)
    target = statement.targets[0] if isinstance(statement, ast.Assign) and len(statement.targets) == 1 else None
    readers = [code.statement(use) for use in code.uses(target)] if isinstance(target, ast.Name) else []
    return bool(readers) and all(
        isinstance(reader.body[-1] if isinstance(reader, ast.If) else reader, (ast.Assert, ast.Raise))
        for reader in readers
    )
