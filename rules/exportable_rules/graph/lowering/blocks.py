"""Walks the copy from its first statement to its last, and lowers each branch and loop that the graph must decide."""

from __future__ import annotations

import ast
from functools import partial

from exportable.facts.branches.fork import Fork
from exportable.facts.checks import looks_like_a_message
from exportable.facts.dependence import Dependence
from exportable.syntax.nodes import COMPREHENSIONS, blocks, children, statements, walk
from exportable_rules.graph._joins import Obstacle
from exportable_rules.graph._loops import length_varies
from exportable_rules.graph.lowering import branches, loops, truth, writes
from exportable_rules.graph.lowering.draft import Draft, expression_of, original, rewritten, statements_of
from exportable_rules.graph.lowering.exits import LoopExits, own_exits, with_rest
from exportable_rules.graph.lowering.headers import Header
from exportable_rules.graph.lowering.variables import assigned, live_before

_NO_LIMIT = "2**62"
"""The number of turns of a `while` loop, which only its flag ends."""


def lowered_block(draft: Draft, block: list[ast.stmt], bound: set[str], live: set[str]) -> list[ast.stmt]:
    """`bound` has the variables that have a value before the block, and `live` those that are read after it."""
    done: list[ast.stmt] = []
    pending = list(block)
    while pending:
        statement = pending.pop(0)
        known = bound | set(assigned(done))
        if isinstance(statement, (ast.For, ast.While)):
            done += _loop(draft, statement, pending, known, live)
        elif isinstance(statement, ast.If):
            done += _branch(draft, statement, pending, known, live)
        elif isinstance(statement, ast.With):
            statement.body = lowered_block(draft, statement.body, known, live_before(pending, live))
            done.append(statement)
        elif not (_only_tells(statement) and (draft.depth or draft.reads_unknown(statement))):
            done.append(_simple(draft, statement, known))
    return done


def _subgraph(draft: Draft, block: list[ast.stmt], bound: set[str], live: set[str]) -> list[ast.stmt]:
    draft.depth += 1
    body = lowered_block(draft, block, bound, live)
    draft.depth -= 1
    return body


def _only_tells(statement: ast.stmt) -> bool:
    """A check or a message, for which a graph has no place."""
    if isinstance(statement, ast.If):
        return not statement.orelse and (_raises(statement.body) or all(map(_only_tells, statement.body)))
    return isinstance(statement, (ast.Assert, ast.Pass, ast.Delete)) or looks_like_a_message(statement)


def _raises(arm: list[ast.stmt]) -> bool:
    return bool(arm) and isinstance(arm[-1], ast.Raise)


def _simple(draft: Draft, statement: ast.stmt, bound: set[str]) -> ast.stmt:
    while choice := next((node for node in _choices(statement) if _must_be_decided(draft, node)), None):
        own = [node.target for node in walk(statement) if isinstance(node, ast.comprehension)]
        call = branches.lowered_choice(draft, choice, bound | set(assigned(own)), partial(_subgraph, draft))
        rewritten([statement], lambda node, old=choice, new=call: new if node is old else node)  # type: ignore[misc]
    statement = writes.respelled(draft, statement)
    if isinstance(statement, (ast.Assign, ast.AugAssign)) and draft.reads_unknown(statement.value):
        draft.unknown.update(assigned([statement]))
    return statement


def _choices(node: ast.AST) -> list[ast.IfExp]:
    """The conditional expressions in a statement, outermost first."""
    inner = [] if isinstance(node, ast.Lambda) else [each for child in children(node) for each in _choices(child)]
    return [node, *inner] if isinstance(node, ast.IfExp) else inner


def _must_be_decided(draft: Draft, branch: ast.If | ast.IfExp | ast.While) -> bool:
    """Whether the graph must hold this test. Outside the root, that is left to the test's own finding if it can be."""
    found = original(branch)
    if found is draft.root or draft.reads_unknown(branch.test):
        return True
    if not draft.depth:
        return False
    if isinstance(found, (ast.If, ast.IfExp)) and draft.dependence(branch.test) is Dependence.SIZE:
        return Fork(draft.code, found).run_took(True) and Fork(draft.code, found).run_took(False)
    return bool(draft.dependence(branch.test))


def _branch(draft: Draft, branch: ast.If, rest: list[ast.stmt], bound: set[str], live: set[str]) -> list[ast.stmt]:
    """It takes from `rest` the statements that become part of an arm."""
    returns = any(isinstance(each, ast.Return) for each in own_exits([branch]))
    if returns and _decides_an_exit(draft, [branch]):
        with_rest(branch, rest)
        rest.clear()
    live = live_before(rest, live)
    if not _must_be_decided(draft, branch):
        branch.body, branch.orelse = (lowered_block(draft, arm, bound, live) for arm in (branch.body, branch.orelse))
        return [branch]
    if _only_tells(branch):
        return []
    if _raises(branch.body) or _raises(branch.orelse):
        return lowered_block(draft, branch.orelse if _raises(branch.body) else branch.body, bound, live)
    return branches.lowered(draft, branch, bound, live, partial(_subgraph, draft))


