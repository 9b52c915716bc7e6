"""Sizes inside a model are predicted far from the few that were seen."""

import pytest

from exportable.worker.protocol.formulas import exact_fit, fit

SEEN = [(64, 96), *((h, 96) for h in (65, 42, 128, 33, 257)), *((64, w) for w in (97, 63, 192, 35, 385)), (67, 101)]
SEEN.append((128, 192))


@pytest.mark.parametrize(
    "size",
    [
        lambda h, w: h // 16,
        lambda h, w: (w + 7) // 8 * 8,
        lambda h, w: 2 * h + 6,
        lambda h, w: (h // 4) * (w // 4) + 1,
        lambda h, w: h + w // 2,
        lambda h, w: min(h, 100),
    ],
)
def test_a_size_is_fitted(size):
    formula = fit(tuple((point, size(*point)) for point in SEEN))
    far = (1037, 2051)
    assert formula.values_at([far]) == [size(*far)]


def test_a_size_that_values_decide_has_no_formula():
    assert fit((((8,), 3), ((8,), 5), ((9,), 4))) is None


def test_a_count_that_only_happens_to_fit_has_no_exact_formula():
    assert exact_fit((((16, 16), 6), ((24, 16), 8), ((16, 24), 9))) is None
    assert exact_fit(tuple((point, point[0] // 4 * (point[1] // 4) + 1) for point in SEEN)) is not None
