import ast

from exportable.authoring import (
    TORCHSCRIPT,
    Code,
    Failure,
    Harm,
    Helper,
    Replace,
    Report,
    Reports,
    Rule,
    always,
    assumed,
)
from exportable.facts.dependence import Evidence, evidence
from exportable.syntax.nodes import bind, called
from exportable_rules.operands.export_path import by_helper, in_order

rule = Rule("dynamic-kernel", Harm.FAILS)

_CONVOLUTIONS = [f"conv{kind}{axes}d" for kind in ("", "_transpose") for axes in (1, 2, 3)]


@rule.on_call(*_CONVOLUTIONS)
def convolution(call: ast.Call, code: Code) -> Reports:
    given = bind(call, list(_parameters(call, code)))
    if not (given and "weight" in given and code.qualified(call.func) and code.is_torch_call(call, *_CONVOLUTIONS)):
        return
    weight = given["weight"]
    if code.value(weight).dynamic or evidence(code, given.get("groups")) is Evidence.SEEN:
        yield _changing_kernel(code, call, given)
    elif _is_computed(code, weight) and (
        code.failed(Failure.UNKNOWN_KERNEL_SHAPE) if code.watched else _has_size(code, weight)
    ):
        edit = always(Replace(weight, "{f}({weight})", f=Helper("size_constants", "_constant_shape"), weight=weight))
        fix = assumed("Make the kernel's shape a constant", "the kernel has the same shape for every input", edit)
        message = "the exporter needs this kernel's shape, and loses it where the kernel is built from a size"
        yield Report(weight, message, fix, needs_run=True, exporters=TORCHSCRIPT)


def _changing_kernel(code: Code, call: ast.Call, given: dict[str, ast.expr]) -> Report:
    message = "an ONNX convolution has a fixed kernel shape and number of groups, and here they follow the input"
    if "padding" in given and isinstance(code.value(given["padding"]).constant, str):
        return Report(call, message, advice="export with the axes that decide the kernel fixed")
    helper = Helper("dynamic_layers", "_grouped_conv_transpose" if _is_transposed(call, code) else "_grouped_conv")
    arguments = in_order(given, **_parameters(call, code))
    assumes = "the input has a batch axis, and the padding is given in numbers"
    return Report(call, message, by_helper(call, helper, *arguments, title="Gather and multiply", assumes=assumes))


def _is_transposed(call: ast.Call, code: Code) -> bool:
    return "transpose" in (code.qualified(call.func) or "")


def _parameters(call: ast.Call, code: Code) -> dict[str, str]:
    """In order, with their defaults."""
    shared = {"input": "", "weight": "", "bias": "None", "stride": "1", "padding": "0"}
    if _is_transposed(call, code):
        return {**shared, "output_padding": "0", "groups": "1", "dilation": "1"}
    return {**shared, "dilation": "1", "groups": "1"}


def _is_computed(code: Code, weight: ast.expr) -> bool:
    origin = code.origin(weight)
    is_pinned = called(origin).startswith("_constant_shape")
    return not is_pinned and not isinstance(origin, ast.Attribute)


def _has_size(code: Code, weight: ast.expr) -> bool:
    origin = code.origin(weight)
    return (
        isinstance(origin, ast.Call)
        and code.is_torch_call(origin, "repeat", "expand")
        and bool(evidence(code, *origin.args))
    )
