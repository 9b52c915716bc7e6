"""The algebra of sizes: one kind of expression, whether it comes from the source, from a run or from dynamo.

`Term(function, args)` records an operation as it was made, which keeps the rounding of floats. The operators `+`, `-`
and `*`, with `quotient`, `remainder`, `largest` and `smallest`, are for integers. They give a normal form, a polynomial
over atoms, so that two spellings of one amount are the same term.

SymPy would do this too, but importing it takes longer than a whole `check`.
"""

from __future__ import annotations

import itertools
import math
import operator
import weakref
from collections import Counter
from typing import Any, Callable, Iterable, Iterator, Sequence, Tuple

Point = Tuple[int, ...]
"""A size for each dynamic axis."""
Monomial = Tuple["Term", ...]
"""The atoms that are multiplied."""

AXIS = "axis"
"""The symbol for a dynamic axis. Its value is the axis's place in a `Point`."""
FROM_VALUES = "from values"
"""The symbol for a size that the values of the inputs decide."""
_MOST_SUMMANDS = 24  # a bigger product stays unexpanded


def total(*numbers: Any) -> Any:
    return sum(numbers)


def product(*numbers: Any) -> Any:
    return math.prod(numbers)


class Term:
    """An expression. Equal ones are the same object, so comparing and hashing them takes no time.

    | `function` | The term is | `value` |
    | --- | --- | --- |
    | None | a constant | the constant |
    | a callable | that function of `args` | a note for whoever evaluates it, if any |
    | a string | a symbol, such as a name, an axis or a tensor's dimension | what tells it from others of its kind |
    """

    __slots__ = ("__weakref__", "_serial", "_summands", "args", "axes", "function", "symbols", "value")
    function: Any
    args: tuple[Term, ...]
    value: Any
    axes: frozenset[int]
    """The dynamic axes that it depends on."""
    symbols: frozenset[str]
    """The kinds of symbol in it, other than axes."""
    _serial: int
    _summands: dict[Monomial, int] | None

    def __new__(cls, function: Any, args: Iterable[Term] = (), value: Any = None) -> Term:
        args = tuple(args)
        key = function, args, _key(value)
        known = _TERMS.get(key)
        if known is not None:
            return known
        term = super().__new__(cls)
        term.function, term.args, term.value = function, args, value
        term._serial, term._summands = next(_SERIALS), None
        term.axes = term.symbols = _NONE
        if isinstance(function, str):
            if function == AXIS:
                term.axes = frozenset([value])
            else:
                term.symbols = frozenset([function])
        for arg in args:
            term.axes, term.symbols = term.axes | arg.axes, term.symbols | arg.symbols
        return _TERMS.setdefault(key, term)

    def __reduce__(self) -> tuple[Any, ...]:
        return Term, (self.function, self.args, self.value)

    def __repr__(self) -> str:
        if self.function is None:
            return repr(self.value)
        parts = [*self.args] if self.value is None else [*self.args, self.value]
        return f"{getattr(self.function, '__name__', self.function)}({', '.join(map(repr, parts))})"

    # Its structure

    @property
    def axis(self) -> int | None:
        """The number of the axis, if the term is nothing more."""
        return self.value if self.function == AXIS else None

    @property
    def number(self) -> int | None:
        """The value of an integer constant."""
        return self.value if self.function is None and type(self.value) is int else None

    @property
    def is_unknown(self) -> bool:
        """Whether the sizes of the axes are too little to work it out."""
        return bool(self.symbols)

    @property
    def needs_values(self) -> bool:
        return FROM_VALUES in self.symbols

    def operands(self, function: Any) -> tuple[Term, ...] | None:
        """The arguments, if the term is a call of this function or a symbol of this kind."""
        return self.args if self.function == function else None

    def subterms(self) -> list[Term]:
        """The term and all that it is made of, each once, outermost first."""
        found, known = [self], {self}
        for term in found:
            new = [arg for arg in dict.fromkeys(term.args) if arg not in known]
            found += new
            known.update(new)
        return found

    def values_at(self, points: Sequence[Point]) -> list[Any]:
        """Its value at each point. It must not be unknown."""
        if self.function is None:
            return [self.value] * len(points)
        if self.function == AXIS:
            return [point[self.value] for point in points]
        return list(map(self.function, *(arg.values_at(points) for arg in self.args)))

    # As a polynomial

    @property
    def is_atom(self) -> bool:
        """Whether it is something that `+` and `*` cannot take apart: a symbol, a remainder, a comparison."""
        return self.function not in (total, product) and self.number is None

    @property
    def summands(self) -> dict[Monomial, int]:
        """Each monomial of a normal form, with its coefficient."""
        if self._summands is None:
            if self.is_atom:
                return {(self,): 1}  # not kept, since it would keep the term alive
            self._summands = dict(_summands_of(self))
        return self._summands

    @property
    def offset(self) -> int:
        return self.summands.get((), 0)

    def factors(self) -> set[Term]:
        return {factor for monomial in self.summands for factor in monomial}

    def __add__(self, other: Term) -> Term:
        return _collected([*self.summands.items(), *other.summands.items()])

    def __neg__(self) -> Term:
        return _collected((monomial, -coefficient) for monomial, coefficient in self.summands.items())

    def __sub__(self, other: Term) -> Term:
        return self + -other

    def __mul__(self, other: Term) -> Term:
        if len(self.summands) * len(other.summands) > _MOST_SUMMANDS:
            return Term(operator.mul, (self, other))
        pairs = itertools.product(self.summands.items(), other.summands.items())
        return _sum(*(_summand(left + right, a * b) for (left, a), (right, b) in pairs))

    def rewritten(self, change: Callable[[Term], Term | None] = lambda atom: None) -> Term:
        """The normal form of an integer term, with the atoms replaced for which `change` gives another term."""
        done: dict[Term, Term] = {}

        def visit(old: Term) -> Term:
            if old not in done:
                args = [visit(arg) for arg in old.args]
                build = _NORMAL_FORMS.get(old.function)
                new = build(*args) if build else Term(old.function, args, old.value)
                done[old] = (change(new) if new.is_atom else None) or new
            return done[old]

        return visit(self)


