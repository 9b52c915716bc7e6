"""Activation checkpointing through an autograd function, whose inside the tracer cannot connect to the weights."""

import ast

from exportable.authoring import (
    TORCHSCRIPT,
    Code,
    Edit,
    Harm,
    Replace,
    Report,
    Reports,
    Rule,
    Template,
    always,
    force,
    safe,
)
from exportable.facts.extensions.kernels import autograd_forwards
from exportable.syntax.nodes import Function, dotted, parameters, walk
from exportable_rules.calls import with_keywords
from exportable_rules.graph._direct_call import direct_call

rule = Rule("reentrant-checkpoint", Harm.FAILS, exporters=TORCHSCRIPT)
_OPTIONS = ("use_reentrant", "preserve_rng_state", "determinism_check", "debug")


@rule.on_call("checkpoint", "checkpoint_sequential")
def from_torch(call: ast.Call, code: Code) -> Reports:
    name = code.qualified(call.func) or ""
    if not name.startswith("torch.utils.checkpoint.") or not call.args or isinstance(call.args[0], ast.Starred):
        return
    flag = next((keyword.value for keyword in call.keywords if keyword.arg == "use_reentrant"), None)
    seen = flag and code.seen(flag)
    if flag and (
        code.value(flag).constant is False or code.during_export(flag) is False or (seen and not any(seen.values))
    ):
        return
    edit: Edit | None = None
    if name.endswith("sequential"):
        if flag:
            edit = force(flag, False)
        elif len(call.args) == 3 and not call.keywords:
            edit = always(with_keywords(call, use_reentrant=Template("not {exporting}()")))
    elif all(keyword.arg in _OPTIONS for keyword in call.keywords):
        edit = Replace(call, "{function}({args})", function=call.args[0], args=call.args[1:])
    yield _report(code, call, edit, hint=any(keyword.arg is None for keyword in call.keywords) and not flag)


@rule.on_call("apply")
def home_made(call: ast.Call, code: Code) -> Reports:
    if not isinstance(call.func, ast.Attribute) or call.keywords or not call.args:
        return
    for forward, takes_context in autograd_forwards(code, call.func.value):
        if _runs_its_argument(forward):
            yield _report(code, call, direct_call(call, forward, takes_context))


def _runs_its_argument(forward: Function) -> bool:
    """`run(*args)`, or `ctx.run = run` and then `ctx.run(*args)`."""
    callables = set(list(parameters(forward.args))[1:])
    for node in walk(forward):
        if isinstance(node, ast.Assign) and dotted(node.value) in callables:
            callables.update(filter(None, map(dotted, node.targets)))
    return any(isinstance(node, ast.Call) and dotted(node.func) in callables for node in walk(forward))


def _report(code: Code, call: ast.Call, edit: Edit | None, hint: bool = False) -> Report:
    fix = safe("Call the function directly during export", edit) if edit else None
    # Most models checkpoint behind a flag that is off by default.
    optional = any(isinstance(holder, (ast.If, ast.IfExp)) for holder in code.ancestors(call))
    is_wrapper = getattr(code.function(call), "name", "") != "forward"
    unsure = (optional or is_wrapper) and not code.ran(call)
    message = "the tracer cannot follow the weights into a re-entrant checkpoint"
    return Report(call, message, fix, None if fix else "Turn checkpointing off for the export.", hint or unsure)
