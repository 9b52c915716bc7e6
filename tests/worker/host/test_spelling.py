"""A demo's value is written as an expression that gives that value, whatever names it holds."""

import argparse
import enum
import re

import pytest

from exportable.worker.host.demo.spelling import Speller

Label = enum.Enum("Label", ["cat", "cat or dog", "cat-like", "class"])


@pytest.mark.parametrize("value", [*Label, re.I | re.M, argparse.Namespace(**{"lambda": 2, "a-b": 3, "c": 4})])
def test_names_that_python_does_not_allow_stay_text(value):
    spelled = Speller(".", ".", on_cpu=False).spell(value)
    names = {"Label": Label, "RegexFlag": re.RegexFlag, "Namespace": argparse.Namespace}
    assert eval(spelled.text, names) == value
