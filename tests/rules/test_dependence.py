"""The views of facts/dependence.py see through the same names and containers."""

import ast

import pytest

from exportable.facts.code import Session
from exportable.facts.dependence import Dependence, Evidence, array_source, check_dependence, dependence, evidence
from support import model, project


def views(statements):
    """What each view makes of `n` after some statements."""
    files = project(model(f"{statements}\nreturn n", "self.fc = nn.Linear(2, 2)"))
    code = Session(files).code(files.files[0])
    [n] = [node.value for node in ast.walk(code.module) if isinstance(node, ast.Return)]
    return dependence(code, n), check_dependence(code, n), evidence(code, n), array_source(code, n) is not None


@pytest.mark.parametrize(
    "statements",
    [
        "k = x.size(0)\nn = k",
        "n = 1\nn += x.size(0)",
        "n = []\nn.append(x.size(0))",
        "n = [1, 1]\nn[0] = x.size(0)",
        "n = 0\nif x.size(0) > 2:\n    n = 1",
        "_, _, v0, v1 = x.shape\nn = int(v1 / 2)",
    ],
)
def test_every_view_follows_a_size(statements):
    assert views(statements) == (Dependence.SIZE, Dependence.SIZE, Evidence.LIKELY, True)


@pytest.mark.parametrize("statements", ["n = 3", "n = x.dim()", "n = self.fc.weight.size(0)"])
def test_no_view_follows_what_is_fixed(statements):
    assert views(statements) == (Dependence.NONE, Dependence.NONE, Evidence.NONE, False)
