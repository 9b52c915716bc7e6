"""A Python loop whose length follows the input: the export unrolls it for the example."""

import ast

from exportable.authoring import Code, Fix, Harm, Report, Reports, Rule, assumed
from exportable_rules.graph._batched_loop import batched
from exportable_rules.graph._joins import Obstacle, unreversed
from exportable_rules.graph._loops import LOOPS, Loop, LoopNode, copies, iterated_rows
from exportable_rules.graph._scanned_loop import ASSUMPTION, is_scanned, scanned

rule = Rule("tensor-loop", Harm.WRONG)
_MESSAGE = "the loop is unrolled, so the graph always takes as many turns as the example did"
_ADVICE = (
    "Write it on the whole tensor, with a mask where rows differ in length. If each turn needs the last, make the body "
    "a function of tensors of fixed shape, and run it with torch's `scan` on dynamo or in a scripted function."
)


@rule.on(*LOOPS)
def unrolled(node: LoopNode, code: Code) -> Reports:
    if code.scripted(node) or copies(code, node) or is_scanned(code, node):
        return
    for header in [node] if isinstance(node, ast.For) else node.generators:
        if (varies := _length_varies(code, header.iter)) is not False:
            fixes, obstacle = _fixes(code, node)
            advice = None if fixes else f"There is no rewrite, because {obstacle}. {_ADVICE}"
            # A comprehension is reported whole, so that its fix goes before those of its parts.
            place = header.iter if isinstance(node, ast.For) else node
            yield Report(place, _MESSAGE, next(iter(fixes), None), advice, varies is None, fixes[1:])


def _fixes(code: Code, node: LoopNode) -> tuple[list[Fix], Obstacle | None]:
    fixes, last = [], None
    for rewrite in (batched, _as_loop):
        try:
            fixes.append(rewrite(Loop(code, node)))
        except Obstacle as obstacle:
            last = obstacle
    return fixes, last


def _as_loop(loop: Loop) -> Fix:
    return assumed("Keep it a loop in the graph", ASSUMPTION, *scanned(loop))


def _length_varies(code: Code, iterated: ast.expr) -> bool | None:
    """Whether the number of turns follows the input. None where it follows a size that no run has shown to vary."""
    if not code.watched and code.is_part_of_model(iterated):
        return False
    name = code.qualified(iterated.func) if isinstance(iterated, ast.Call) else None
    if isinstance(iterated, ast.Call) and name == "builtins.range":
        bounds = [code.value(bound) for bound in iterated.args]
        answers = [bound.dynamic for bound in bounds if bound.sized or bound.valued]
    elif isinstance(iterated, ast.Call) and name in ("builtins.zip", "builtins.enumerate"):
        answers = [_length_varies(code, argument) for argument in iterated.args]
    elif forwards := unreversed(code, iterated):
        return _length_varies(code, forwards)
    else:
        rows = iterated_rows(code, iterated)
        value = code.value(rows.tensor) if rows else None
        if rows is None or value is None or not value.is_tensor or value.weight:
            return False
        return None if value.seen is None else rows.axis in value.seen.dynamic_axes
    return True if True in answers else None if None in answers else False
