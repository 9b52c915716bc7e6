"""Fold becomes a transposed convolution during export."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from exportable.authoring import Harm, Helper, Report, Rule
from exportable.facts.code import Code
from exportable_rules.swaps import LAYER_PLACES, fix_if_needed, layer_references, layer_report, runs, swap

rule = Rule("fold", Harm.FAILS, exporters=("torchscript",))

_MESSAGE = "fold exports with `dynamo=True`; with `dynamo=False` it needs opset 18 and a constant output size"


@rule.on_call("fold")
def check_function(call: ast.Call, code: Code) -> Iterator[Report]:
    if code.qualified(call.func) == "torch.nn.functional.fold" and runs(call, code):
        arguments = code.arguments(call, "input", "output_size", "kernel_size", "dilation", "padding", "stride") or {}
        if _lacks_operator(code) or code.blamed(call) or _is_traced(arguments.get("output_size"), code):
            yield _report(call, call.func, "_fold", code)


@rule.on(*LAYER_PLACES, anywhere=("Fold",))
def check_layer(node: ast.AST, code: Code) -> Iterator[Report]:
    for reference, name in layer_references(node, code):
        if name != "torch.nn.Fold":
            continue
        # A layer that `forward` builds can have a size from the input.
        if _lacks_operator(code) or "col2im" in code.error or (isinstance(node, ast.Call) and code.reached(node)):
            yield layer_report(_report(reference, reference, "_Fold", code), name, code)


def _lacks_operator(code: Code) -> bool:
    return not code.watched or (code.opset or 20) < 18 or code.target != "onnxruntime"


def _is_traced(size: ast.expr | None, code: Code) -> bool:
    return size is None or code.value(size).sized


def _report(node: ast.expr, reference: ast.expr, helper: str, code: Code) -> Report:
    edit = swap(reference, Helper("fold", helper))
    fix = fix_if_needed(code, "Convolve during export", "you export with `dynamo=False`", edit)
    return Report(node, _MESSAGE, fix, hint=not code.watched)
