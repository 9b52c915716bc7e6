"""Writes a number that a run saw as a formula in the sizes that the code around it can name."""

import ast
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from exportable.facts.code import Code
from exportable.syntax.nodes import contains, start, walk
from exportable.worker.protocol.formulas import exact_fit
from exportable.worker.protocol.printing import with_axis_names
from exportable.worker.protocol.terms import Point, Term

_HOME, _STEPS = 384, (*range(1, 130), 255, 256, 257, 1000, 4097)
"""Terms are compared with each axis at about this size, and with one or all of them moved by these steps."""
_MOST_SIZES = 12


class Size(NamedTuple):
    """An integer that the code can name, with its term for each time that the code ran in one call of the model."""

    text: str
    terms: tuple[Term, ...]


def sizes_in_scope(code: Code, place: ast.expr, without: Sequence[ast.stmt] = ()) -> list[Size]:
    """The dynamic sizes that can be named at a place, those that are named nearest to it first.

    They are the dimensions of local tensors, and the local integers that are plainly such a dimension or a parameter.
    Variables that the statements in `without` assign are left out.
    """
    function = code.function(place)
    reads = [node for node in walk(function or place) if isinstance(node, ast.Name) and code.seen(node)]
    found: dict[tuple[Term, ...], Size] = {}
    reads.sort(key=lambda node: (not contains(place, node), abs(node.lineno - place.lineno), start(node)))
    for name in reads:
        definitions = code.definitions(name)
        is_gone = any(contains(statement, each.node) for statement in without for each in definitions)
        if definitions and not is_gone and definitions == code.definitions_at(name.id, place):
            for size in _sizes_of(code, name):
                found.setdefault(size.terms, size)
    return list(found.values())[:_MOST_SIZES]


def _sizes_of(code: Code, name: ast.Name) -> Iterator[Size]:
    value, seen = code.value(name), code.seen(name)
    assert seen is not None
    is_parameter = all(each.kind == "parameter" for each in code.definitions(name))
    is_size = seen.types == {"int"} and (value.size_of or is_parameter)
    if not (value.is_tensor or is_size) or len(set(map(len, seen.terms))) != 1:
        return
    for at, column in enumerate(zip(*seen.terms, strict=True)):
        terms = tuple(term for term in column if term and term.axes)
        if len(terms) == len(column):
            yield Size(name.id if is_size else f"{name.id}.shape[{at}]", terms)


def formula_for(terms: Sequence[Term | None], sizes: Sequence[Size]) -> str | None:
    """Python that gives a number from as few of the sizes as will do. `terms` has the number for each time it ran."""
    wanted = [term for term in terms if term]
    if len(wanted) < len(terms):
        return None
    axes = frozenset().union(*(term.axes for term in wanted))
    useful = [size for size in sizes if len(size.terms) == len(wanted) and all(t.axes <= axes for t in size.terms)]
    points = _points(max(axes, default=0) + 1)
    values = [value for term in wanted for value in term.values_at(points)]
    columns = {size: [value for term in size.terms for value in term.values_at(points)] for size in useful}
    for count in (1, 2, 3):
        formulas = []
        for chosen in itertools.combinations(useful, count):
            seen = tuple(zip(zip(*(columns[size] for size in chosen), strict=True), values, strict=True))
            if formula := exact_fit(seen):
                formulas.append((len(formula.subterms()), with_axis_names(formula, [size.text for size in chosen])))
        if formulas:
            return min(formulas, key=lambda pair: pair[0])[1]
    return None


def _points(count: int) -> list[Point]:
    home = [_HOME * (at + 1) for at in range(count)]
    moves = [*({at} for at in range(count)), set(range(count))]
    points = [tuple(home)]
    for axes, step in itertools.product(moves, _STEPS):
        points.append(tuple(size + step if at in axes else size for at, size in enumerate(home)))
    return points