_TERMS: weakref.WeakValueDictionary[Any, Term] = weakref.WeakValueDictionary()
_SERIALS = itertools.count()
_NONE: frozenset[Any] = frozenset()


def _key(value: Any) -> Any:
    """Tells 1 from 1.0 and True. A value that may change, or cannot be hashed, is known by its identity."""
    if value is None or type(value) in (int, str):
        return value
    return type(value), repr(value) if isinstance(value, (int, float)) else id(value)


def constant(value: Any) -> Term:
    return Term(None, (), value)


def symbol(kind: str, *parts: Term, label: str = "") -> Term:
    return Term(kind, parts, label)


def axis(number: int) -> Term:
    return Term(AXIS, (), number)


ZERO, ONE = constant(0), constant(1)


# The normal form


def _summands_of(term: Term) -> Iterator[tuple[Monomial, int]]:
    for summand in term.operands(total) or (term,):
        factors = summand.operands(product) or (summand,)
        coefficient = math.prod(factor.number for factor in factors if factor.number is not None)
        if coefficient:
            yield tuple(factor for factor in factors if factor.number is None), coefficient


def _in_order(terms: Iterable[Term]) -> tuple[Term, ...]:
    return tuple(sorted(terms, key=operator.attrgetter("_serial")))


def _collected(summands: Iterable[tuple[Monomial, int]]) -> Term:
    """The sum, with like monomials joined."""
    coefficients: Counter[Monomial] = Counter()
    for monomial, coefficient in summands:
        coefficients[_in_order(monomial)] += coefficient
    terms = []
    for monomial, coefficient in coefficients.items():
        factors = monomial if coefficient == 1 and monomial else (constant(coefficient), *monomial)
        if coefficient:
            terms.append(factors[0] if len(factors) == 1 else Term(product, factors))
    if len(terms) > 1:
        return Term(total, _in_order(terms))
    return terms[0] if terms else ZERO


