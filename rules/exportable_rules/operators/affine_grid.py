"""`affine_grid` becomes plain arithmetic during export."""

import ast

from exportable.authoring import Code, Harm, Helper, Report, Reports, Rule
from exportable_rules.swaps import fix_if_needed, swap

rule = Rule("affine-grid", Harm.FAILS)


@rule.on_call("affine_grid")
def check(call: ast.Call, code: Code) -> Reports:
    if code.qualified(call.func) != "torch.nn.functional.affine_grid":
        return
    has_operator = code.exporter == "torchscript" and (code.opset or 20) >= 20 and code.target == "onnxruntime"
    if has_operator or (code.exporter == "dynamo" and not _has_dynamic_size(call, code) and not code.blamed(call)):
        return
    edit = swap(call.func, Helper("affine_grid", "_affine_grid"))
    yield Report(
        call,
        "`affine_grid` with a dynamic size exports only with `dynamo=False` at opset 20 or later",
        fix_if_needed(code, "Compute the grid during export", "you export with another exporter or opset", edit),
        needs_run=True,
    )


def _has_dynamic_size(call: ast.Call, code: Code) -> bool:
    arguments = code.arguments(call, "theta", "size", "align_corners") or {}
    return "size" not in arguments or code.value(arguments["size"]).dynamic is not False
