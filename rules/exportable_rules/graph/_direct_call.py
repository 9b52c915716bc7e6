"""Calls an autograd function's `forward` directly during export, so that the tracer records it like any other code."""

import ast

from exportable.authoring import Edit, Helper, Replace, always
from exportable.syntax.nodes import Function, dotted, parameters, walk

_PLAIN_CONTEXT = ("save_for_backward", "mark_non_differentiable", "set_materialize_grads")


def direct_call(call: ast.Call, forward: Function, takes_context: bool) -> Edit | None:
    """The edit of `Function.apply(...)`. None where `forward` needs what only autograd's own context has."""
    if not (isinstance(call.func, ast.Attribute) and takes_context and _needs_no_real_context(forward)):
        return None
    apply = Helper("recompute", "_apply")
    return always(Replace(call, "{apply}({function}, {args})", apply=apply, function=call.func.value, args=call.args))


def _needs_no_real_context(forward: Function) -> bool:
    """Whether `forward` reads from its context only what it has put there."""
    is_class_method = any(dotted(decorator) == "classmethod" for decorator in forward.decorator_list)
    named = list(parameters(forward.args))[1 if is_class_method else 0 :]
    if not named:  # It comes through `*args`.
        return False
    context = named[0]
    used = [node for node in walk(forward) if isinstance(node, ast.Attribute) and dotted(node.value) == context]
    stored = {node.attr for node in used if isinstance(node.ctx, ast.Store)}
    return all(node.attr in stored or node.attr in _PLAIN_CONTEXT for node in used)
