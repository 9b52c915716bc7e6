"""Operators that export only while the exporter knows their input's sizes.

A fix that keeps a size dynamic takes that knowledge away, even in an export whose axes are all fixed.
"""

from __future__ import annotations

import ast
import re
from dataclasses import replace

from exportable.authoring import Fix
from exportable.facts.code import Code
from exportable.facts.layers import layer_name
from exportable.syntax.nodes import end, last_name, start

_NEEDS_SIZES = re.compile(r"unfold|instance_norm|InstanceNorm\dd|inverse|inv|solve|diag")
_ADAPTIVE = re.compile(r"adaptive_(avg|max)_pool\dd|Adaptive(Avg|Max)Pool\dd")


def held_back(code: Code, node: ast.AST, fix: Fix) -> Fix:
    """The fix, as an assumed one if such an operator comes later in the function. A run would try it."""
    function = code.function(node)
    if not fix.safe or code.watched or function is None:
        return fix
    for call in code.members(function):
        if isinstance(call, ast.Call) and end(call) > start(node) and (name := _needs_sizes(code, call)):
            return replace(fix, assumes=f"the `{name}` after it exports without knowing the size")
    return fix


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


def _named(code: Code, name: str, size: list[ast.expr]) -> str | None:
    is_global = bool(size and _ADAPTIVE.fullmatch(name)) and code.value(size[0]).constant in (1, (1, 1), (1, 1, 1))
    return name if _NEEDS_SIZES.fullmatch(name) or (_ADAPTIVE.fullmatch(name) and not is_global) else None
