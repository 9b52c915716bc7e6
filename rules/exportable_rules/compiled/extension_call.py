"""A call into a compiled extension that has no stand-in is reported."""

import ast

from exportable.authoring import Code, Harm, Report, Reports, Rule
from exportable.facts.extensions.imports import has_own_rule, is_compiled_module, is_foreign, is_loaded
from exportable.facts.extensions.kernels import is_autograd_function, is_unseen_wrapper
from exportable.syntax.nodes import blocks, calls_in, method, names_in, root
from exportable_rules.compiled.deform_attention import is_library_function

rule = Rule("extension-call", Harm.FAILS)

_ADVICE = (
    "Write the operator in torch operators and call that during export, or export it as a custom node and give your "
    "runtime a plugin for it."
)


@rule.on(ast.ClassDef, anywhere=("autograd",))
def check_wrapper(cls: ast.ClassDef, code: Code) -> Reports:
    """The other rules are not shown the `forward` of such a class."""
    forward = method(cls, "forward")
    if forward and is_unseen_wrapper(cls, code):
        for call in calls_in(forward):
            yield from check(call, code)


@rule.on(ast.Call)
def check(call: ast.Call, code: Code) -> Reports:
    head = root(call.func)
    if head is None or head.id in ("self", "torch", "F") or not call.args or not _is_compiled(call, head, code):
        return
    owner = code.owner(call)
    if owner and (method(owner, "apply") or has_own_rule(owner, code)):
        return
    if not is_library_function(call, code):
        # With a `symbolic` the export succeeds, and a branch on the device usually has an arm in torch operators.
        has_way_out = bool(owner and method(owner, "symbolic")) or _on_gpu_only(call, code)
        message = f"`{code.text(call.func)}` is compiled code, which no exporter can translate"
        yield Report(call, message, advice=_ADVICE, hint=has_way_out)


def _is_compiled(call: ast.Call, head: ast.Name, code: Code) -> bool:
    name = code.qualified(call.func)
    if name is None:
        return is_loaded(call.func, code)
    if is_compiled_module(name.rpartition(".")[0]):
        return True
    # A library whose functions serve both directions of an autograd.Function is one that autograd cannot see into.
    owner = code.owner(call) if is_foreign(name) and isinstance(call.func, ast.Attribute) else None
    backward = owner and is_autograd_function(owner, code) and method(owner, "backward")
    return bool(backward and head.id in names_in(backward))


def _on_gpu_only(call: ast.Call, code: Code) -> bool:
    branches = [node for node in code.ancestors(call) if isinstance(node, ast.If) and "cuda" in code.text(node.test)]
    return any(not any(isinstance(arm[0], ast.Raise) for arm in blocks(branch)) for branch in branches)
