import ast

from exportable.authoring import Code, Harm, Replace, Report, Reports, Rule, always, assumed, safe
from exportable.facts.effects import is_in_place
from exportable.syntax.nodes import last_name, same
from exportable_rules.sizes.grading import keeping_dynamic

rule = Rule("tensor-data", Harm.WRONG)

_METADATA = {"shape", "size", "numel", "nelement", "new_zeros", "new_ones", "new_full", "new_empty", "new"}
_SAME_FOR_EVERY_INPUT = {"dtype", "device", "type", "is_cuda", "dim", "ndim", "ndimension", "get_device"}


@rule.on(ast.Attribute, mentions=(".data",))
def data(node: ast.Attribute, code: Code) -> Reports:
    if node.attr != "data" or not isinstance(node.ctx, ast.Load):
        return
    x = node.value
    value = code.value(x)
    member = getattr(code.parent(node), "attr", None)
    if not value.is_tensor or value.weight or member in _SAME_FOR_EVERY_INPUT or _is_written(code, node):
        return
    if _is_tested_for_a_class(code, node):
        return
    message = "`.data` hides the tensor from the export, so the graph keeps the example's"
    if member and member in _METADATA:
        title, edit = "Drop `.data`", always(Replace(node, "{x}", x=x), value.proven)
        assumes = None if value.proven else f"`{code.text(x)}` is always a tensor"
        if member.startswith("new"):
            fix = assumed(title, assumes, edit) if assumes else safe(title, edit)
        else:
            fix = keeping_dynamic(code, _measured(code, node), title, edit, assumes=assumes)
        yield Report(node, f"{message} shape", fix)
    else:
        assumes = "the tensor is not changed in place while a backward pass still needs it"
        yield Report(
            node,
            f"{message} values",
            assumed("Use `.detach()` during export", assumes, Replace(node, "{x}.detach()", x=x)),
        )


def _measured(code: Code, node: ast.Attribute) -> ast.expr:
    """`x.data.shape` or `x.data.size(0)`."""
    return next(
        holder
        for holder in code.ancestors(node)
        if isinstance(holder, ast.expr) and getattr(code.parent(holder), "func", None) is not holder
    )


def _is_tested_for_a_class(code: Code, node: ast.Attribute) -> bool:
    """`x.data if isinstance(x, Wrapper) else x` unwraps something else."""
    holder = code.parent(node)
    test = holder.test if isinstance(holder, ast.IfExp) and holder.body is node else None
    if not (isinstance(test, ast.Call) and last_name(test.func) == "isinstance" and len(test.args) == 2):
        return False
    return same(test.args[0], node.value) and not (code.qualified(test.args[1]) or "").startswith("torch.")


def _is_written(code: Code, node: ast.expr) -> bool:
    """Writing through `.data` hides the write from autograd on purpose, which `.detach()` does not do."""
    user = code.parent(node)
    while isinstance(user, ast.Subscript) and user.value is node:
        if not isinstance(user.ctx, ast.Load):
            return True
        node, user = user, code.parent(user)
    return isinstance(user, ast.Attribute) and is_in_place(user.attr)
