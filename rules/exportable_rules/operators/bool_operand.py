"""An operator that ONNX has only for numbers is given a mask as integers during export."""

import ast

from exportable.authoring import (
    Code,
    Edited,
    Harm,
    Helper,
    Replace,
    Report,
    Reports,
    Rule,
    Template,
    assumed,
    during_export,
)
from exportable.facts.masks import is_mask
from exportable.syntax.nodes import last_name

rule = Rule("bool-operand", Harm.FAILS)

OPERANDS = {
    **dict.fromkeys(("max", "min", "maximum", "minimum"), slice(0, 2)),
    **dict.fromkeys(("amax", "amin", "sort", "cumsum", "masked_fill"), slice(0, 1)),
    "where": slice(1, 3),
}
"""Where the masks stand among each operator's arguments."""
_ASSUMES = "the operand is always a tensor of truth values"


@rule.on_call(*OPERANDS)
def operator(call: ast.Call, code: Code) -> Reports:
    qualified = code.qualified(call.func)
    name = (qualified or last_name(call.func) or "").rpartition(".")[2]
    arguments = [*([] if qualified else [getattr(call.func, "value", call.func)]), *call.args]
    masks = [node for node in arguments[OPERANDS.get(name, slice(0))] if _is_mask(code, node)]
    if not masks or (name == "where" and not qualified) or not code.is_torch_call(call, *OPERANDS):
        return
    gives_counts = name == "cumsum"
    edits = [Replace(mask, "{mask}.long()" if gives_counts else "{mask}.int()", mask=mask) for mask in masks]
    if name == "masked_fill" and isinstance(fill := code.value(arguments[-1]).constant, bool):
        edits.append(Replace(arguments[-1], "{fill}", fill=int(fill)))
    numbers = Edited(call, *edits)
    new = numbers if gives_counts else Template("{f}({it})", f=Helper("truth_values", "_as_truth"), it=numbers)
    edit = during_export(Replace(call, "{new}", new=new), scripts=False)
    fix = assumed("Compute on integers during export", _ASSUMES, edit)
    yield Report(call, f"ONNX Runtime has no `{name}` for truth values", fix, hint=True)


@rule.on(ast.BinOp)
def addition(node: ast.BinOp, code: Code) -> Reports:
    if isinstance(node.op, ast.Add) and _is_mask(code, node.left) and _is_mask(code, node.right):
        fix = assumed("Use `|` during export", _ASSUMES, Replace(node, "{a} | {b}", a=node.left, b=node.right))
        yield Report(node, "ONNX has no `+` for truth values", fix, hint=True)


def _is_mask(code: Code, node: ast.expr) -> bool:
    """Whether an operand holds truth values. Without a run, only a comparison is plain enough to count."""
    is_shown = code.seen(node) or (not code.watched and isinstance(code.origin(node), ast.Compare))
    return bool(is_shown) and is_mask(code, node)
