"""An `if` statement, an early return and a conditional expression, seen as one thing: a test and two arms."""

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import eq, mod, not_
from typing import NamedTuple

from exportable.facts.checks import is_message, looks_like_a_message
from exportable.facts.code import Code, once_per_node
from exportable.facts.dependence import CHANNELS, Dependence, dependence
from exportable.facts.sizes.symbolic import Reader
from exportable.facts.sizes.terms import Term
from exportable.syntax.guard import is_export_arm, mentions_guard
from exportable.syntax.liveness import live_parts
from exportable.syntax.nodes import (
    FUNCTIONS,
    blocks,
    contains,
    integer,
    is_store,
    last_name,
    leaves,
    names_in,
    start,
    walk,
)

_LONGEST_CHAIN = 12
"""Arms of an `if ... elif`. The fix of one arm has to account for the others, so its time and length grow with them."""
_USUAL_CHANNEL_COUNTS = (2, 3, 4)


class Operands(NamedTuple):
    """The operands of a test. For `self.pad and h % 8`, `fixed` is `[self.pad]` and `varying` is `[h % 8]`."""

    fixed: list[ast.expr]
    """Those that are the same for every input."""
    varying: list[ast.expr]
    """Those that depend on the input."""


@dataclass(frozen=True)
class Fork:
    """A branch. Throughout, `truth` is an outcome of its test: True stands for the body, and False for the `else`."""

    code: Code
    node: ast.If | ast.IfExp

    @property
    def test(self) -> ast.expr:
        return self.node.test

    @cached_property
    def dependence(self) -> Dependence:
        return dependence(self.code, self.test)

    @cached_property
    def reader(self) -> Reader:
        """The symbolic value that each name has at the test."""
        return reader_at(self.code, self.node)

    def arm(self, truth: bool) -> list[ast.stmt]:
        """The statements that run for just this outcome.

        After `if a: return x`, the rest of the block is the arm for False. An arm of a conditional expression is given
        as a made-up `return` of its value.
        """
        node = self.node
        if isinstance(node, ast.IfExp):
            value = node.body if truth else node.orelse
            return [ast.copy_location(ast.Return(value), value)]
        own, other = (node.body, node.orelse) if truth else (node.orelse, node.body)
        if leaves(own) or not leaves(other):
            return own
        following = list(own)
        holder: ast.AST | None = node
        while isinstance(holder, ast.If):
            following += (later := self.code.after(holder))
            holder = None if leaves(later) else self.code.parent(holder)
        return following

    def _operands(self, truth: bool) -> list[ast.expr]:
        """The operands of the `and` (for True) or `or` (for False) that must all agree for this outcome."""
        test, joining = self.test, ast.And if truth else ast.Or
        return test.values if isinstance(test, ast.BoolOp) and isinstance(test.op, joining) else [test]

    def split(self, truth: bool, varies: Callable[[ast.expr], object] | None = None) -> Operands:
        """The operands that must all agree for an outcome, by whether they depend on the input, or else `varies`."""
        operands = self._operands(truth)
        varying = [each for each in operands if (varies(each) if varies else dependence(self.code, each))]
        return Operands([each for each in operands if each not in varying], varying)

    def condition(self, truth: bool) -> Term:
        """The part of the test that depends on the input, as a symbolic term: `h % 8` for `self.pad and h % 8`."""
        varying = self.split(truth).varying
        joined = ast.copy_location(ast.BoolOp(ast.And() if truth else ast.Or(), varying), self.test)
        return self.reader.term(varying[0] if len(varying) == 1 else joined)

    @cached_property
    def is_editable(self) -> bool:
        """Whether a fix may skip the test or repeat it: it has no side effect, and is in no long chain of `elif`s."""
        return self.code.is_pure(self.test) and not self.is_in_long_chain

    @property
    def is_in_long_chain(self) -> bool:
        return _chain_length(self.node, self.code) > _LONGEST_CHAIN

    def can_force(self, truth: bool) -> bool:
        """Whether a run can try a fix that always takes this arm.

        The test must depend on the input and bind no name. And the run must have taken the other arm: only on those
        inputs can it show that this arm gives the same.
        """
        binds_a_name = any(isinstance(part, ast.NamedExpr) for part in walk(self.test))
        return not binds_a_name and bool(self.split(truth).varying) and self.run_took(not truth)

    def run_took(self, truth: bool) -> bool:
        """Whether a watched run had this outcome."""
        seen = self.code.seen(self.test)
        if seen and seen.values:
            return any(bool(value) is truth for value in seen.values)
        if isinstance(self.node, ast.IfExp):
            return self.code.seen(self.node.body if truth else self.node.orelse) is not None
        return any(map(self.code.ran, self.arm(truth)[:1]))

    @property
    def only_logs(self) -> bool:
        node = self.node
        return isinstance(node, ast.If) and not node.orelse and all(map(looks_like_a_message, node.body))

    @property
    def has_unproven_messages(self) -> bool:
        """Whether an arm has a call that only its name shows to be a message."""
        statements = [part for part in walk(*self.arm(True), *self.arm(False)) if isinstance(part, ast.Expr)]
        return any(looks_like_a_message(each) and not is_message(each, self.code) for each in statements)

    @cached_property
    def general_outcome(self) -> bool | None:
        """The outcome that nearly all sizes give, if there is one.

        That is False for `h == 1` and True for `h != 1`. It is None for `h % 2 == 0` and for `h < 8`.
        """
        return _general_outcome(self.reader.term(self.test))

    @property
    def is_about_channels(self) -> bool:
        """Whether, without a run, the test seems to compare a count of channels, which is taken to be fixed."""
        if self.code.watched:
            return False
        sides = [
            side for part in walk(self.test) if isinstance(part, ast.Compare) for side in (part.left, *part.comparators)
        ]
        return any(integer(side) in _USUAL_CHANNEL_COUNTS or CHANNELS.search(last_name(side) or "") for side in sides)

    def is_bound(self, name: str) -> bool | None:
        """Whether a local name has a value before the branch; None where that depends on the path."""
        code, statement = self.code, self.code.statement(self.node)
        function = code.function(statement)
        bindings = code.bindings(function, name) if function else []
        earlier = [each for each in bindings if each.kind == "parameter" or start(each.node) < start(statement)]
        loops = [holder for holder in code.ancestors(statement) if isinstance(holder, ast.For)]
        if any(each.kind == "parameter" for each in earlier) or any(name in names_in(loop.target) for loop in loops):
            return True
        return binds(code.dominators(statement), name) or (None if earlier else False)

    def is_read_later(self, name: str) -> bool:
        """Whether an export, once past the branch, reads what either arm may have assigned to a name."""
        arms = [*self.arm(True), *self.arm(False)]
        stores = [part for part in walk(*arms) if isinstance(part, ast.Name) and part.id == name and is_store(part)]
        return any(
            _is_live(self.code, use) and (start(use) < start(store) or not any(contains(s, use) for s in arms))
            for store in stores
            for use in self.code.uses(store)
            if not (use is store and not self._in_loop)
        )

    @cached_property
    def _in_loop(self) -> bool:
        return any(isinstance(holder, (ast.For, ast.While)) for holder in self.code.ancestors(self.node))