def _sum(*terms: Term) -> Term:
    return _collected(summand for term in terms for summand in term.summands.items())


def _product(*terms: Term) -> Term:
    result = ONE
    for term in terms:
        result *= term
    return result


def _exactly_divided(monomial: Monomial, coefficient: int, divisor: Term) -> Term | None:
    if len(divisor.summands) != 1:
        return None
    [(factors, scale)] = divisor.summands.items()
    if coefficient % scale or Counter(factors) - Counter(monomial):
        return None
    return _collected([(tuple((Counter(monomial) - Counter(factors)).elements()), coefficient // scale)])


def _summand(monomial: Monomial, coefficient: int) -> Term:
    """One summand, with `a // k * k` spelled `a - a % k`."""
    for index, factor in enumerate(monomial):
        if factor.function is operator.floordiv:
            dividend, divisor = factor.args
            rest = _exactly_divided(monomial[:index] + monomial[index + 1 :], coefficient, divisor)
            if rest is not None:
                return rest * (dividend - remainder(dividend, divisor))
    return _collected([(monomial, coefficient)])


def is_stride(divisor: Term) -> bool:
    """Whether a divisor is taken to be positive, as strides and windows are: nothing in it is subtracted."""
    return divisor is not ZERO and all(coefficient > 0 for coefficient in divisor.summands.values())


def quotient(dividend: Term, divisor: Term) -> Term:
    """`dividend // divisor`."""
    if dividend.number is not None and divisor.number:
        return constant(dividend.number // divisor.number)
    return ZERO if dividend is ZERO else Term(operator.floordiv, (dividend, divisor))


def remainder(dividend: Term, divisor: Term) -> Term:
    """`dividend % divisor`, without the multiples of the divisor."""
    modulus = divisor.number
    if modulus and dividend.number is not None:
        return constant(dividend.number % modulus)
    if not is_stride(divisor):
        return Term(operator.mod, (dividend, divisor))
    rest = _sum(*(_without_remainder(*summand, divisor) for summand in dividend.summands.items()))
    rest = _collected(summand for summand in rest.summands.items() if _exactly_divided(*summand, divisor) is None)
    if modulus:
        if rest.number is not None:
            return constant(rest.number % modulus)
        half = (modulus - 1) // 2
        rest = _collected((monomial, (factor + half) % modulus - half) for monomial, factor in rest.summands.items())
    if rest is ZERO:
        return ZERO
    if rest.offset == -1 or (modulus == 2 and rest.offset == 1):  # from rounding up as `(n + k - 1) // k`
        return divisor - ONE - remainder(-(rest + ONE), divisor)
    return Term(operator.mod, (rest, divisor))


def _without_remainder(monomial: Monomial, coefficient: int, divisor: Term) -> Term:
    """Under `% k`, the summand `n % k` is as good as `n`."""
    inner = monomial[0].operands(operator.mod) if len(monomial) == 1 else None
    if inner and inner[1] is divisor:
        return inner[0] * constant(coefficient)
    return _collected([(monomial, coefficient)])


def _extreme(pick: Any, terms: Sequence[Term]) -> Term:
    if all(term.number is not None for term in terms):
        return constant(pick(term.number for term in terms))
    return terms[0] if len(set(terms)) == 1 else Term(pick, _in_order(set(terms)))


def largest(*terms: Term) -> Term:
    return _extreme(max, terms)


def smallest(*terms: Term) -> Term:
    return _extreme(min, terms)


_NORMAL_FORMS: dict[Any, Callable[..., Term]] = {
    total: _sum,
    product: _product,
    operator.add: operator.add,
    operator.sub: operator.sub,
    operator.mul: operator.mul,
    operator.neg: operator.neg,
    operator.floordiv: quotient,
    operator.mod: remainder,
    max: largest,
    min: smallest,
}
