"""What follows about sizes once the outcome of a test is known."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from operator import eq, mod, not_

from exportable.facts.sizes.signs import plainly_not_negative
from exportable.facts.sizes.terms import ONE, ZERO, Term, constant, remainder, symbol

TRUE, FALSE = symbol("true"), symbol("false")


def dimension(tensor: Term, axis: int) -> Term:
    return symbol("dimension", tensor, constant(axis))


def shape(tensor: Term, start: int | None = None, stop: int | None = None) -> Term:
    """`tensor.shape[start:stop]`."""
    return symbol("shape", tensor, label=f"{start or ''}:{'' if stop is None else stop}")


def bounds(of_shape: Term) -> slice:
    return slice(*(int(bound) if bound else None for bound in of_shape.value.split(":")))


def items(sequence: Term, ranks: Mapping[Term, int], length: int | None = None) -> tuple[Term, ...] | None:
    """The elements of a sequence whose length is known, or is given."""
    if not sequence.is_atom:
        return None
    if sequence.function == "tuple":
        return None if any(part.operands("spread") for part in sequence.args) else sequence.args
    if sequence.function != "shape":
        return None if length is None else tuple(symbol("item", sequence, constant(i)) for i in range(length))
    [tensor], cut = sequence.args, bounds(sequence)
    start, stop = cut.start or 0, cut.stop
    if tensor in ranks:
        axes = range(-ranks[tensor], 0)[cut]
    elif (start < 0 and (stop or 0) <= 0) or (stop is not None and min(start, stop) >= 0):
        axes = range(start, stop or 0)
    elif length is not None and start >= 0 and stop is None:
        axes = range(-length, 0) if start else range(length)
    else:
        return None
    return tuple(dimension(tensor, axis) for axis in axes)


class Known:
    """The consequences of `condition` having the value `truth`. What it cannot show, it denies.

    `floored` are terms that are not negative, though their form does not show it.
    """

    def __init__(self, condition: Term, truth: bool, ranks: Mapping[Term, int], floored: Sequence[Term] = ()) -> None:
        self.condition, self.truth, self._floored = condition, truth, floored
        self.ranks = dict(ranks)
        self._values: dict[Term, Term] = {}
        self._at_most_zero: list[Term] = []
        self._not_zero: list[Term] = []
        equal: list[tuple[Term, Term]] = []
        for literal, holds in _literals(condition, truth):
            if pair := literal.operands(eq):
                if holds:
                    equal += self._pairs(*pair)
                else:
                    self._not_zero.append(pair[0] - pair[1])
            elif part := literal.operands("positive"):
                self._at_most_zero.append(ONE - part[0] if holds else part[0])
            elif holds:
                self._not_zero.append(literal)
            else:
                equal.append((literal, ZERO))
        for left, right in equal:
            self._learn_zero(left - right)
        for term in self._at_most_zero:
            if term in floored or plainly_not_negative(self.simplified(term)):
                self._learn_zero(term)
        for term in self._not_zero:  # a parity that is not 1 is 0
            parity = (self.simplified(term) + ONE).operands(mod)
            if parity and parity[1].number == 2:
                self._learn_zero(term + ONE)

    def with_rank(self, tensor: Term, rank: int) -> Known:
        return Known(self.condition, self.truth, {**self.ranks, tensor: rank}, self._floored)

    def _pairs(self, left: Term, right: Term) -> list[tuple[Term, Term]]:
        for first, second in ((left, right), (right, left)):
            if (ours := items(first, self.ranks)) is not None:
                if (tensor := second.operands("shape")) and bounds(second).stop is None:
                    start = bounds(second).start or 0
                    if start >= 0:
                        self.ranks.setdefault(tensor[0], start + len(ours))
                theirs = items(second, self.ranks, len(ours))
                return list(zip(ours, theirs or (), strict=False))
        return [(left, right)]

    def _learn_zero(self, term: Term) -> None:
        term = self.simplified(term)
        if not term.offset and all(len(monomial) == 1 for monomial in term.summands) and plainly_not_negative(term):
            for factor in term.factors():
                self._define(factor, ZERO)
            return
        solvable = [(m[0], factor) for m, factor in term.summands.items() if len(m) == 1 and abs(factor) == 1]
        for unknown, sign in sorted(solvable, key=lambda item: (item[0].function is not mod, item[0].value or "")):
            value = unknown - term * constant(sign)
            if unknown not in value.subterms():
                self._define(unknown, value)
                return

    def _define(self, unknown: Term, value: Term) -> None:
        self._values = {key: old.rewritten({unknown: value}.get) for key, old in self._values.items()}
        self._values[unknown] = value
        if value == ZERO and unknown.function is mod:
            if (opposite := remainder(-unknown.args[0], unknown.args[1])).is_atom:
                self._values[opposite] = ZERO
        elif value == ZERO and unknown.function is max:
            for part in filter(plainly_not_negative, unknown.args):
                self._learn_zero(part)

    def simplified(self, term: Term) -> Term:
        return term.rewritten(self._value)

    def _value(self, old: Term) -> Term | None:
        if old.function == "dimension" and (rank := self.ranks.get(old.args[0])) and (old.args[1].number or 0) >= 0:
            counted_from_end = dimension(old.args[0], (old.args[1].number or 0) - rank)
            return self._values.get(counted_from_end, counted_from_end)
        return self._values.get(old)

    def is_zero(self, term: Term) -> bool:
        term = self.simplified(term)
        return term == ZERO or (self._not_negative(term) and self._not_negative(-term))

    def is_not_negative(self, term: Term) -> bool:
        return self._not_negative(self.simplified(term))

    def is_positive(self, term: Term) -> bool:
        term = self.simplified(term)
        not_zero = any(self.simplified(known) in (term, -term) for known in self._not_zero)
        return self._not_negative(term - ONE) or (not_zero and self._not_negative(term))

    def _not_negative(self, term: Term) -> bool:
        if parts := term.operands(max):
            return any(map(self._not_negative, parts))
        if parts := (-term).operands(max):
            return all(self._not_negative(-part) for part in parts)
        slack = [ZERO, *map(self.simplified, self._at_most_zero)]
        return any(plainly_not_negative(term + known) for known in slack)

    def decides(self, condition: Term) -> bool | None:
        """The outcome of another test."""
        if condition in (TRUE, FALSE, self.condition):
            return self.truth if condition == self.condition else condition == TRUE
        if part := condition.operands(not_):
            return None if (inner := self.decides(part[0])) is None else not inner
        if part := condition.operands("positive"):
            return self.is_positive(part[0]) or (False if self.is_not_negative(-part[0]) else None)
        if pair := condition.operands(eq):
            return self.is_zero(pair[0] - pair[1]) or None
        return False if self.is_zero(condition) else None


def _literals(condition: Term, truth: bool) -> Iterator[tuple[Term, bool]]:
    if part := condition.operands(not_):
        yield from _literals(part[0], not truth)
    elif parts := condition.operands("all" if truth else "any"):
        for inner in parts:
            yield from _literals(inner, truth)
    else:
        yield condition, truth
