"""A graph rounds a float from a size in float32, which is off at few sizes."""

import pytest

ROUNDED = ["math.floor(n * 0.7)", "math.ceil(n * 1.1)", "math.floor(n // 1.3)"]


def rounding(repo, size, dynamo):
    repo.model(f"n = x.size(1)\nreturn F.interpolate(x[:, None], size={size})", above="import math")
    return repo.script(options=f"dynamo={dynamo}")


@pytest.mark.parametrize("size", ROUNDED)
def test_it_is_probed_where_it_is_off(repo, size):
    [fault] = rounding(repo, size, dynamo=True).verify().faults
    assert fault.kind == "wrong-output"


def test_a_factor_that_float32_holds_is_confirmed(repo):
    assert rounding(repo, "math.ceil(n * 0.75)", dynamo=True).verify().confirmed


@pytest.mark.parametrize("dynamo", [False, True])
def test_a_floor_division_by_a_float_is_made_exact(repo, dynamo):
    result = rounding(repo, "int(n // 1.2) + int(-n // -0.1)", dynamo).fix()
    assert result.after.confirmed
    assert b"_exact_floordiv(n, 1.2)" in result.project.content(repo.root / "model.py")


def test_a_rounding_by_numpy_is_searched_too(repo):
    repo.model("n = x.size(1)\nreturn x * int(np.ceil(n / 1500))", above="import numpy as np")
    verdict = repo.script(options="dynamo=False").verify()
    assert "1501" in verdict.faults[0].message
