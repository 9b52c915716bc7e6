"""`copy.deepcopy` of a tensor, which copies storage behind the exporter's back."""

import ast

from exportable.authoring import Code, Harm, Helper, Kind, Replace, Report, Reports, Rule, safe
from exportable.syntax.guard import mentions_guard

rule = Rule("deep-copy", Harm.WRONG)


@rule.on_call("deepcopy")
def deep_copy(call: ast.Call, code: Code) -> Reports:
    if code.qualified(call.func) != "copy.deepcopy" or len(call.args) != 1 or call.keywords:
        return
    if isinstance(choice := code.parent(call), ast.IfExp) and mentions_guard(choice.test):
        return
    value = code.value(call.args[0])
    holds_tensors = value.is_tensor or (value.kind is Kind.SEQUENCE and value.item().is_tensor)
    unknown = value.kind in (Kind.UNKNOWN, Kind.SEQUENCE, Kind.OTHER) and not value.sized and not value.item().is_number
    if holds_tensors or unknown:
        edit = Replace(call.func, "{deepcopy}", deepcopy=Helper("copies", "_deepcopy"))
        if value.is_tensor and code.is_pure(call.args[0]):
            is_tensor = "" if value.proven else " and {torch}.is_tensor({x})"
            edit = Replace(call, "{x}.clone() if {exporting}()" + is_tensor + " else {call}", x=call.args[0], call=call)
        message = "a deep copy of a tensor is cut off from the graph's inputs"
        yield Report(call, message, safe("Clone the tensors during export", edit), hint=not holds_tensors)
