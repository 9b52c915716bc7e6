"""Proves that one arm of a branch on sizes gives what the other would have, so that an export can always take it."""

import ast
from collections.abc import Callable, Collection
from operator import mod
from typing import NamedTuple

from exportable.facts.branches.fork import Fork
from exportable.facts.branches.no_ops import PAD, PAD_LAYERS, Arm
from exportable.facts.code import Code
from exportable.facts.sizes.constraints import Known
from exportable.facts.sizes.signs import is_floored
from exportable.facts.sizes.symbolic import NOTHING
from exportable.facts.sizes.terms import Term
from exportable.syntax.nodes import calls_in, last_name, start, walk

_MOST_AMOUNTS = 8


class Identity(NamedTuple):
    truth: bool
    """The outcome whose arm serves for both."""
    arm: Arm
    zeroed: tuple[ast.expr, ...]
    """The amounts that must first be made 0 for the other outcome."""


def identity(fork: Fork) -> Identity | None:
    for truth in (True, False):
        if not fork.split(truth).varying or not reshapes(fork, truth):
            continue
        names = [name for name in walk(fork.test) if isinstance(name, ast.Name) and is_floored(fork.code, name)]
        known = Known(fork.condition(truth), not truth, fork.reader.ranks, [*map(fork.reader.term, names)])
        other = _run(fork, not truth, known)
        if other.stops:
            continue
        arm = _run(fork, truth, known)
        zeroed = list(dict.fromkeys(arm.amounts))[:_MOST_AMOUNTS]
        if not _agree(fork, _run(fork, truth, known, zeroed), other):
            continue
        for amount in reversed(zeroed.copy()):
            if _agree(fork, _run(fork, truth, known, set(zeroed) - {amount}), other):
                zeroed.remove(amount)
        if (arm := _run(fork, truth, known, zeroed)).steps:
            return Identity(truth, arm, tuple(zeroed))
    return None


def fills_up(fork: Fork, truth: bool, term: Callable[[ast.expr], Term], amount: ast.expr) -> bool:
    """Whether an amount is `k - n % k`, in the arm that is taken just where there is a remainder."""
    if not (isinstance(amount, ast.BinOp) and isinstance(amount.op, ast.Sub)):
        return False
    rest = term(amount.right)
    taken, skipped = (Known(fork.condition(truth), outcome, fork.reader.ranks) for outcome in (truth, not truth))
    of_modulus = (rest.operands(mod) or (None, None))[1] == term(amount.left)
    return of_modulus and taken.is_positive(rest) and skipped.is_zero(rest)


def reshapes(fork: Fork, truth: bool) -> bool:
    """A quick look for a pad, crop or resize."""
    arm = fork.arm(truth)
    return any(isinstance(part, ast.Slice) for part in walk(*arm)) or any(
        _names_a_reshaping(fork, c) for c in calls_in(*arm)
    )


def _names_a_reshaping(fork: Fork, call: ast.Call) -> bool:
    name = (fork.code.qualified(call.func) or last_name(call.func) or "").lower().rpartition(".")[2]
    return any(word in name for word in ("pad", "interpolate", "upsample", "cat", "contiguous"))


def _run(fork: Fork, truth: bool, known: Known, zeroed: Collection[ast.expr] = ()) -> Arm:
    def was_float32(tensor: ast.expr) -> bool:
        seen = fork.code.seen(tensor)
        return seen is not None and seen.dtypes == {"float32"}

    arm = Arm(fork.reader, known, fork.code.qualified, zeroed, _follows_a_pad(fork), was_float32)
    arm.run(fork.arm(truth))
    return arm


def _follows_a_pad(fork: Fork) -> bool:
    calls = calls_in(fork.code.function(fork.node) or fork.node)
    return any(_pads(fork.code, call) for call in calls if start(call) < start(fork.node))


def _pads(code: Code, call: ast.Call, depth: int = 0) -> bool:
    if code.qualified(call.func) in (PAD, *PAD_LAYERS):
        return True
    if any(each.code.qualified(each.call.func) in PAD_LAYERS for each in code.value(call.func).built):
        return True
    callees = code.callees(call) if depth < 2 else []
    return any(_pads(other, inner, depth + 1) for other, function in callees for inner in calls_in(function))


def _agree(fork: Fork, first: Arm, second: Arm) -> bool:
    known = first.known
    results = [known.simplified(arm.result or NOTHING) for arm in (first, second)]
    effects = [[known.simplified(effect) for effect in arm.effects] for arm in (first, second)]
    if results[0] != results[1] or effects[0] != effects[1]:
        return False
    for name in {*first.names, *second.names}:
        ours, theirs = (arm.term(ast.Name(name)) for arm in (first, second))
        if ours != theirs and not known.is_zero(ours - theirs) and ("." in name or fork.is_read_later(name)):
            return False
    return True
