"""A size inside the model as a term in the dynamic axes, fitted to what runs showed.

Strides, padding to a multiple and upsampling give steps along one axis. Flattening multiplies those, and joining adds.
"""

from __future__ import annotations

import bisect
import functools
import math
import operator
from dataclasses import dataclass
from typing import NamedTuple, Sequence, Tuple

from .printing import is_portable
from .terms import Point, Term, axis, constant, product

Sizes = Tuple[Tuple[Point, int], ...]
"""What one size was at each of several points. The example comes first."""
_MOST_STRIDES = 512
_MOST_EXTRA = 16  # class and register tokens


class _Curve(NamedTuple):
    """A size along one axis: `scale * steps + offset`."""

    scale: int
    steps: Term
    offset: int

    def term(self) -> Term:
        return _plus(_times(self.scale, self.steps), self.offset)


@dataclass(frozen=True)
class _Polyline:
    """For what follows no steps: straight lines through the sizes that were seen."""

    sizes: tuple[int, ...]
    values: tuple[int, ...]

    def __call__(self, size: int) -> int:
        at = min(max(bisect.bisect_left(self.sizes, size), 1), len(self.sizes) - 1)
        rise, run = self.values[at] - self.values[at - 1], self.sizes[at] - self.sizes[at - 1]
        return self.values[at - 1] + (size - self.sizes[at - 1]) * rise // run


def exact_fit(seen: Sizes) -> Term | None:
    """A term in plain arithmetic that gives each size that was seen, if one is found."""
    sizes = [size for _, size in seen]
    if len(set(sizes)) == 1:
        return constant(sizes[0])
    term = fit(seen)
    if term is None or not is_portable(term) or _divides_a_product(term):
        return None
    return term if term.values_at([point for point, _ in seen]) == sizes else None


def _divides_a_product(term: Term) -> bool:
    """Flattening gives no such term. One fits almost any few numbers, such as counts that the values decide."""
    dividends = [part.args[0] for part in term.subterms() if part.function is operator.floordiv]
    return any(inner.function is product for dividend in dividends for inner in dividend.subterms())


@functools.lru_cache(maxsize=4096)
def fit(seen: Sizes) -> Term | None:
    """The term that agrees best with sizes that are not all equal. None where the inputs' values decide them."""
    values = dict(seen)
    if any(values[point] != value for point, value in seen):
        return None
    home, base = seen[0]
    axes = range(len(home))
    alone = [_curve(at, {point[at]: value for point, value in seen}).term() for at in axes if _decides(at, seen)]
    candidates = [term for term in alone if is_portable(term)]
    if not candidates:
        lines = {at: {point[at]: value for point, value in seen if _moves_only(at, point, home)} for at in axes}
        curves = [_curve(at, line) for at, line in lines.items() if len(set(line.values())) > 1]
        if len(curves) > 1:
            candidates += [_flattened(curves, base, extra) for extra in range(min(base, _MOST_EXTRA + 1))]
        if curves:
            candidates.append(_joined(curves, base))
        candidates += alone
    return min(candidates, key=lambda term: _error(term, seen), default=None)


def _flattened(curves: Sequence[_Curve], base: int, extra: int) -> Term:
    """The product of the axes' parts, plus `extra`. `base` is the size where no axis moves."""
    sides, scale = [], 1
    for curve in curves:
        offset = curve.offset - extra
        if curve.scale > 0 and offset % curve.scale == 0:  # each side must stay positive, as a size is
            sides.append(_plus(curve.steps, offset // curve.scale))
            scale *= curve.scale
        else:
            sides.append(curve._replace(offset=offset).term())
    divisor = (base - extra) ** (len(curves) - 1)
    common = math.gcd(scale, divisor)
    return _plus(_over(_times(scale // common, Term(product, sides)), divisor // common), extra)


def _joined(curves: Sequence[_Curve], base: int) -> Term:
    """The sum of the axes' parts."""
    parts = [_times(curve.scale, curve.steps) for curve in curves]
    whole = functools.reduce(lambda first, second: Term(operator.add, (first, second)), parts)
    return _plus(whole, sum(curve.offset for curve in curves) - base * (len(curves) - 1))


def _plus(term: Term, number: int) -> Term:
    if number == 0:
        return term
    return Term(operator.add if number > 0 else operator.sub, (term, constant(abs(number))))


def _times(factor: int, term: Term) -> Term:
    return term if factor == 1 else Term(operator.mul, (constant(factor), term))


def _over(term: Term, divisor: int) -> Term:
    return term if divisor == 1 else Term(operator.floordiv, (term, constant(divisor)))


def _decides(at: int, seen: Sizes) -> bool:
    return len({point[at] for point, _ in seen}) == len({(point[at], value) for point, value in seen})


def _moves_only(at: int, point: Point, home: Point) -> bool:
    return point[:at] == home[:at] and point[at + 1 :] == home[at + 1 :]


def _error(term: Term, seen: Sizes) -> float:
    sizes = term.values_at([point for point, _ in seen])
    return float(sum(abs(size - value) / (abs(value) + 1) for size, (_, value) in zip(sizes, seen)))


def _curve(at: int, values: dict[int, int]) -> _Curve:
    """For the values, not all equal, that go with each size of one axis."""
    sizes = sorted(values)
    least, span = values[sizes[0]], sizes[-1] - sizes[0]
    rise = values[sizes[-1]] - least
    if rise % span == 0 and all(values[size] == least + (size - sizes[0]) * (rise // span) for size in sizes):
        return _Curve(rise // span, axis(at), least - sizes[0] * (rise // span))
    common = functools.reduce(math.gcd, (value - least for value in values.values()))
    factors = [one for one in range(1, math.isqrt(common) + 1) if common % one == 0]
    # The finest steps that fit: coarser ones would skip sizes that the model may test for.
    for scale in sorted({*factors, *(common // one for one in factors)}) if rise > 0 else ():
        count = rise // scale
        strides = range(max(1, span // (count + 1)), span // max(count - 1, 1) + 2)
        example = next(iter(values))
        for stride in sorted(strides[:_MOST_STRIDES], key=lambda one: (example % one > 0, one & (one - 1) > 0, -one)):
            lowest = [stride * ((values[size] - least) // scale) - size for size in sizes]
            shifts = range(max(lowest), min(lowest) + stride)
            if shifts:  # rounding down or up is likelier than any other
                shift = next((s for s in shifts if s % stride in (0, stride - 1)), shifts[len(shifts) // 2])
                steps = _over(_plus(axis(at), shift % stride), stride)
                return _Curve(scale, steps, least + scale * (shift // stride))
    return _Curve(1, Term(_Polyline(tuple(sizes), tuple(values[size] for size in sizes)), [axis(at)]), 0)
