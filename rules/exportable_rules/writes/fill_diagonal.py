"""`fill_diagonal_`, which one exporter lacks and the other pins to the example's size."""

import ast

from exportable.authoring import Code, Harm, Replace, Report, Reports, Rule, safe
from exportable_rules.writes._writes import WRITABLE, calls_helper

rule = Rule("fill-diagonal", Harm.FAILS)


@rule.on_call("fill_diagonal_")
def fill_diagonal(call: ast.Call, code: Code) -> Reports:
    if not isinstance(call.func, ast.Attribute) or not code.is_torch_call(call, "fill_diagonal_"):
        return
    tensor = call.func.value
    if calls_helper(tensor, "_writable") or (code.exporter == "dynamo" and code.value(tensor).dynamic is False):
        return
    message = "`fill_diagonal_` does not export"
    if code.arguments(call, "input", "fill_value", "wrap") is None or code.scripted(call):
        yield Report(call, message, advice="Use `masked_fill` with a mask that compares two `torch.arange`s.")
    else:
        edit = Replace(tensor, "{writable}({tensor})", writable=WRITABLE, tensor=tensor)
        yield Report(call, message, safe("Fill through a mask during export", edit))