@once_per_node
def fork_at(code: Code, node: ast.If | ast.IfExp) -> Fork | None:
    """The branch at a node, or None where no rule about branches has anything to report."""
    # The test has one outcome in every export, or already says what an export does.
    if code.during_export(node.test) is not None or mentions_guard(node.test):
        return None
    # TorchScript compiles both arms.
    if code.scripted(node):
        return None
    if _is_left_by_a_fix(code, node):
        return None
    # An arm that only raises or asserts is a check, which has a rule of its own.
    if isinstance(node, ast.If) and any(map(_only_checks, (node.body, node.orelse))):
        return None
    return Fork(code, node) if code.function(node) else None


def _chain_length(node: ast.AST, code: Code) -> int:
    """The number of arms of the `if ... elif` that a node is part of, counted to just past the limit."""
    chain = [node]
    while len(chain) <= _LONGEST_CHAIN and getattr(above := code.parent(chain[0]), "orelse", None) == chain[:1]:
        chain.insert(0, above or node)
    while len(chain) <= _LONGEST_CHAIN and isinstance(last := chain[-1], ast.If) and len(last.orelse) == 1:
        chain.append(last.orelse[0])
    return len(chain)


def reader_at(code: Code, node: ast.expr | ast.stmt) -> Reader:
    """The symbolic value that each name has where a node is evaluated."""
    statement = code.statement(node)
    reader = Reader.at(code.function(node) or statement, statement)
    for holder in code.ancestors(node):
        if isinstance(holder, ast.stmt):
            break
        for clause in getattr(holder, "generators", ()):
            reader.forget(clause.target)
        if isinstance(holder, ast.Lambda):
            reader = Reader()
    return reader


