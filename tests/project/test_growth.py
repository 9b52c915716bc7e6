"""Work grows with the input, or a stated limit turns it away."""

import sys

import pytest

from exportable import engine
from exportable.engine.walks import MAX_STATEMENTS
from exportable.project.lines import line_origins
from exportable.syntax.source import MAX_ITEMS
from support import findings, model, project

CHECK = "assert x.min() > 0\n"


def chain(test, body):
    return lambda count: "".join(f"{'el' * (i > 2)}if {test} {i}:\n    {body}\n" for i in range(2, count + 2))


def calls(work):
    """A measure of work that does not depend on the machine."""
    count = 0

    def note(*_):
        nonlocal count
        count += 1

    sys.setprofile(note)
    try:
        work()
    finally:
        sys.setprofile(None)
    return count


@pytest.mark.parametrize(
    "body",
    [
        chain("x.shape[-1] <", "x = F.pad(x, (0, 1))"),
        chain("x.sum() >", "x = x * 2"),
        chain("x.size(1) >", "return x * 2"),
        lambda count: CHECK * count,
    ],
    ids=["pads", "values", "returns", "checks"],
)
def test_three_times_the_statements_take_less_than_the_square(body):
    short, long = (model(body(count) + "return x") for count in (15, 45))
    assert findings(short)
    assert calls(lambda: findings(long)) < 9 * calls(lambda: findings(short))


def test_a_function_past_the_limit_is_named_and_the_others_are_checked():
    long = "def long(x):\n" + "    pass\n" * MAX_STATEMENTS + f"    {CHECK}"
    checked = engine.check(project(model(f"{CHECK}return long(x)", above=long)))
    assert [each.line > MAX_STATEMENTS + 8 for each in checked.findings] == [True]
    assert [each.message for each in checked.problems] == ["`long` was not checked, as it has more than 500 statements"]


def test_a_huge_table_is_turned_away_before_it_is_parsed():
    table = project(f"TABLE = [{'1,' * MAX_ITEMS}]")
    (problem,) = engine.check(table).problems
    assert problem.message == "skipped, as it holds more than 250,000 names, numbers and brackets"
    assert not table.source(problem.path).is_parsed


def test_lines_are_traced_across_a_table_of_equal_rows():
    rows = b"0,\n" * 20_000
    origins = line_origins(b"a = [\n" + rows + b"]\nb\n", b"import c\na = [\n" + rows + b"]\nif d:\n    b\n")
    assert (origins[1], origins[10_001], origins[-1]) == (1, 10_001, 20_003)
