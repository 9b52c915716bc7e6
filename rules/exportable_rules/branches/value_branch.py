"""A branch on a tensor's values: an export works out both arms, and the graph chooses."""

import ast

from exportable.authoring import Code, Failure, Harm, Report, Reports, Rule, assumed
from exportable.facts.branches.fork import fork_at
from exportable.facts.dependence import Dependence, dependence
from exportable.syntax.guard import mentions_guard
from exportable.syntax.nodes import calls_in
from exportable_rules.branches._conditions import forced, skip_message
from exportable_rules.branches._selection import selections
from exportable_rules.graph.lowering.fixes import kept_in_graph

rule = Rule("value-branch", Harm.WRONG)

_ADVICE = (
    "Compute both arms and join them with torch.where; where one arm cannot run on the other's inputs, "
    "export with dynamo=True, where torch.cond records it, or script this function."
)
_LOOP_ADVICE = "Run a fixed number of steps, and keep the finished result with torch.where."


@rule.on(ast.If, ast.IfExp, precedence=0)
def branch_on_values(node: ast.If | ast.IfExp, code: Code) -> Reports:
    fork = fork_at(code, node)
    if fork is None:
        return
    # The exporter's own word counts where the source does not show how values reach the test.
    stops_export = not fork.dependence and code.failed(Failure.UNKNOWN_SIZE) and code.blamed(fork.test)
    if fork.dependence is not Dependence.VALUE and not (stops_export and not calls_in(fork.test)):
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
    lowered = kept_in_graph(code, node)
    fixes += lowered.fixes
    message = "The example's values decide which arm is in the graph, and torch.export stops here"
    yield Report(node, message, next(iter(fixes), None), lowered.advice(_ADVICE), fallbacks=fixes[1:])


@rule.on_call("equal")
def flag_of_equal_tensors(call: ast.Call, code: Code) -> Reports:
    """Report `same = torch.equal(query, key)`. Probes seldom make two tensors equal, so none could vouch for `is`."""
    is_flag = code.is_torch_call(call, "equal") and isinstance(code.statement(call), ast.Assign)
    is_flag &= not any(isinstance(holder, ast.IfExp) for holder in code.ancestors(call))
    if is_flag and not code.scripted(call) and dependence(code, call) is Dependence.VALUE:
        advice = "If the flag only chooses a shortcut, ask whether it is the same tensor, with `is`."
        yield Report(
            call, "The example's values decide this flag, and torch.export stops here", None, advice, needs_run=True
        )


@rule.on(ast.While, precedence=0)
def loop_on_values(node: ast.While, code: Code) -> Reports:
    if not code.scripted(node) and dependence(code, node.test) is Dependence.VALUE and not mentions_guard(node.test):
        lowered = kept_in_graph(code, node)
        message, fixes = "The example's values decide how many steps of this loop are in the graph", lowered.fixes
        yield Report(node, message, next(iter(fixes), None), lowered.advice(_LOOP_ADVICE), fallbacks=fixes[1:])
