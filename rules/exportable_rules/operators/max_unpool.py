"""Max unpooling becomes a scatter during export."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from exportable.authoring import Harm, Helper, Report, Rule
from exportable.facts.code import Code
from exportable_rules.swaps import LAYER_PLACES, fix_if_needed, layer_references, layer_report, runs, swap

rule = Rule("max-unpool", Harm.FAILS, exporters=("torchscript",))

_FUNCTIONS = ("max_unpool1d", "max_unpool2d", "max_unpool3d")
_LAYERS = ("torch.nn.MaxUnpool1d", "torch.nn.MaxUnpool2d", "torch.nn.MaxUnpool3d")


@rule.on_call(*_FUNCTIONS)
def check_function(call: ast.Call, code: Code) -> Iterator[Report]:
    name = code.qualified(call.func) or ""
    if name.startswith("torch.nn.functional.") and runs(call, code):
        yield _report(call, call.func, name, code)


@rule.on(*LAYER_PLACES, anywhere=("MaxUnpool",))
def check_layer(node: ast.AST, code: Code) -> Iterator[Report]:
    for reference, name in layer_references(node, code):
        if name in _LAYERS:
            yield layer_report(_report(reference, reference, name, code), name, code)


def _report(node: ast.expr, reference: ast.expr, name: str, code: Code) -> Report:
    edit = swap(reference, Helper("max_unpool", f"_{name.rpartition('.')[2]}"))
    fix = fix_if_needed(code, "Scatter during export", "you export with `dynamo=False`", edit)
    return Report(node, "max unpooling exports only with `dynamo=True`", fix, hint=not code.watched)
