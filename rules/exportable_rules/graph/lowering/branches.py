"""Turns a branch into two functions and a call that records both.

if test:                       [x] = _branch(test, self._forward_if, self._forward_else, [x, y])
    x = f(x, y)        ->
"""

from __future__ import annotations

import ast

from exportable.syntax.nodes import leaves, walk
from exportable_rules.graph._joins import Obstacle
from exportable_rules.graph.lowering import functions, truth
from exportable_rules.graph.lowering.draft import Draft, Helpers, expression_of, statements_of
from exportable_rules.graph.lowering.exits import own_exits
from exportable_rules.graph.lowering.variables import assigned, changed, live_before, written

NO_BRANCH = "the TorchScript exporter cannot hold a branch; --fix-script moves the export to dynamo, which can"


def lowered(
    draft: Draft, branch: ast.If, bound: set[str], live: set[str], lower: functions.LowerBlock
) -> list[ast.stmt]:
    """Either both arms return, or neither does."""
    if flags := _as_logic(draft, branch, bound):
        return flags
    arms = [branch.body, branch.orelse]
    functions.require_movable(draft, [branch], bound)
    returns = bool(own_exits([branch]))
    if returns and not all(map(leaves, arms)):
        raise Obstacle("one of its arms gives no value")
    results = [] if returns else [name for name in changed([branch]) if name in live]
    if not returns and not results:
        raise Obstacle("it sets nothing that is read later")
    is_one_sided = any(name in draft.lists for name in results)
    for arm in () if returns else arms:
        values = [name if name in bound or name in assigned(arm) else "None" for name in results]
        is_one_sided |= "None" in values
        arm += statements_of("return [{values}]", values=values)
    is_plain = not (is_one_sided or written([branch])) and _gives_tensors(draft, arms, results)
    call = _call(draft, branch.test, arms, bound, lower, is_plain, is_one_sided)
    if returns:
        return statements_of("return {call}", call=call)
    draft.unknown.update(results)
    return [*functions.assignment(results, call), *functions.as_numbers(draft, results)]


def lowered_choice(draft: Draft, choice: ast.IfExp, bound: set[str], lower: functions.LowerBlock) -> ast.expr:
    arms = [statements_of("return {x}", x=value) for value in (choice.body, choice.orelse)]
    functions.require_movable(draft, [*arms[0], *arms[1]], bound)
    call = _call(draft, choice.test, arms, bound, lower, _gives_tensors(draft, arms, []), is_one_sided=False)
    return expression_of("{call}.item()", call=call) if draft.types(choice) == {"int"} else call


def _gives_tensors(draft: Draft, arms: list[list[ast.stmt]], results: list[str]) -> bool:
    if results:
        return all(draft.types_of_variable(name) <= {"tensor"} for name in results)
    values = [node.value for arm in arms for node in walk(*arm) if isinstance(node, ast.Return) and node.value]
    return all(draft.types(part) <= {"tensor"} for value in values for part in getattr(value, "elts", [value]))


def _call(
    draft: Draft,
    test: ast.expr,
    arms: list[list[ast.stmt]],
    bound: set[str],
    lower: functions.LowerBlock,
    is_plain: bool,
    is_one_sided: bool,
) -> ast.expr:
    """`is_plain`: the arms only work out tensors, which `torch.cond` itself may be able to record."""
    if draft.is_torchscript:
        raise Obstacle(NO_BRANCH)
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        test, arms = test.operand, arms[::-1]
    condition = truth.in_graph(draft, test)
    is_outermost = not draft.functions and not draft.depth
    bodies = [lower(arm, bound, set()) for arm in arms]
    names = functions.inputs(draft, bodies, bound)
    both = [draft.define(role, names, body) for role, body in zip(("if", "else"), bodies, strict=True)]
    if not draft.depth:
        draft.other_forms.add(Helpers.GENERAL)
    arguments: list[ast.expr | str] = [condition, *both, f"[{', '.join(names)}]"]
    is_plain = is_plain and "self" not in names  # `torch.cond` takes only tensors and numbers.
    if is_plain and is_outermost and len(draft.functions) == len(both) and draft.helpers is not Helpers.GENERAL:
        draft.is_plain = True
        return expression_of("{cond}({arguments})", arguments=arguments)
    if is_one_sided:
        arguments.append("one_sided=True")
    if draft.depth or draft.helpers is Helpers.GENERAL:  # The function itself may be called from a loop of the graph.
        arguments.append("inner=True")
    return expression_of("{branch}({arguments})", arguments=arguments)


def _as_logic(draft: Draft, branch: ast.If, bound: set[str]) -> list[ast.stmt]:
    """`if test: flag = False` needs no subgraph. Empty for any other branch."""
    flags = {}
    for statement in branch.body:
        match statement:
            case ast.Assign([ast.Name(name)], ast.Constant(bool(value))) if name in bound:
                flags[name] = value
            case _:
                return []
    if branch.orelse or set(flags) & live_before([ast.Expr(branch.test)], set()):
        return []
    draft.unknown.update(flags)
    lines = []
    for name, value in flags.items():
        test = truth.in_graph(draft, branch.test, wanted=value, as_tensor=True)
        lines += statements_of("{flag} = {test} " + ("|" if value else "&") + " {flag}", flag=name, test=test)
    return lines
