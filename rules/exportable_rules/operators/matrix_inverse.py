"""The inverse of a small matrix becomes an unrolled elimination during export."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from exportable.edits import Helper, Replace
from exportable.facts.code import Code
from exportable.rule import Harm, Report, Rule, assumed
from exportable_rules.swaps import runs, swap

rule = Rule("matrix-inverse", Harm.FAILS)

_MESSAGE = "ONNX has no matrix inverse"
_LARGEST_ORDER = 32


@rule.on_call("inverse", "inv")
def check(call: ast.Call, code: Code) -> Iterator[Report]:
    is_function = code.qualified(call.func) in ("torch.linalg.inv", "torch.inverse")
    if not (is_function or code.is_torch_call(call, "inverse")) or not runs(call, code):
        return
    arguments = code.arguments(call, "input") or {}
    if len(arguments) != 1:
        return
    [matrix] = arguments.values()
    value = code.value(matrix)
    if value.seen and not value.is_tensor:
        return
    sizes = value.seen and value.seen.sizes
    if sizes and (sizes[-1] or _LARGEST_ORDER + 1) > _LARGEST_ORDER:
        advice = "The matrix is too large, or varies in order. Invert it outside the graph and pass the result in."
        yield Report(call, _MESSAGE, advice=advice)
        return
    helper = Helper("inverse", "_inverse")
    by_position = is_function and call.args
    edit = swap(call.func, helper) if by_position else Replace(call, "{f}({matrix})", f=helper, matrix=matrix)
    if not is_function and not value.is_tensor:
        assumes = f"`{code.text(matrix)}` is a tensor of small invertible matrices"
    else:
        assumes = "the matrices are small and invertible"
    # Normalising flows and transforms have an `inverse()` too.
    yield Report(
        call, _MESSAGE, assumed("Eliminate during export", assumes, edit), hint=not (is_function or value.is_tensor)
    )
