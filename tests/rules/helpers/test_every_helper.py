"""Every helper is exported by some test, with its result used by a later operation.

test_pages.py does that for the helpers of the rules' examples, and test_table.py for those of the table.
"""

from collections import Counter

import pytest

from exportable.codemod import library
from exportable.engine.registry import HELPERS_FOLDER, rules
from exportable_rules.operators.table import every_swap
from support import build, helper_calls, pages
from support.exports import UsedLater, export_fault
from support.helper_calls import HELPERS, helpers_in, with_callees

INPUTS, AXES = pages.inputs([helper_calls.INPUT])
CALLS = [
    *(("torchscript", call) for call in (*helper_calls.TORCHSCRIPT, *helper_calls.BOTH)),
    *(("dynamo", call) for call in helper_calls.DYNAMO),
]


@pytest.mark.parametrize(("exporter", "call"), CALLS, ids=[" ".join(sorted(helpers_in(str(c)))) for _, c in CALLS])
def test_a_result_can_be_used_later(exporter, call):
    assert export_fault(UsedLater(build(helper_calls.model_of(call))), INPUTS, AXES, exporter) is None


def test_no_helper_is_left_out():
    """For a helper that this names, add a call to tests/support/helper_calls.py."""
    shown = [pages.example(rule.page).diff or "" for rule in rules().values()]
    texts = [*shown, *(swap.replacement for swap in every_swap()), *(str(call) for _, call in CALLS)]
    assert HELPERS.keys() - with_callees(helpers_in(" ".join(texts))) == set()


def test_no_two_helpers_have_one_name():
    """Both could be copied into one file. The two guards take each other's place."""
    names = Counter(name for path in HELPERS_FOLDER.glob("*.py") for name in library.parts(HELPERS_FOLDER, path.stem))
    assert [name for name, count in names.items() if count > 1] == ["_exporting"]
