"""A branch on a tensor's values: an export works out both arms, and the graph chooses."""

import ast

from exportable.authoring import Code, Harm, Report, Reports, Rule, assumed
from exportable.facts.branches.fork import fork_at
from exportable.facts.dependence import Dependence, dependence
from exportable.syntax.guard import mentions_guard
from exportable_rules.branches._conditions import forced, skip_message
from exportable_rules.branches._control_flow import control_flow
from exportable_rules.branches._selection import selections

rule = Rule("value-branch", Harm.WRONG)

_ADVICE = (
    "Compute both arms and join them with torch.where; where one arm cannot run on the other's inputs, "
    "export with dynamo=True, where torch.cond records it, or script this function."
)


@rule.on(ast.If, ast.IfExp, precedence=0)
def branch_on_values(node: ast.If | ast.IfExp, code: Code) -> Reports:
    fork = fork_at(code, node)
    if fork is None or fork.dependence is not Dependence.VALUE:
        return
    if fork.only_logs and fork.is_editable:
        skip = skip_message(fork)
        yield Report(node, "This message tests a tensor's values, which stops torch.export", skip, harm=Harm.FAILS)
        return
    fixes = selections(fork)
    for truth in (True, False):
        if fork.arm(truth) and fork.can_force(truth):
            assumption = "the arm that is skipped is only a shortcut"
            fixes.append(assumed("Always take one arm during export", assumption, *forced(fork, truth)))
    fixes += filter(None, [control_flow(fork)])
    message = "The example's values decide which arm is in the graph, and torch.export stops here"
    yield Report(node, message, next(iter(fixes), None), _ADVICE, fallbacks=fixes[1:])


@rule.on(ast.While, precedence=0)
def loop_on_values(node: ast.While, code: Code) -> Reports:
    if not code.scripted(node) and dependence(code, node.test) is Dependence.VALUE and not mentions_guard(node.test):
        advice = "Run a fixed number of steps, and keep the finished result with torch.where."
        yield Report(node, "The example's values decide how many steps of this loop are in the graph", advice=advice)