def _decides_an_exit(draft: Draft, block: list[ast.stmt]) -> bool:
    """Whether the graph decides if one of the block's exits is taken."""
    exits = own_exits(block)
    for statement in statements(block):
        if any(each in exits for each in own_exits([statement])) and blocks(statement):
            if original(statement) is draft.root:
                return True
            if isinstance(statement, ast.If) and _must_be_decided(draft, statement):
                return True
    return False


def _loop(
    draft: Draft, loop: ast.For | ast.While, rest: list[ast.stmt], bound: set[str], live: set[str]
) -> list[ast.stmt]:
    """It puts in front of `rest` what must be done after the loop."""
    has_open_length = _has_open_length(draft, loop)
    if not has_open_length and not _decides_an_exit(draft, loop.body):
        inside = bound | set(assigned([loop.target] if isinstance(loop, ast.For) else []))
        loop.body = lowered_block(draft, loop.body, inside, live_before([loop, *rest], live))
        return [loop]
    exits = LoopExits(draft, loop, rest)
    header = _header(draft, loop, exits, has_open_length) if isinstance(loop, ast.For) else None
    if isinstance(loop, ast.While):
        counted, before = _counted_while(draft, loop, exits)
    elif header:
        body = [*header.first, *exits.body(loop.body), *header.last]
        counted = loops.Counted(header.counter, header.start, header.stop, body, exits.going, loop)
        before = [*header.before, *_set_going(exits)]
    else:  # The loop stays in Python, as over a list of layers, and each turn asks whether it is still wanted.
        body = exits.body(loop.body)
        loop.body = [ast.If(expression_of(exits.going), body, [])] if exits.going else body
        rest[:0] = [*exits.before, *_set_going(exits), loop, *_afterwards(loop, exits)]
        return []
    before += exits.before
    rest[:0] = _afterwards(loop, exits)
    bound = bound | set(assigned(before))
    return [*before, *loops.lowered(draft, counted, bound, live_before(rest, live), partial(_subgraph, draft))]


def _header(draft: Draft, loop: ast.For, exits: LoopExits, has_open_length: bool) -> Header | None:
    """None for a loop of fixed length that need not, or cannot, be a loop of the graph."""
    if has_open_length:
        return Header(draft, loop)
    try:
        header = Header(draft, loop)
        loops.require_tensor_indices(draft, header.counter, loop.body)
    except Obstacle:
        return None
    return header if exits.going else None


def _set_going(exits: LoopExits) -> list[ast.stmt]:
    return statements_of("{going} = True", going=exits.going) if exits.going else []


def _afterwards(loop: ast.For | ast.While, exits: LoopExits) -> list[ast.stmt]:
    otherwise, loop.orelse = loop.orelse, []
    if otherwise and isinstance(loop, ast.While):
        raise Obstacle("it has an `else`")
    if otherwise and exits.going:
        otherwise = [ast.If(expression_of(exits.going), otherwise, [])]
    return [*exits.after, *otherwise]


def _counted_while(draft: Draft, loop: ast.While, exits: LoopExits) -> tuple[loops.Counted, list[ast.stmt]]:
    assert exits.going is not None
    draft.unknown.update(assigned(loop.body))
    asking = statements_of("{going} = {test}", going=exits.going, test=truth.in_graph(draft, loop.test))
    body = exits.body(loop.body, [] if isinstance(loop.test, ast.Constant) else asking)
    start, stop = expression_of("0"), expression_of(_NO_LIMIT)
    return loops.Counted(draft.fresh("turn"), start, stop, body, exits.going, loop), asking


def _has_open_length(draft: Draft, loop: ast.For | ast.While) -> bool:
    found = original(loop)
    if isinstance(loop, ast.While):
        return _must_be_decided(draft, loop) or _decides_an_exit(draft, loop.body)
    if found is draft.root:
        return True
    iterated = original(loop.iter)
    is_ours = draft.depth > 0 or isinstance(found, COMPREHENSIONS) or _decides_an_exit(draft, loop.body)
    if is_ours and isinstance(iterated, ast.expr) and length_varies(draft.code, iterated):
        return True
    ranges = [node for node in walk(loop.iter) if isinstance(node, ast.Call) and ast.unparse(node.func) == "range"]
    reads_a_list = any(isinstance(node, ast.Name) and node.id in draft.lists for node in walk(loop.iter))
    return reads_a_list or any(map(draft.reads_unknown, ranges))
