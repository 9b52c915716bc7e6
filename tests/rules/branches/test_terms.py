"""The normal form must never change a value, and `Known` must never claim what is false."""

import ast
import itertools
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from exportable.facts.sizes.constraints import Known
from exportable.facts.sizes.symbolic import Reader
from exportable.facts.sizes.terms import axis, constant
from exportable.worker.protocol.encoding import from_json, to_json
from exportable.worker.protocol.printing import with_axis_names

PRELUDE = "n = x.size(0)\nm = x.size(1)"


def term(text):
    reader = Reader()
    reader.run(ast.parse(PRELUDE).body)
    return reader.term(ast.parse(text, mode="eval").body)


def value(text, n, m, k):
    return eval(text, {"math": math, "n": n, "m": m, "k": k})


def substituted(text, n, m, k):
    values = {term(name): constant(number) for name, number in zip("nmk", (n, m, k), strict=True)}
    return term(text).rewritten(values.get).number


def expressions():
    divisors = st.sampled_from(["k", "2", "3", "8"])

    def grow(inner):
        return st.one_of(
            st.builds("({} {} {})".format, inner, st.sampled_from("+-*"), inner),
            st.builds("({} {} {})".format, inner, st.sampled_from(["%", "//"]), divisors),
            st.builds("math.ceil({} / {})".format, inner, divisors),
            st.builds("{}({}, {})".format, st.sampled_from(["min", "max"]), inner, inner),
            st.builds("(-{})".format, inner),
        )

    return st.recursive(st.sampled_from(["n", "m", "k", "0", "1", "2", "8"]), grow, max_leaves=5)


@given(expressions(), st.integers(0, 40), st.integers(0, 40), st.integers(1, 9))
@settings(max_examples=300, deadline=None, derandomize=True, database=None)
def test_the_normal_form_keeps_the_value(text, n, m, k):
    assert substituted(text, n, m, k) == value(text, n, m, k)


@given(expressions(), st.sampled_from(["> 0", "!= 0", "< m", "== 1", ""]), st.booleans(), expressions())
@settings(max_examples=300, deadline=None, derandomize=True, database=None)
def test_what_is_shown_is_true(left, comparison, truth, other):
    test = f"{left} {comparison}"
    known = Known(term(test), truth, {})
    points = [p for p in itertools.product(range(9), range(4), (1, 3)) if bool(value(test, *p)) is truth]
    for amount in (left, other, f"{left} // 2", f"{other} - {left}"):
        values = [value(amount, *point) for point in points]
        assert not known.is_zero(term(amount)) or not any(values)
        assert not known.is_not_negative(term(amount)) or all(v >= 0 for v in values)
        assert not known.is_positive(term(amount)) or all(v > 0 for v in values)


@pytest.mark.parametrize(
    ("test", "amount"),
    [
        ("n % k", "(k - n % k) % k"),
        ("n % k != 0", "-n % k"),
        ("n % 8 > 0", "math.ceil(n / 8) * 8 - n"),
        ("n % k", "(n + k - 1) // k * k - n"),
        ("n % k", "((n - 1) // k + 1) * k - n"),
        ("n % 2 == 1", "n % 2"),
        ("not (n / k).is_integer()", "math.ceil(n / k) * k - n"),
        ("math.ceil(n / k) * k - n > 0", "math.ceil(n / k) * k - n"),
        ("max(m - n, 0) > 0", "max(m - n, 0) - max(m - n, 0) // 2"),
        ("-n % k + -m % k > 0", "-m % k"),
        ("max(-n % k, -m % k) > 0", "-m % k"),
        ("n != m", "(m - n) // 2"),
    ],
)
def test_an_amount_is_zero_where_the_test_fails(test, amount):
    assert Known(term(test), False, {}).is_zero(term(amount))


@pytest.mark.parametrize(
    ("test", "amount"),
    [("n % k", "k - n % k"), ("n < m", "m - n"), ("n % k and m % k", "n % k"), ("n % 3 == 1", "n % 3")],
)
def test_an_amount_that_may_not_be_zero(test, amount):
    assert not Known(term(test), False, {}).is_zero(term(amount))


@pytest.mark.parametrize("text", ["int((n - m) / 2)", "int(-n / k)", "int(n / -2)", "int(n / (k - m))"])
def test_a_quotient_that_may_be_negative_is_not_rounded_down_by_int(text):
    assert term(text) is not term(text.replace("int", "math.floor"))


def test_int_rounds_a_quotient_of_sizes_down():
    assert term("int(n * m / k)") is term("m * n // k")


@pytest.mark.parametrize("text", ["n // -2", "n % -2", "n // (k - m)", "n % (k - m)"])
def test_a_divisor_that_may_be_negative_gives_no_sign(text):
    assert not Known(term("k"), True, {}).is_not_negative(term(text))


@given(expressions(), st.integers(0, 40), st.integers(0, 40), st.integers(1, 9))
@settings(max_examples=100, deadline=None, derandomize=True, database=None)
def test_a_term_keeps_its_value_when_it_is_printed_or_sent(text, n, m, k):
    in_axes = term(text).rewritten({term(name): axis(at) for at, name in enumerate("nmk")}.get)
    assert from_json(to_json(in_axes)) is in_axes
    assert value(with_axis_names(in_axes, "nmk"), n, m, k) == value(text, n, m, k)
    assert in_axes.values_at([(n, m, k)]) == [value(text, n, m, k)]
