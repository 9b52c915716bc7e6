"""Multi-scale deformable attention gets a stand-in that gathers its samples by index."""

import ast

from exportable.authoring import Code, Harm, Helper, Report, Reports, Rule
from exportable.facts.extensions.kernels import DEFORM_ATTENTION, find_kernel, is_autograd_function, uncast
from exportable.syntax.nodes import dotted
from exportable_rules.compiled.stand_ins import function_fix, kernel_report

rule = Rule("deform-attention", Harm.FAILS)

_HELPER = Helper("deform_attention", "_deform_attention")
_OPERATOR = "multi-scale deformable attention"


@rule.on(ast.ClassDef, anywhere=("autograd",))
def check_vendored(cls: ast.ClassDef, code: Code) -> Reports:
    if kernel := find_kernel(cls, code, DEFORM_ATTENTION):
        # Every published copy takes value, shapes, starts, locations and weights in this order, then a step.
        tensors = [dotted(uncast(argument)) or "" for argument in kernel.call.args[:5]]
        count = len(kernel.call.args) + len(kernel.call.keywords)
        known = count in (5, 6) and len(set(tensors) & kernel.parameters.keys()) == 5
        yield from kernel_report(kernel, _OPERATOR, _HELPER, tensors if known else None)


@rule.on_call("apply", "ms_deform_attn_forward")
def check_function(call: ast.Call, code: Code) -> Reports:
    if is_library_function(call, code):
        message = f"{_OPERATOR} runs in a compiled extension, which no exporter can translate"
        yield Report(call, message, function_fix(call, code, _HELPER))


def is_library_function(call: ast.Call, code: Code) -> bool:
    name = code.qualified(call.func) or ""
    if name.endswith(("MultiScaleDeformableAttnFunction.apply", "MSDeformAttnFunction.apply")):
        return len(call.args) == 6
    if not name.endswith(".ms_deform_attn_forward") or len(call.args) < 5:
        return False
    owner = code.owner(call)
    return not (owner and is_autograd_function(owner, code))
