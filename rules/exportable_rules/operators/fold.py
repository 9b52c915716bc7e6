"""Fold becomes a transposed convolution during export."""

import ast

from exportable.authoring import TORCHSCRIPT, Code, Failure, Harm, Helper, Report, Reports, Rule
from exportable.facts.references import LAYER_PLACES, layer_references
from exportable_rules.swaps import fix_if_needed, layer_report, swap

rule = Rule("fold", Harm.FAILS, exporters=TORCHSCRIPT)

_MESSAGE = "fold exports with `dynamo=True`; with `dynamo=False` it needs opset 18 and a constant output size"


@rule.on_call("fold")
def check_function(call: ast.Call, code: Code) -> Reports:
    if code.qualified(call.func) == "torch.nn.functional.fold":
        arguments = code.arguments(call, "input", "output_size", "kernel_size", "dilation", "padding", "stride") or {}
        if _lacks_operator(code) or code.blamed(call) or _is_traced(arguments.get("output_size"), code):
            yield _report(call, call.func, "_fold", code)


@rule.on(*LAYER_PLACES, anywhere=("Fold",))
def check_layer(node: ast.AST, code: Code) -> Reports:
    for reference, name in layer_references(node, code):
        if name != "torch.nn.Fold":
            continue
        # A layer that `forward` builds can have a size from the input.
        if (
            _lacks_operator(code)
            or code.failed(Failure.UNSUPPORTED_FOLD)
            or (isinstance(node, ast.Call) and code.reached(node))
        ):
            yield layer_report(_report(reference, reference, "_Fold", code), name, code)


def _lacks_operator(code: Code) -> bool:
    return not code.exporter or (code.opset or 20) < 18 or code.target != "onnxruntime"


def _is_traced(size: ast.expr | None, code: Code) -> bool:
    return size is None or code.value(size).sized


def _report(node: ast.expr, reference: ast.expr, helper: str, code: Code) -> Report:
    edit = swap(reference, Helper("fold", helper))
    fix = fix_if_needed(code, "Convolve during export", "you export with `dynamo=False`", edit)
    return Report(node, _MESSAGE, fix, needs_run=True)
