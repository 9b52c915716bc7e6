import ast

from exportable.authoring import DYNAMO, Code, Failure, Harm, Helper, Replace, Report, Reports, Rule, assumed
from exportable.syntax.nodes import called

rule = Rule("view-strides", Harm.FAILS, DYNAMO)

_VIEWS = ("view", "view_as", "reshape", "reshape_as", "flatten", "unflatten")
_HELPER = Helper("layout", "_laid_out")


@rule.on_call(*_VIEWS)
def view(call: ast.Call, code: Code) -> Reports:
    if not (code.failed(Failure.CHANGED_STRIDES) and code.blamed(call) and code.is_torch_call(call, *_VIEWS)):
        return
    x = code.operand(call)
    if x is not None and not called(x).startswith(_HELPER.name):
        edit = Replace(x, "{f}({x})", f=_HELPER, x=x)
        fix = assumed("Copy it during export", "no later write has to reach both the view and its tensor", edit)
        yield Report(call, "the exporter records this as a view, and then gives its tensor other strides", fix)
