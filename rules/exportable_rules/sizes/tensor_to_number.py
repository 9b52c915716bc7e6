import ast

from exportable.authoring import (
    EXPORTERS,
    TORCHSCRIPT,
    Code,
    Harm,
    Helper,
    Replace,
    Report,
    Reports,
    Rule,
    always,
    assumed,
)
from exportable.facts.dependence import evidence
from exportable.facts.sizes.consumers import only_checked, only_steers, takes_dynamic
from exportable.syntax.nodes import called, calls_in, last_name
from exportable_rules.graph._numpy_names import ENTRIES

rule = Rule("tensor-to-number", Harm.WRONG)

_ITEM = Helper("size_rounding", "_sym_item")


@rule.on_call("item")
def item(call: ast.Call, code: Code) -> Reports:
    if (x := _receiver(code, call, "item")) and not _is_cast(code, code.parent(call)):
        yield from _report(code, call, x, always(Replace(call, "{f}({x})", f=_ITEM, x=x)), TORCHSCRIPT)


@rule.on_call("int", "float")
def cast(call: ast.Call, code: Code) -> Reports:
    if not _is_cast(code, call):
        return
    x = _receiver(code, call.args[0], "item") or call.args[0]
    if x is call.args[0] and not code.value(x).is_tensor:
        return
    if last_name(call.func) == "int":
        edit = always(Replace(call, "{f}({x})", f=Helper("size_rounding", "_sym_int"), x=x))
    else:
        is_tensor = x is not call.args[0] or code.value(x).proven
        edit = always(Replace(call, "{f}({x}) * 1.0", f=_ITEM, x=x), is_tensor)
    yield from _report(code, call, x, edit, EXPORTERS)


@rule.on_call("tolist")
def to_list(call: ast.Call, code: Code) -> Reports:
    # TorchScript compiles `tolist` only under an annotation, which a helper would not receive.
    user = code.parent(call)
    annotated = isinstance(user, ast.AnnAssign) or last_name(getattr(user, "func", call)) == "annotate"
    if (x := _receiver(code, call, "tolist")) and not annotated and not isinstance(user, (ast.For, ast.comprehension)):
        edit = Replace(call, "{f}({x})", f=Helper("size_rounding", "_sym_list"), x=x)
        yield from _report(code, call, x, always(edit), TORCHSCRIPT)


@rule.on_call("numpy")
def to_array(call: ast.Call, code: Code) -> Reports:
    """Report `order = scores.argsort().numpy()`. An array that becomes a tensor again is `numpy-round-trip`'s."""
    x, function = _receiver(code, call, "numpy"), code.function(call)
    if x is None or function is None or any(called(each) in ENTRIES for each in calls_in(function)):
        return
    tensor = code.value(x)
    if not tensor.is_tensor or tensor.weight or (code.watched and not code.blamed(call)):
        return
    # Under a condition, or on its way out of the function, the array is often only for a log or a plot.
    statement = code.statement(call)
    is_used = isinstance(statement, ast.Assign) and code.parent(statement) is function
    message = "this reads a tensor's values into NumPy, so the graph keeps the example's values, or the export stops"
    yield Report(call, message, advice="Keep it a tensor, and compute what follows with torch.", hint=not is_used)


def _receiver(code: Code, node: ast.expr, method: str) -> ast.expr | None:
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and code.is_torch_call(node, method):
        return None if node.args else node.func.value
    return None


def _is_cast(code: Code, node: ast.AST | None) -> bool:
    if not isinstance(node, ast.Call) or len(node.args) != 1 or node.keywords:
        return False
    return code.qualified(node.func) in ("builtins.int", "builtins.float")


def _report(code: Code, call: ast.Call, x: ast.expr, edit: Replace, exporters: tuple[str, ...]) -> Reports:
    if code.scripted(call) or only_steers(code, call) or only_checked(code, call):
        return
    if not (evidence(code, call) if code.watched else code.value(x).is_tensor and not code.value(x).weight):
        return
    message = "this reads a tensor's value into Python, so the graph keeps the example's value"
    fix = assumed("Keep the value in the graph", "the code that uses the number can take a tensor in its place", edit)
    yield Report(call, message, fix, needs_run=not takes_dynamic(code, call), exporters=exporters)