def binds(block: Sequence[ast.stmt], name: str) -> bool:
    """Whether every path through some statements assigns a name."""
    for statement in block:
        if isinstance(statement, ast.If):
            if all(binds(arm, name) or leaves(arm) for arm in (statement.body, statement.orelse)):
                return True
        elif isinstance(statement, ast.With) and binds(statement.body, name):
            return True
        if isinstance(statement, (ast.Assign, ast.AugAssign, ast.AnnAssign)) and name in stored([statement]):
            return True
    return False


def stored(block: Sequence[ast.stmt]) -> set[str]:
    """The names that some statements may assign."""
    return {part.id for part in walk(*block) if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)}


def _is_left_by_a_fix(code: Code, node: ast.If | ast.IfExp) -> bool:
    """Whether this is the original branch, behind the arm for export that an earlier fix added:

        if exporting() and self.pad: ...
        elif self.pad and h % 8: ...

    An export gets to the second test only where `self.pad` is false, and so never takes its arm.
    """
    holder = code.parent(node)
    if isinstance(node, ast.IfExp):
        return isinstance(holder, ast.IfExp) and holder.orelse is node and mentions_guard(holder.test)
    earlier = [each for each in code.before(node)[-1:] if isinstance(each, ast.If) and leaves(each.body)]
    earlier += [holder] if isinstance(holder, ast.If) and holder.orelse == [node] else []
    return any(is_export_arm(each.test, node.test) for each in earlier)


def _only_checks(block: Sequence[ast.stmt]) -> bool:
    checks = [isinstance(s, ast.Assert) or (isinstance(s, ast.If) and all(map(_only_checks, blocks(s)))) for s in block]
    return bool(block) and (isinstance(block[-1], ast.Raise) or all(checks))


def is_aside(statement: ast.stmt, code: Code) -> bool:
    """Whether a statement adds nothing to the graph: a check, a message, or code that an export does not run."""
    is_skipped = isinstance(statement, ast.If) and code.during_export(statement.test) is False and not statement.orelse
    return is_skipped or looks_like_a_message(statement) or isinstance(statement, ast.Assert)


def _general_outcome(condition: Term) -> bool | None:
    if part := condition.operands(not_):
        return None if (inner := _general_outcome(part[0])) is None else not inner
    if parts := condition.operands("any") or condition.operands("all"):
        outcomes = {_general_outcome(part) for part in parts} - {None}
        return outcomes.pop() if len(outcomes) == 1 else None
    if pair := condition.operands(eq):
        return None if any(map(_is_remainder_by_two, pair)) else False
    return None


def _is_remainder_by_two(term: Term) -> bool:
    operands = term.operands(mod)
    return operands[1].number == 2 if operands else False


def _is_live(code: Code, node: ast.AST) -> bool:
    """Whether an export can evaluate a node, by the guards around it."""
    for holder in code.ancestors(node):
        if isinstance(holder, FUNCTIONS):
            break
        if isinstance(holder, (ast.If, ast.IfExp, ast.BoolOp)) and node not in live_parts(holder, code.exporter):
            return False
        node = holder
    return True
