"""A Python loop whose length follows the input: the export unrolls it for the example."""

import ast

from exportable.authoring import Code, Harm, Report, Reports, Rule
from exportable_rules.graph._per_sample import batched

rule = Rule("tensor-loop", Harm.WRONG)
_ADVICE = "Work on the whole tensor at once, move the loop into a scripted function, or give that axis a fixed size."


@rule.on(ast.For, ast.ListComp, ast.GeneratorExp)
def unrolled(node: ast.For | ast.ListComp | ast.GeneratorExp, code: Code) -> Reports:
    if code.scripted(node):
        return
    for loop in [node] if isinstance(node, ast.For) else node.generators:
        varies = _length_varies(code, loop.iter)
        if varies is False:
            continue
        fix = batched(code, node)
        message = "the loop is unrolled, so the graph always takes as many turns as the example did"
        yield Report(loop.iter, message, fix, None if fix else _ADVICE, hint=varies is None and fix is None)


def _length_varies(code: Code, iterated: ast.expr) -> bool | None:
    """None where it follows a size that no run has shown to vary."""
    name = code.qualified(iterated.func) if isinstance(iterated, ast.Call) else None
    if isinstance(iterated, ast.Call) and name == "builtins.range":
        bounds = [code.value(bound) for bound in iterated.args]
        answers = [bound.dynamic for bound in bounds if bound.sized or bound.valued]
    elif isinstance(iterated, ast.Call) and name in ("builtins.zip", "builtins.enumerate", "builtins.reversed"):
        answers = [_length_varies(code, argument) for argument in iterated.args]
    else:
        axis: int | None = 0
        if isinstance(iterated, ast.Call) and code.is_torch_call(iterated, "unbind"):
            if not (arguments := code.arguments(iterated, "input", "dim")):
                return False
            iterated, axis = arguments["input"], code.integer(arguments["dim"]) if "dim" in arguments else 0
        value = code.value(iterated)
        if not value.is_tensor or value.weight:
            return False
        if value.seen is None or axis is None:
            return None
        return axis % (value.likely_rank or 1) in value.seen.dynamic_axes
    return True if True in answers else None if None in answers else False
