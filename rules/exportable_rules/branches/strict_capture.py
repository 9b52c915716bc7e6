"""A test for export that the dynamo exporter's strict capture takes for false gives way to one that is true there."""

import ast
from dataclasses import replace

from exportable.authoring import DYNAMO, EXPORTING, Code, Harm, Replace, Report, Reports, Rule, always, safe
from exportable.facts.written_guards import is_short_guard
from exportable.syntax.guard import is_written_guard, serves_any_export, serves_as_guard

rule = Rule("strict-capture", Harm.WRONG, DYNAMO)


@rule.on(ast.Call, watched=True)
def guard(call: ast.Call, code: Code) -> Reports:
    # torch.onnx.is_in_onnx_export(), or the `_exporting()` of an earlier fix
    if not (code.captured_strictly and is_written_guard(call)):
        return
    if not (_is_torchs_own(call, code) or is_short_guard(call, code)):
        return
    # The repository's own guard may be the very test that the fix would call.
    function = code.function(call)
    if function and serves_as_guard(function) and serves_any_export(function):
        return
    fix = safe("Use a test that is true in every export", always(Replace(call, EXPORTING)))
    message = "the exporter fell back on its strict capture, which takes this test for false"
    yield Report(call, message, replace(fix, beyond_onnx_flag=True))


def _is_torchs_own(call: ast.Call, code: Code) -> bool:
    return (code.qualified(call.func) or "").startswith("torch.onnx.")
