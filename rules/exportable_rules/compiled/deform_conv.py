"""Deformable convolution gets a stand-in made of GridSample and MatMul."""

import ast

from exportable.authoring import Code, Fix, Harm, Helper, Report, Reports, Rule, assumed, safe
from exportable.facts.extensions.kernels import DEFORM_CONV, Kernel, find_kernel
from exportable.facts.references import LAYER_PLACES, layer_references
from exportable.syntax.nodes import last_name, root
from exportable_rules.compiled.stand_ins import TITLE, function_fix, kernel_report, layer_fix
from exportable_rules.swaps import layer_report, swap

rule = Rule("deform-conv", Harm.FAILS)

_ROLES = {
    "offset_groups": r"(n_|num_)?(deform\w*|offset|d)_?(groups?|g)",
    "offset": r"offsets?(_map|_field)?|off|shifts?|deltas?",
    "mask": r"masks?|modulat\w+|gates?",
    "weight": r"weights?|kernel|filters?|w",
    "bias": r"bias|b",
    "stride": r"strides?",
    "padding": r"pad(ding)?s?",
    "dilation": r"dil(ation)?s?|rate",
    "input": r"inputs?|inp|x|data|im(age|g)?s?|feat\w*",
}
_IMPLIED_BY_SHAPES = r"(n_|num_|conv_)?groups?|kernel_size|with_bias|use_amp|im2col\w*|step"
_MMCV_FUNCTIONS = {"deform_conv2d": "_mmcv_deform_conv2d", "modulated_deform_conv2d": "_mmcv_modulated_deform_conv2d"}
_MMCV_LAYERS = {
    "DeformConv2d": "_mmcv_deform_layer",
    "DeformConv2dPack": "_mmcv_deform_layer",
    "ModulatedDeformConv2d": "_mmcv_modulated_deform_layer",
    "ModulatedDeformConv2dPack": "_mmcv_modulated_deform_layer",
}
_MMCV = "mmcv's deformable convolution exports as a custom node that needs a plugin"
_TORCHVISION = "torchvision's deformable convolution exports only with `dynamo=True` at opset 19 or later"


@rule.on(ast.ClassDef, anywhere=("autograd",))
def check_vendored(cls: ast.ClassDef, code: Code) -> Reports:
    if kernel := find_kernel(cls, code, DEFORM_CONV):
        helper = Helper("deform_conv", "_deform_conv")
        yield from kernel_report(kernel, "deformable convolution", helper, _arguments(kernel))


def _arguments(kernel: Kernel) -> list[str] | None:
    roles = kernel.roles(_ROLES, _IMPLIED_BY_SHAPES)
    if roles is None or not roles.keys() >= {"input", "offset", "weight", "stride", "padding", "dilation"}:
        return None
    name = (last_name(kernel.call.func) or "").lower()
    is_second_version = "modulated" in name or "v2" in name
    # A parameter that is changed on its way to the kernel has no role.
    if "mask" not in roles and (is_second_version or "mask" in kernel.parameters):
        return None
    if "bias" not in roles and "mask" in roles and "bias" in kernel.parameters:
        return None
    order = ("input", "offset", "weight", "bias", "stride", "padding", "dilation", "mask", "offset_groups")
    arguments = [roles.get(role, "None") for role in order]
    # The v1 kernel checks shapes, and dcn_v2_forward runs over the whole batch: for those a mismatch stays an error.
    return [*arguments, "flat=True"] if "mask" in roles and "v2" not in name else arguments


@rule.on_call(*_MMCV_FUNCTIONS)
def check_function(call: ast.Call, code: Code) -> Reports:
    name = code.qualified(call.func) or ""
    owner = code.owner(call)
    if owner and find_kernel(owner, code, DEFORM_CONV):
        return
    if name.startswith("mmcv.ops."):
        helper = Helper("mmcv_deform_conv", _MMCV_FUNCTIONS[name.rpartition(".")[2]])
        yield Report(call, _MMCV, function_fix(call, code, helper))
    elif name.startswith("torchvision.ops.") and not _has_native_operator(code):
        yield Report(call, _TORCHVISION, _torchvision_fix(call.func, "_deform_conv2d", code))


@rule.on(*LAYER_PLACES, anywhere=("DeformConv2d",))
def check_layer(node: ast.AST, code: Code) -> Reports:
    for reference, name in layer_references(node, code):
        layer = name.rpartition(".")[2]
        if name.startswith("mmcv.ops.") and layer in _MMCV_LAYERS:
            fix = layer_fix(reference, Helper("mmcv_deform_conv", _MMCV_LAYERS[layer]))
            yield layer_report(Report(reference, _MMCV, fix), name, code)
        elif name.startswith("torchvision.ops.") and layer == "DeformConv2d" and not _has_native_operator(code):
            fix = _torchvision_fix(reference, "_DeformConv2d", code)
            yield layer_report(Report(reference, _TORCHVISION, fix), name, code)


def _has_native_operator(code: Code) -> bool:
    return code.exporter == "dynamo" and (code.opset or 20) >= 19 and code.target == "onnxruntime"


def _torchvision_fix(reference: ast.expr, helper: str, code: Code) -> Fix:
    edit = swap(reference, Helper("torchvision_deform_conv", helper))
    head = root(reference)
    guarded = [statement for statement in code.module.body if isinstance(statement, (ast.Try, ast.If))]
    optional = any("torchvision" in code.text(statement) and "import" in code.text(statement) for statement in guarded)
    if optional or (head and code.definitions(head)):
        return assumed(TITLE, "torchvision is installed wherever this file is imported", edit)
    return safe(TITLE, edit)
