"""A slice of length 1 becomes an index and a new axis during export, which need no computed axes."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from exportable.authoring import Harm, Hole, Replace, Report, Rule, safe
from exportable.facts.code import Code
from exportable.facts.values import Kind
from exportable.syntax.nodes import integer, last_name, same

rule = Rule(
    "unit-slice", Harm.NOT_PORTABLE, exporters=("torchscript",), targets=("tensorrt-7", "tensorrt-8", "tensorrt-10")
)

_MESSAGE = "with `do_constant_folding=False` this slice gets computed axes, which TensorRT refuses"
_FOLDING_OFF = re.compile(rb"do_constant_folding\W+False")


@rule.on(ast.Subscript)
def check(subscript: ast.Subscript, code: Code) -> Iterator[Report]:
    if not isinstance(subscript.ctx, ast.Load) or not _slices_tensor(subscript, code) or code.scripted(subscript):
        return
    indices = _as_indices(subscript, code)
    if indices is None or (code.watched and not code.blamed(subscript)):
        return
    edit = Replace(
        subscript, "{x}[{indices}] if {exporting}() else {old}", x=subscript.value, indices=indices, old=subscript
    )
    yield Report(subscript, _MESSAGE, safe("Index during export", edit), hint=not _worth_fixing(subscript, code))


def _parts(subscript: ast.Subscript) -> list[ast.expr]:
    return subscript.slice.elts if isinstance(subscript.slice, ast.Tuple) else [subscript.slice]


def _is_partial(part: ast.expr) -> bool:
    return isinstance(part, ast.Slice) and bool(part.lower or part.upper or part.step)


def _slices_tensor(subscript: ast.Subscript, code: Code) -> bool:
    if not any(map(_is_partial, _parts(subscript))):
        return False
    value = code.value(subscript.value)
    if isinstance(subscript.slice, ast.Tuple):
        return value.kind in (Kind.TENSOR, Kind.UNKNOWN)
    return value.is_tensor and (value.proven or value.seen is not None)


def _as_indices(subscript: ast.Subscript, code: Code) -> list[Hole] | None:
    """None unless every slice is whole or of length 1. Beside a tensor or list, an integer would move its axis."""
    indices: list[Hole] = []
    for part in _parts(subscript):
        if not isinstance(part, ast.Slice):
            if not isinstance(part, ast.Constant) and integer(part) is None and not _counts_up(part, code):
                return None
            indices.append(part)
        elif not _is_partial(part):
            indices.append(":")
        elif part.step is None and (position := _only_position(part, code)) is not None:
            indices += [position, "None"]
        else:
            return None
    return indices


def _only_position(part: ast.Slice, code: Code) -> Hole | None:
    first, stop = integer(part.lower) if part.lower else 0, integer(part.upper)
    if first is not None:
        return first if (part.upper is None if first == -1 else stop == first + 1) else None
    upper = part.upper
    if part.lower and isinstance(upper, ast.BinOp) and isinstance(upper.op, ast.Add) and integer(upper.right) == 1:
        return part.lower if same(upper.left, part.lower) and _counts_up(part.lower, code) else None
    return None


def _counts_up(node: ast.expr, code: Code) -> bool:
    """Whether a name is the variable of a `range(n)` loop, and so never -1."""
    found = code.definition(node)
    loop = found.value if found and found.kind == "loop" else None
    return isinstance(loop, ast.Call) and last_name(loop.func) == "range" and len(loop.args) == 1


def _worth_fixing(subscript: ast.Subscript, code: Code) -> bool:
    """Constant folding is on by default, and cures every slice."""
    scripts = [
        text for text in code.session.project.contents.values() if b"onnx.export(" in text or b"_folding" in text
    ]
    if scripts:
        return any(_FOLDING_OFF.search(text) for text in scripts)
    # With no script to go by: only where the fix leaves the function with no such Slice at all.
    function = code.function(subscript)
    others = [node for node in code.members(function or subscript) if isinstance(node, ast.Subscript)]
    return all(_as_indices(node, code) for node in others if _slices_tensor(node, code))
