"""Where a number goes. Once it stays dynamic, all that uses it receives a tensor or a SymInt."""

import ast
import re

from exportable.facts.code import Code
from exportable.facts.inference.layers import layer_name
from exportable.facts.values import Valued
from exportable.syntax.nodes import end, last_name, start

_TAKE_ANY_SIZE = tuple(
    """view reshape expand repeat narrow pad arange zeros ones empty new_zeros new_ones new_empty topk""".split()
)
_STEERED = ("builtins.range", "builtins.print", "builtins.str")
_CHECK = re.compile(r"check|assert|validate", re.IGNORECASE)
_NEEDS_SIZES = re.compile(r"unfold|instance_norm|InstanceNorm\dd|inverse|inv|solve|diag")
_ADAPTIVE = re.compile(r"adaptive_(avg|max)_pool\dd|Adaptive(Avg|Max)Pool\dd")
_CARRIERS = (ast.Tuple, ast.List, ast.keyword, ast.Starred)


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
        if isinstance(user, ast.Call) and code.qualified(user.func) in _STEERED:
            return True
        if isinstance(user, ast.Expr) and isinstance(child, ast.Call) and _CHECK.search(last_name(child.func) or ""):
            return True
        if isinstance(user, ast.stmt):
            break
        child = user
    return False


def later_need_for_sizes(code: Code, node: ast.AST) -> str | None:
    """A later operator in the function that exports only while its input's sizes are known. A run would try it."""
    function = None if code.watched else code.function(node)
    calls = [call for call in (code.members(function) if function else ()) if isinstance(call, ast.Call)]
    return next(filter(None, (_needs_sizes(code, call) for call in calls if end(call) > start(node))), None)


def _needs_sizes(code: Code, call: ast.Call) -> str | None:
    if isinstance(call.func, ast.Attribute) and code.is_self(call.func.value):
        built = list(code.value(call.func).built)
        for each in built:
            if layer_name(each) == "Sequential":
                built += [
                    inner for part in each.call.args for inner in each.code.value(part).built if inner not in built
                ]
            elif name := _named(each.code, layer_name(each) or "", each.call.args[:1]):
                return name
        return None
    is_image_unfold = code.qualified(call.func) == "torch.nn.functional.unfold"
    return None if is_image_unfold else _named(code, last_name(call.func) or "", call.args[1:2])


def _named(code: Valued, name: str, size: list[ast.expr]) -> str | None:
    is_global = bool(size and _ADAPTIVE.fullmatch(name)) and code.value(size[0]).constant in (1, (1, 1), (1, 1, 1))
    return name if _NEEDS_SIZES.fullmatch(name) or (_ADAPTIVE.fullmatch(name) and not is_global) else None
