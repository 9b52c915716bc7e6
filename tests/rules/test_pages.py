"""Each rule's page is true: its example misbehaves as it says, the diff is the tool's, and the result is right.

`UPDATE_PAGES=1` rewrites the diffs. docs/adding-a-rule.md lists the options of an example.
"""

import re

import pytest

from exportable.engine.registry import rules
from support import pages

# An example that is a script is run by its rule's own tests.
ABOUT_MODELS = {name: rule for name, rule in rules().items() if "script" not in pages.example(rule.page).options}
each_rule = pytest.mark.parametrize("rule", rules().values(), ids=rules())


@each_rule
def test_page_has_the_usual_form(rule):
    assert rule.page.startswith(f"# {rule.name}\n\n")
    assert tuple(re.findall(r"^## (.*)", rule.page, re.MULTILINE)) == pages.HEADINGS
    assert rule.summary.endswith(".")


@pytest.mark.parametrize("rule", ABOUT_MODELS.values(), ids=ABOUT_MODELS)
def test_example(rule, repo):
    pages.assert_true(rule, repo)
