"""A shortcut for an empty selection: an export skips it, and the general code handles no rows."""

import ast

from exportable.authoring import Code, Harm, Report, Reports, Rule, assumed
from exportable.facts.branches.emptiness import emptiness
from exportable.facts.branches.fork import Fork, fork_at
from exportable.facts.branches.speculation import fails_when_empty, is_selection
from exportable.syntax.nodes import called, calls_in, last_name
from exportable_rules.branches._conditions import forced
from exportable_rules.branches._selection import selections
from exportable_rules.graph.lowering.fixes import kept_in_graph

rule = Rule("empty-branch", Harm.WRONG)
_FACTORIES = ("zeros", "ones", "full", "tensor")


@rule.on(ast.If, ast.IfExp, precedence=20)
def shortcut_when_empty(node: ast.If | ast.IfExp, code: Code) -> Reports:
    fork = fork_at(code, node)
    if fork is None or not fork.dependence or (found := emptiness(fork)) is None:
        return
    fixes = [*selections(fork), *kept_in_graph(code, node).fixes]
    if fork.is_editable and (fork.run_took(not found.truth) or _looks_like_a_shortcut(fork, found.truth)):
        assumption = "the general code gives the same result when there are no rows"
        fixes.insert(0, assumed("Skip the shortcut during export", assumption, *forced(fork, found.truth)))
    yield Report(
        node,
        "Whether the example has any rows here decides which arm is in the graph",
        next(iter(fixes), None),
        "Keep every row and mask the result, or move the selection out of the exported model.",
        hint=not (found.selected or fork.run_took(not found.truth)),
        fallbacks=fixes[1:],
    )


def _looks_like_a_shortcut(fork: Fork, truth: bool) -> bool:
    """Whether the arm for the empty case makes up no rows, and the general arm needs none."""
    code, general = fork.code, fork.arm(truth)
    if any(fails_when_empty(code, statement) for statement in general):
        return False
    if any(called(call) in ("mean", "std", "var") and is_selection(code, call) for call in calls_in(*general)):
        return False
    made = [call for call in calls_in(*fork.arm(not truth)) if called(call).removeprefix("new_") in _FACTORIES]
    return all(map(_has_no_rows, made))


def _has_no_rows(factory: ast.AST) -> bool:
    sizes = [size for given in getattr(factory, "args", ()) for size in getattr(given, "elts", [given]) or [None]]
    is_literal = last_name(getattr(factory, "func", factory)) in ("tensor", "new_tensor")
    return None in sizes if is_literal else any(getattr(size, "value", None) == 0 for size in sizes)
