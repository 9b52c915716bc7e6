"""Expressions of sizes are evaluated far beyond what memory would hold."""

import numpy as np
import pytest

from exportable.worker.probes.terms import LARGE, MAKES_ARRAY, Grid, Terms
from exportable.worker.protocol.terms import Term, axis


def of_size(function):
    return Term(function, [axis(0)], MAKES_ARRAY)


@pytest.mark.parametrize("make", [np.arange, np.eye, lambda n: np.arange(n // 2, n), lambda n: np.arange(0, n, 1000)])
def test_an_array_as_long_as_a_size_is_not_built(make):
    built = []
    term = of_size(lambda n: built.append(n) or make(n))
    assert Grid([(2**31,)]).values(term) == [LARGE]
    assert max(built) < 2**20


def test_an_array_that_only_holds_a_size_is_built():
    (array,) = Grid([(2**31,)]).values(of_size(lambda n: np.array([n, 2])))
    assert array.tolist() == [2**31, 2]


def test_a_flattened_size_is_known_where_one_side_shrinks_as_its_axis_grows():
    points = [(8, 10), (9, 10), (12, 10), (8, 11), (8, 20), (9, 13)]
    term = Terms()._size(tuple(((h, w), (100 - h) * w) for h, w in points))
    assert Grid([(8, 10), (40, 1000)]).values(term) == [920, 60_000]
