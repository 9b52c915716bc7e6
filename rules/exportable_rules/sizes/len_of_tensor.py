import ast

from exportable.authoring import TORCHSCRIPT, Code, Harm, Replace, Report, Reports, Rule, always
from exportable.facts.dependence import evidence
from exportable.facts.sizes.consumers import only_steers
from exportable.syntax.nodes import last_name
from exportable_rules.sizes.grading import keeping_dynamic

rule = Rule("len-of-tensor", Harm.WRONG)


@rule.on_call("len")
def length(call: ast.Call, code: Code) -> Reports:
    if code.qualified(call.func) != "builtins.len" or len(call.args) != 1:
        return
    x = call.args[0]
    value = code.value(x)
    if not (value.is_tensor or (value.seen and "tensor" in value.seen.types)) or not evidence(code, call):
        return
    if code.scripted(call) or only_steers(code, call) or _is_fallback(code, call):
        return
    assumes = None
    if value.proven or not code.is_pure(x):
        edit = always(Replace(call, "{x}.shape[0]", x=x), value.proven)
        assumes = None if value.proven else f"`{code.text(x)}` is always a tensor"
    else:
        edit = always(Replace(call, "{x}.shape[0] if isinstance({x}, {torch}.Tensor) else {call}", x=x, call=call))
    fix = keeping_dynamic(code, call, "Read the size from the shape", edit, assumes=assumes)
    message = "`len()` gives a plain number, so the export cannot keep this size dynamic"
    yield Report(call, message, fix, needs_run=not value.proven)


@rule.on_call("numel")
def number_of_elements(call: ast.Call, code: Code) -> Reports:
    # torch.numel(x)   ->   x.numel()
    if code.qualified(call.func) != "torch.numel" or len(call.args) != 1 or isinstance(call.args[0], ast.Starred):
        return
    if evidence(code, call) and not (code.scripted(call) or only_steers(code, call)):
        x = call.args[0]
        edit = always(Replace(call, "{x}.numel()", x=x), code.value(x).proven)
        fix = keeping_dynamic(code, call, "Ask the tensor itself", edit)
        message = "`torch.numel` gives a plain number, so the export cannot keep this size dynamic"
        yield Report(call, message, fix, exporters=TORCHSCRIPT)


def _is_fallback(code: Code, call: ast.Call) -> bool:
    """Whether this is already the arm for what is no tensor."""
    choice = code.parent(call)
    if not isinstance(choice, ast.IfExp) or choice.orelse is not call or not isinstance(choice.test, ast.Call):
        return False
    return last_name(choice.test.func) in ("isinstance", "is_tensor")
