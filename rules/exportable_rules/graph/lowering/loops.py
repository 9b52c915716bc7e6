"""Turns a loop without exits into a function for one turn, and a call that records it once.

    for i in range(n):             [h] = _loop(self._forward_turn, 0, n, [h], [x])
        h = f(h, x[i])     ->

Its state is what a turn changes, and a later turn or the code after the loop reads. All else that it reads is shared.
"""

from __future__ import annotations

import ast
from typing import NamedTuple

from exportable.syntax.nodes import called, calls_in, names_in, walk
from exportable_rules.graph._joins import Obstacle
from exportable_rules.graph.lowering import functions
from exportable_rules.graph.lowering.draft import Draft, Helpers, expression_of, original, statements_of
from exportable_rules.graph.lowering.variables import changed, live_before

_NO_CELL = "the TorchScript exporter refuses a recurrent cell in a loop; --fix-script moves the export to dynamo"


class Counted(NamedTuple):
    """`for counter in range(start, stop): body`, which ends early once the flag `going` is false."""

    counter: str
    start: ast.expr
    stop: ast.expr
    body: list[ast.stmt]
    going: str | None
    node: ast.For | ast.While


def lowered(
    draft: Draft, loop: Counted, bound: set[str], live: set[str], lower: functions.LowerBlock
) -> list[ast.stmt]:
    body = loop.body
    functions.require_movable(draft, body, bound)
    require_tensor_indices(draft, loop.counter, body)
    if draft.is_torchscript and any(draft.is_cell(call.func) for call in calls_in(*body)):
        raise Obstacle(_NO_CELL)
    counter = loop.counter
    if counter in live:  # It outlives the loop, so it is state like any other.
        counter = draft.fresh("turn")
        body = [*statements_of("{old} = {new}", old=loop.counter, new=counter), *body]
    carried = live_before(body, set()) - {counter}
    state = [name for name in changed(body) if name in carried | live and name not in (loop.going, counter)]
    if not state:
        raise Obstacle("it sets nothing that is read later")
    state = [loop.going, *state] if loop.going else state
    draft.unknown.update([counter, *state])
    unset = [name for name in state if name not in bound]
    is_first_apart = any(name in carried and _starts_empty(draft, loop, name, unset) for name in state)
    helper = _helper(draft, body, state, unset)
    # The tracer may freeze a length further on, as attention layers do, and only an input that stops early shows that.
    may_be_cut_short = draft.is_torchscript and loop.going and any(_grows(draft, body, name) for name in state)
    if may_be_cut_short and not draft.saw_length_follow_values():
        raise Obstacle("no input stopped early, so a shorter result cannot be checked; export an example that does")

    numbers = functions.as_numbers(draft, [name for name in state if name in carried])
    body = [
        *numbers,
        *lower([*body, *statements_of("return [{state}]", state=state)], {*bound, counter, *state}, set()),
    ]
    shared = [name for name in functions.inputs(draft, [body], bound) if name not in (counter, *state)]
    turn = draft.define("turn", [counter, *state, *shared], body)

    if helper == "loop" and not is_first_apart and _is_plain(draft, loop, state):
        draft.other_forms.add(Helpers.PLAIN)
        helper = "while_loop" if draft.helpers is Helpers.PLAIN else helper

    lines, start = [], loop.start
    values = ["None" if name in unset else name for name in state]
    if is_first_apart:
        if isinstance(loop.node, ast.While) and not isinstance(loop.node.test, ast.Constant):
            raise Obstacle("its state has no value before the first turn, which it may not take")
        arguments: list[ast.expr | str] = [
            start,
            ast.Starred(expression_of("{tensors}([{values}])", values=values), ast.Load()),
            *shared,
        ]
        lines = functions.assignment(state, expression_of("{turn}({arguments})", turn=turn, arguments=arguments))
        start, values = expression_of(str(ast.literal_eval(start) + 1)), state
    text = (
        "{" + helper + "}({turn}, {start}, {stop}, [{values}], [{shared}]" + (", breaks=True)" if loop.going else ")")
    )
    call = expression_of(text, turn=turn, start=start, stop=loop.stop, values=values, shared=shared)
    return [*lines, *functions.assignment(state, call), *functions.as_numbers(draft, [n for n in state if n in live])]


def _is_plain(draft: Draft, loop: Counted, state: list[str]) -> bool:
    """Whether `torch.while_loop` may take it: the only subgraph, which hands on tensors and runs to its end."""
    is_alone = len(draft.functions) == 1 and not draft.depth
    return is_alone and not loop.going and all(draft.types_of_variable(name) <= {"tensor"} for name in state)


def _starts_empty(draft: Draft, loop: Counted, name: str, unset: list[str]) -> bool:
    """Whether the first turn makes this part of the state. That turn then runs before the loop."""
    if name in unset:
        return name not in draft.lists
    return "none" in draft.types_of_variable(name, original(loop.node))


def _helper(draft: Draft, body: list[ast.stmt], state: list[str], unset: list[str]) -> str:
    if draft.is_torchscript:
        return "scripted_loop"
    if unset or any(_changes_shape(draft, body, name) for name in state):
        return "growing_loop"
    draft.other_forms.add(Helpers.GENERAL)
    return "growing_loop" if draft.helpers is Helpers.GENERAL else "loop"


def _changes_shape(draft: Draft, body: list[ast.stmt], name: str) -> bool:
    """Whether a variable grows, or starts as a number and becomes a tensor."""
    is_number_at_first = any(draft.types(value) & {"int", "float"} for value in draft.first_values(name))
    return _grows(draft, body, name) or (is_number_at_first and "tensor" in draft.types_of_variable(name))


def _grows(draft: Draft, body: list[ast.stmt], name: str) -> bool:
    """Whether a variable is a list, or is joined to itself."""
    if name in draft.lists:
        return True
    assignments = [node for node in walk(*body) if isinstance(node, ast.Assign) and name in names_in(*node.targets)]
    return any(called(node.value) in ("cat", "concat") and name in names_in(node.value) for node in assignments)


def require_tensor_indices(draft: Draft, counter: str, body: list[ast.stmt]) -> None:
    """The graph can index only a tensor by its counter, and not a list of layers or of tensors."""
    for node in walk(*body):
        if not isinstance(node, ast.Subscript) or counter not in names_in(node.slice):
            continue
        if draft.types(node.value) - {"tensor"} and not draft.is_tensor(node.value):
            raise draft.obstacle(node)
