"""A branch on a tensor's values: an export works out both arms, and the graph chooses."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from exportable.authoring import Harm, Report, Rule, assumed, safe
from exportable.facts.code import Code

from ._control_flow import control_flow
from ._dependence import Dependence, dependence, mentions_guard
from ._kinds import Branch, fork_of
from ._selection import selection

rule = Rule("value-branch", Harm.WRONG)

_ADVICE = (
    "Compute both arms and join them with torch.where; where one arm cannot run on the other's inputs, "
    "export with dynamo=True, where torch.cond records it, or script this function."
)


@rule.on(ast.If, ast.IfExp)
def branch_on_values(node: ast.If | ast.IfExp, code: Code) -> Iterator[Report]:
    fork = fork_of(Branch.VALUE, code, node)
    if fork is None:
        return
    if fork.only_logs and fork.is_editable:
        skip = safe("Skip it during export", *fork.forced(False))
        yield Report(node, "This message tests a tensor's values, which stops torch.export", skip, harm=Harm.FAILS)
        return
    fixes = [fix] if (fix := selection(fork)) else []
    for truth in (True, False):
        if fork.arm(truth) and fork.can_force(truth):
            assumption = "the arm that is skipped is only a shortcut"
            fixes.append(assumed("Always take one arm during export", assumption, *fork.forced(truth)))
    fixes += filter(None, [control_flow(fork)])
    message = "The example's values decide which arm is in the graph, and torch.export stops here"
    yield Report(node, message, next(iter(fixes), None), _ADVICE, fallbacks=fixes[1:])


@rule.on(ast.While)
def loop_on_values(node: ast.While, code: Code) -> Iterator[Report]:
    if not code.scripted(node) and dependence(code, node.test) is Dependence.VALUE and not mentions_guard(node.test):
        advice = "Run a fixed number of steps, and keep the finished result with torch.where."
        yield Report(node, "The example's values decide how many steps of this loop are in the graph", advice=advice)
