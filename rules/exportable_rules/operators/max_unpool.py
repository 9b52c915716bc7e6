"""Max unpooling becomes a scatter during export."""

import ast

from exportable.authoring import TORCHSCRIPT, Code, Harm, Helper, Report, Reports, Rule
from exportable.facts.references import LAYER_PLACES, layer_references
from exportable_rules.swaps import fix_if_needed, layer_report, swap

rule = Rule("max-unpool", Harm.FAILS, exporters=TORCHSCRIPT)

_FUNCTIONS = ("max_unpool1d", "max_unpool2d", "max_unpool3d")
_LAYERS = ("torch.nn.MaxUnpool1d", "torch.nn.MaxUnpool2d", "torch.nn.MaxUnpool3d")


@rule.on_call(*_FUNCTIONS)
def check_function(call: ast.Call, code: Code) -> Reports:
    name = code.qualified(call.func) or ""
    if name.startswith("torch.nn.functional."):
        yield _report(call, call.func, name, code)


@rule.on(*LAYER_PLACES, anywhere=("MaxUnpool",))
def check_layer(node: ast.AST, code: Code) -> Reports:
    for reference, name in layer_references(node, code):
        if name in _LAYERS:
            yield layer_report(_report(reference, reference, name, code), name, code)


def _report(node: ast.expr, reference: ast.expr, name: str, code: Code) -> Report:
    edit = swap(reference, Helper("max_unpool", f"_{name.rpartition('.')[2]}"))
    fix = fix_if_needed(code, "Scatter during export", "you export with `dynamo=False`", edit)
    return Report(node, "max unpooling exports only with `dynamo=True`", fix, needs_run=True)
