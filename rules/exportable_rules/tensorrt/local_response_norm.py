"""Local response normalisation becomes one padded pooling during export."""

import ast

from exportable.authoring import TORCHSCRIPT, Code, Harm, Helper, Report, Reports, Rule, safe
from exportable.facts.references import LAYER_PLACES, layer_references
from exportable_rules.swaps import layer_report, swap

rule = Rule("local-response-norm", Harm.NOT_PORTABLE, exporters=TORCHSCRIPT, targets=("tensorrt-7",))

_MESSAGE = "local response normalisation exports with a 5-D Pad and an If, which TensorRT 7 refuses"
_TITLE = "Pool over the channels during export"


@rule.on_call("local_response_norm")
def check_function(call: ast.Call, code: Code) -> Reports:
    if code.qualified(call.func) == "torch.nn.functional.local_response_norm":
        yield Report(
            call, _MESSAGE, safe(_TITLE, swap(call.func, Helper("local_response_norm", "_local_response_norm")))
        )


@rule.on(*LAYER_PLACES, anywhere=("LocalResponseNorm",))
def check_layer(node: ast.AST, code: Code) -> Reports:
    for reference, name in layer_references(node, code):
        if name == "torch.nn.LocalResponseNorm":
            fix = safe(_TITLE, swap(reference, Helper("local_response_norm", "_LocalResponseNorm")))
            yield layer_report(Report(reference, _MESSAGE, fix), name, code)
