"""A test for export that the dynamo exporter's strict capture takes for false gives way to one that is true there."""

import ast
from dataclasses import replace

from exportable.authoring import DYNAMO, EXPORTING, Code, Harm, Replace, Report, Reports, Rule, always, safe
from exportable.syntax.guard import is_written_guard, serves_any_export

rule = Rule("strict-capture", Harm.WRONG, DYNAMO)


@rule.on(ast.Call, watched=True)
def guard(call: ast.Call, code: Code) -> Reports:
    # torch.onnx.is_in_onnx_export(), or the `_exporting()` of an earlier fix
    if not (code.captured_strictly and is_written_guard(call)):
        return
    if any(serves_any_export(function) for _, function in code.callees(call)):
        return
    fix = safe("Use a test that is true in every export", always(Replace(call, EXPORTING)))
    message = "the exporter fell back on its strict capture, which takes this test for false"
    yield Report(call, message, replace(fix, beyond_onnx_flag=True))
