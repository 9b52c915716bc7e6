"""Overwriting a tensor that nothing has used yet, which the tracer turns into an operator that it cannot export."""

import ast

from exportable.authoring import TORCHSCRIPT, Code, Failure, Harm, Kind, Replace, Report, Reports, Rule, safe
from exportable.facts.aliases import is_fresh
from exportable.syntax.nodes import is_ellipsis
from exportable_rules.writes._writes import WRITABLE, calls_helper

rule = Rule("whole-copy", Harm.FAILS, exporters=TORCHSCRIPT)


@rule.on_call("copy_")
def by_method(call: ast.Call, code: Code) -> Reports:
    if isinstance(call.func, ast.Attribute) and len(call.args) == 1 and code.is_torch_call(call, "copy_"):
        yield from _overwritten(code, call, call.func.value)


@rule.on(ast.Assign)
def by_assignment(statement: ast.Assign, code: Code) -> Reports:
    target = statement.targets[0]
    if isinstance(target, ast.Subscript) and is_ellipsis(target.slice) and not code.value(statement.value).is_number:
        yield from _overwritten(code, target, target.value)


def _overwritten(code: Code, node: ast.expr, tensor: ast.expr) -> Reports:
    if isinstance(tensor, ast.Subscript) or calls_helper(tensor, "_writable") or code.value(tensor).kind is Kind.ARRAY:
        return
    definition = code.definition(tensor)
    unused = definition is None or (isinstance(definition.node, ast.Name) and code.uses(definition.node)[0] is tensor)
    reread = (
        definition is not None
        and isinstance(definition.node, ast.Name)
        and any(use is not tensor and code.statement(use) is code.statement(node) for use in code.uses(definition.node))
    )
    if (unused and not reread and is_fresh(code, code.origin(tensor))) or code.failed(Failure.UNSUPPORTED_COPY):
        edit = Replace(tensor, "{writable}({tensor})", writable=WRITABLE, tensor=tensor)
        fix = None if code.scripted(node) else safe("Copy in a way that exports", edit)
        message = "a copy over a new tensor traces as `aten::copy`, which has no ONNX form"
        yield Report(node, message, fix, None if fix else "Use `value.to(tensor).expand_as(tensor).clone()`.")
