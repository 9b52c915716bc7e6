"""The TorchScript exporter fails to inline the `forward` of an autograd function."""

import ast

from exportable.authoring import TORCHSCRIPT, Code, Failure, Harm, Report, Reports, Rule, assumed
from exportable.facts.extensions.kernels import autograd_forwards
from exportable_rules.graph._direct_call import direct_call

rule = Rule("autograd-function", Harm.FAILS, exporters=TORCHSCRIPT)


@rule.on_call("apply")
def apply(call: ast.Call, code: Code) -> Reports:
    # Scale.apply(x)   ->   _apply(Scale, x)
    if not (code.failed(Failure.FUNCTION_NOT_INLINED) and code.ran(call) and isinstance(call.func, ast.Attribute)):
        return
    for forward, takes_context in autograd_forwards(code, call.func.value):
        edit = None if call.keywords else direct_call(call, forward, takes_context)
        assumes = "you need no node that the function's `symbolic` writes"
        fix = assumed("Call the function directly during export", assumes, edit) if edit else None
        advice = None if fix else "Move the body of `forward` to a plain function, and call that during export."
        yield Report(call, "the exporter failed to inline an autograd function, which may be this one", fix, advice)
