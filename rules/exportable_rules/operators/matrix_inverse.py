"""The inverse of a small matrix becomes an unrolled elimination during export."""

import ast

from exportable.authoring import Code, Edit, Harm, Helper, Replace, Report, Reports, Rule, assumed
from exportable_rules.swaps import swap

rule = Rule("matrix-inverse", Harm.FAILS)

_MESSAGE = "ONNX has no matrix inverse"
_TITLE = "Eliminate during export"
_LARGEST_ORDER = 32


@rule.on_call("inverse", "inv")
def check_inverse(call: ast.Call, code: Code) -> Reports:
    is_function = code.qualified(call.func) in ("torch.linalg.inv", "torch.inverse")
    arguments = code.arguments(call, "input") if is_function or code.is_torch_call(call, "inverse") else None
    if not arguments or len(arguments) != 1:
        return
    [matrix] = arguments.values()
    value = code.value(matrix)
    helper = Helper("inverse", "_inverse")
    by_position = is_function and call.args
    edit = swap(call.func, helper) if by_position else Replace(call, "{f}({matrix})", f=helper, matrix=matrix)
    # Normalising flows and transforms have an `inverse()` too.
    if is_function or value.is_tensor:
        yield _report(call, matrix, edit, code)
    elif value.seen is None:
        assumes = f"`{code.text(matrix)}` is a tensor of small invertible matrices"
        yield Report(call, _MESSAGE, assumed(_TITLE, assumes, edit), hint=True)


@rule.on_call("solve")
def check_solve(call: ast.Call, code: Code) -> Reports:
    if code.qualified(call.func) == "torch.linalg.solve":
        arguments = code.arguments(call, "A", "B") or {}
        if arguments.keys() == {"A", "B"}:
            yield _report(call, arguments["A"], swap(call.func, Helper("inverse", "_solve")), code)
        else:
            yield Report(call, _MESSAGE, advice="Write it with `torch.linalg.inv`, which has a fix.")


def _report(call: ast.Call, matrix: ast.expr, edit: Edit, code: Code) -> Report:
    seen = code.seen(matrix)
    if seen and seen.sizes and (seen.sizes[-1] or _LARGEST_ORDER + 1) > _LARGEST_ORDER:
        advice = "The matrix is too large, or varies in order. Invert it outside the graph and pass the result in."
        return Report(call, _MESSAGE, advice=advice)
    return Report(call, _MESSAGE, assumed(_TITLE, "the matrices are small and invertible", edit))
