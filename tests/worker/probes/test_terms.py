"""Expressions of sizes are evaluated far beyond what memory would hold."""

import numpy as np
import pytest

from exportable.worker.probes.terms import LARGE, MAKES_ARRAY, Grid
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
