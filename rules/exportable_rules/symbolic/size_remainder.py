import ast

from exportable.authoring import DYNAMO, Code, Harm, Kind, Report, Reports, Rule
from exportable.facts.dependence import evidence
from exportable_rules.symbolic._operands import with_size_as_tensor

rule = Rule("size-remainder", Harm.FAILS, DYNAMO)

_ASSUMES = "this is always a tensor and a whole number"


@rule.on(ast.BinOp)
def operator(node: ast.BinOp, code: Code) -> Reports:
    if isinstance(node.op, ast.Mod):
        yield from _report(code, node, node.left, node.right)


@rule.on(ast.AugAssign)
def in_place(node: ast.AugAssign, code: Code) -> Reports:
    if isinstance(node.op, ast.Mod):
        yield from _report(code, node, node.target, node.value)


@rule.on_call("remainder", "remainder_")
def function(call: ast.Call, code: Code) -> Reports:
    given = code.arguments(call, "input", "other") or {}
    if code.is_torch_call(call, "remainder", "remainder_") and set(given) == {"input", "other"}:
        yield from _report(code, call, given["input"], given["other"])


def _report(code: Code, node: ast.expr | ast.stmt, x: ast.expr, size: ast.expr) -> Reports:
    if not (code.value(size).kind is Kind.INT and code.value(x).is_tensor and (strength := evidence(code, size))):
        return
    message = "the dynamo exporter cannot take a tensor's remainder by a dynamic size"
    fix = with_size_as_tensor(code, node, size, _ASSUMES)
    yield Report(node, message, fix, hint=strength.hint, needs_run=True)
