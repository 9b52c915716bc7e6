"""The best k, or all if there are fewer: an export always selects, and keeps a short list in its order."""

import ast

from exportable.authoring import (
    Code,
    Harm,
    Helper,
    Hole,
    Replace,
    Report,
    Reports,
    Rule,
    Template,
    assumed,
    during_export,
)
from exportable.facts.branches.fork import Fork, fork_at, is_aside
from exportable.facts.dependence import Dependence, dependence
from exportable.syntax.nodes import called, calls_in, contains, integer
from exportable_rules.branches._conditions import condition_of, forced
from exportable_rules.branches._selection import selections
from exportable_rules.graph.lowering.fixes import kept_in_graph

rule = Rule("short-list", Harm.WRONG)

_BEST = Helper("best", "_best")
_PARAMETERS = {
    "topk": ("input", "k", "dim", "largest", "sorted"),
    "sort": ("input", "dim", "descending"),
    "argsort": ("input", "dim", "descending"),
}
_PICKING = ("gather", "index_select", "take_along_dim", "unsqueeze", "expand", "expand_as", "size", "len", "arange")


@rule.on(ast.If, ast.IfExp, precedence=25)
def best_or_all(node: ast.If | ast.IfExp, code: Code) -> Reports:
    fork = fork_at(code, node)
    if fork is None or fork.dependence is not Dependence.SIZE or not fork.is_editable:
        return
    if (truth := _when_long(fork)) is None or len(orderings := _orderings(code, fork.arm(truth))) != 1:
        return
    # Where a short list is sorted too, the order need not be kept.
    in_order = None if _orderings(code, fork.arm(not truth)) else condition_of(fork, not truth)
    [ordering] = orderings
    is_current = all(code.unchanged(operand, ordering) for operand in fork.split(truth).varying)
    is_shortcut = _only_picks(code, fork.arm(not truth)) and (
        fork.run_took(not truth) or _only_picks(code, fork.arm(truth))
    )
    if not (is_shortcut and is_current and (select := _selection(code, ordering, in_order))):
        return
    assumes = "selecting every row of a short list gives what the other arm does"
    yield Report(
        node,
        "The example's length decides whether the graph selects, and a selection fails on a shorter list",
        assumed("Select from a list of any length during export", assumes, *forced(fork, truth), select),
        fallbacks=[*selections(fork), *kept_in_graph(code, fork.node).fixes],
    )


def _when_long(fork: Fork) -> bool | None:
    """The outcome for a list that is longer than some limit other than 0."""
    for truth in (True, False):
        match fork.split(truth).varying:
            case [
                ast.Compare(left=left, ops=[ast.Gt() | ast.GtE() | ast.Lt() | ast.LtE() as order], comparators=[right])
            ]:
                counts_left = bool(dependence(fork.code, left))
                limit = right if counts_left else left
                if isinstance(order, (ast.Gt, ast.GtE)) == (counts_left == truth) and integer(limit) not in (0, 1):
                    return truth
    return None


def _orderings(code: Code, arm: list[ast.stmt]) -> list[ast.Call]:
    return [call for call in calls_in(*arm) if code.is_torch_call(call, *_PARAMETERS)]


def _only_picks(code: Code, arm: list[ast.stmt]) -> bool:
    """Whether an arm does no more than order rows and index with that order."""
    orderings = _orderings(code, arm)
    calls = calls_in(*(statement for statement in arm if not is_aside(statement, code)))
    return all(called(call) in _PICKING or any(contains(each, call) for each in orderings) for call in calls)


def _selection(code: Code, ordering: ast.Call, in_order: Hole | None) -> Replace | None:
    name = next(name for name in _PARAMETERS if code.is_torch_call(ordering, name))
    given = code.arguments(ordering, *_PARAMETERS[name])
    if not given or "input" not in given or not given.keys() <= {*_PARAMETERS[name], "stable"}:
        return None
    largest = given.get("largest") if name == "topk" else given.get("descending", "False")
    options = {"dim": given.get("dim"), "largest": largest, "in_order": in_order}
    keywords = [Template(f"{key}={{it}}", it=value) for key, value in options.items() if value is not None]
    call = Template("{f}({given})", f=_BEST, given=[given["input"], given.get("k", "None"), *keywords])
    user = code.parent(ordering)
    if name == "argsort":
        return Replace(ordering, "{call}[1]", call=call)
    if isinstance(user, (ast.Attribute, ast.Subscript)):
        index = code.text(user.slice) if isinstance(user, ast.Subscript) else int(user.attr == "indices")
        return Replace(user, "{call}[{index}]", call=call, index=index)
    # To TorchScript the helper's result has no named fields, so it compiles only where it is unpacked at once.
    is_unpacked = isinstance(user, ast.Assign) and isinstance(user.targets[0], ast.Tuple)
    return during_export(Replace(ordering, call), scripts=is_unpacked)
