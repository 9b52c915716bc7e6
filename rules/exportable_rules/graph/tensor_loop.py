"""A Python loop whose length follows the input: the export unrolls it for the example."""

import ast

from exportable.authoring import Code, Fix, Harm, Report, Reports, Rule, assumed
from exportable_rules.graph._alike_rows import from_first_row
from exportable_rules.graph._batched_loop import batched
from exportable_rules.graph._joins import Obstacle
from exportable_rules.graph._loops import LOOPS, Loop, LoopNode, copies, length_varies
from exportable_rules.graph._scanned_loop import ASSUMPTION, is_scanned, scanned
from exportable_rules.graph.lowering.fixes import kept_in_graph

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
        if (varies := length_varies(code, header.iter)) is not False:
            fixes, obstacle = _fixes(code, node)
            advice = None if fixes else f"There is no rewrite, because {obstacle}. {_ADVICE}"
            # A comprehension is reported whole, so that its fix goes before those of its parts.
            place = header.iter if isinstance(node, ast.For) else node
            yield Report(place, _MESSAGE, next(iter(fixes), None), advice, varies is None, fixes[1:])


def _fixes(code: Code, node: LoopNode) -> tuple[list[Fix], Obstacle | None]:
    fixes, last = [*filter(None, [from_first_row(code, node)])], None
    for rewrite in (batched, _as_loop):
        try:
            fixes.append(rewrite(Loop(code, node)))
        except Obstacle as obstacle:
            last = obstacle
    lowered = kept_in_graph(code, node)
    return [*fixes, *lowered.fixes], lowered.obstacle or last


def _as_loop(loop: Loop) -> Fix:
    return assumed("Keep it a loop in the graph", ASSUMPTION, *scanned(loop))
