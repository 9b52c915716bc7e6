import ast

from exportable.authoring import DYNAMO, Code, Harm, Kind, Report, Reports, Rule
from exportable.facts.dependence import evidence
from exportable.syntax.nodes import called
from exportable_rules.symbolic._operands import with_size_as_tensor

rule = Rule("size-operand", Harm.FAILS, DYNAMO)

_NAMES: dict[type, str] = {ast.Mult: "mul", ast.Sub: "sub", ast.Pow: "pow"}


@rule.on(ast.BinOp, watched=True)
def operator(node: ast.BinOp, code: Code) -> Reports:
    if name := _NAMES.get(type(node.op)):
        yield from _report(code, node, name, node.left, node.right)
        if name != "pow":
            yield from _report(code, node, name, node.right, node.left)


@rule.on_call(*_NAMES.values())
def function(call: ast.Call, code: Code) -> Reports:
    operands = list((code.arguments(call, "input", "other") or {}).values()) if code.watched else []
    if len(operands) == 2 and code.is_torch_call(call, *_NAMES.values()):
        yield from _report(code, call, called(call), *operands)


def _report(code: Code, node: ast.expr, name: str, x: ast.expr, size: ast.expr) -> Reports:
    tensor, kind = code.seen(x), code.value(size).kind
    if not (code.failed() and tensor and tensor.types == {"tensor"} and kind in (Kind.INT, Kind.FLOAT)):
        return
    narrower = ("bool", "int", "uint") if kind is Kind.FLOAT else ("bool",)
    is_promoted = any(dtype.startswith(narrower) for dtype in tensor.dtypes)
    if (is_promoted or name == "pow") and evidence(code, size):
        assumes = f"`{code.text(size)}` is always {'a whole number' if kind is Kind.INT else 'a float'}"
        message = "the dynamo exporter needs a constant for this operand, which comes from a dynamic size"
        yield Report(node, message, with_size_as_tensor(code, node, size, assumes))
