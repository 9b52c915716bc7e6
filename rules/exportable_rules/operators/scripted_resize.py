"""A resize in scripted code gets its rank and type back, by a reshape and a cast that change no value."""

import ast

from exportable.authoring import (
    TORCHSCRIPT,
    After,
    Code,
    Failure,
    Harm,
    Report,
    Reports,
    Rule,
    always,
    assumed,
)
from exportable.syntax.nodes import called, dotted

rule = Rule("scripted-resize", Harm.FAILS, exporters=TORCHSCRIPT)

# Autocast can give a resize a wider type than its input. The test keeps the cast from changing that.
_RESTATED = """\
if {torch}.jit.is_scripting() and {name}.dtype == {source}.dtype:  # ONNX export has lost the rank and type.
    {name} = {name}.reshape({sizes}).type_as({source})"""


@rule.on(ast.Assign, watched=True)
def check(statement: ast.Assign, code: Code) -> Reports:
    """Report `y = F.interpolate(x[[i]], size).squeeze(0)`, or the last of several statements that come to the same."""
    if not code.failed(Failure.UNKNOWN_RANK) or not code.scripted(statement):
        return
    [target, *others], seen = statement.targets, code.seen(statement.value)
    resize = _before_reshaping(statement.value, code)
    if (
        others
        or not isinstance(target, ast.Name)
        or not seen
        or len(seen.ranks) != 1
        or _is_reshaped_next(target, code)
    ):
        return
    if not (isinstance(resize, ast.Call) and resize.args and code.is_torch_call(resize, "interpolate", "upsample")):
        return
    source, fix = _before_reshaping(resize.args[0], code, through_names=False), None
    if isinstance(source, ast.Name) and source.id != target.id and code.unchanged(source, statement):
        sizes = ", ".join(f"{target.id}.shape[{axis}]" for axis in range(min(seen.ranks)))
        edit = always(After(statement, _RESTATED, name=target.id, sizes=sizes, source=source.id))
        fix = assumed("Restate the rank and type", "the result always has this rank", edit)
    message = "in scripted code the exporter loses the rank and type of a resize's result"
    yield Report(
        statement, message, fix, None if fix else "Reshape it with each size listed, and add `.type_as(input)`."
    )


def _before_reshaping(node: ast.expr, code: Code, through_names: bool = True) -> ast.expr:
    """The `f(x)` of `f(x)[0].squeeze(1)`."""
    while True:
        match node:
            case ast.Subscript(value=inner):
                node = inner
            case ast.Call(func=ast.Attribute(value=inner, attr="squeeze" | "unsqueeze" | "view" | "reshape")):
                node = inner
            case ast.Name() if through_names and code.origin(node) is not node:
                node = code.origin(node)
            case _:
                return node


def _is_reshaped_next(target: ast.Name, code: Code) -> bool:
    """Whether the next statement gives the variable another shape, or is this rule's fix."""
    for following in code.after(code.statement(target))[:1]:
        match following:
            case ast.Assign(targets=[again], value=value):
                reshaped = _before_reshaping(value, code, through_names=False)
                return dotted(again) == dotted(reshaped) == target.id
            case ast.If(test=ast.BoolOp(values=[test, *_]) | test):
                return called(test) == "is_scripting"
    return False
