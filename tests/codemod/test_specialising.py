"""A helper is copied with only the parameters and branches that its calls use."""

import ast

import pytest
import torch

from exportable.codemod import library
from exportable.codemod.specialising import specialised, with_short_returns
from exportable.engine.registry import HELPERS_FOLDER
from exportable.syntax.nodes import parameters
from support import build, export_fault, fixed, load, model

HELPER = '''def _f(x: int, mode: str = "a", limit: object = None, power: int = -1) -> int:
    """Doc."""
    assert not torch.jit.is_scripting()
    is_b = mode.startswith("b")
    limit = 9 if limit is None else limit
    # Only b needs this.
    doubled = x * 2
    if is_b and x:
        return doubled
    elif mode == "c":
        x = x + power**2
    else:
        x = x - 1
    return min(x, limit)
'''


@pytest.mark.parametrize("mode", ["a", "b", "c"])
@pytest.mark.parametrize("limit", [None, 2])
def test_it_gives_what_the_general_one_does(mode, limit):
    constants = {"mode": mode, "limit": limit, "power": -1}
    text = specialised(HELPER, constants, is_compiled=False)
    general, special = (load(f"import torch\n{each}")._f for each in (HELPER, text))
    assert [special(x) for x in range(12)] == [general(x, **constants) for x in range(12)]
    assert text.startswith("def _f(x):")
    assert not any(word in text for word in ("mode", "scripting", "None"))
    assert ("Only b" in text) is (mode == "b")


def test_every_helper_of_the_library_can_be_fitted_to_its_defaults():
    for path in HELPERS_FOLDER.glob("[a-z]*.py"):
        for part in library.parts(HELPERS_FOLDER, path.stem).values():
            if isinstance(function := part.definition, ast.FunctionDef) and not function.decorator_list:
                defaults = {k: v.value for k, v in parameters(function.args).items() if isinstance(v, ast.Constant)}
                compile(specialised(part.text, defaults, is_compiled=False), path.name, "exec")


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this torch has no TorchScript")
def test_a_helper_that_stops_torchscript_at_once_still_gets_past_its_parser():
    for path in HELPERS_FOLDER.glob("[a-z]*.py"):
        for name, part in library.parts(HELPERS_FOLDER, path.stem).items():
            if "    assert not torch.jit.is_scripting()" in part.text:
                function = getattr(load(f"from typing import *\nimport torch\n{part.text}"), name)
                torch.jit.frontend.get_jit_def(function, name)


def resized(name, mode):
    return f"{name} = F.interpolate(self.table, scale_factor=x.shape[3] / 7.5, mode={mode!r})\n"


def test_a_later_call_reuses_a_copy_only_if_that_serves_it():
    init = "self.table = torch.randn(1, 2, 4, 4)"
    before = model(resized("a", "nearest") + "return a", init)
    first = fixed(before, unsafe_fixes=True)
    assert "bicubic" not in first
    top, _, last = first.rpartition("        return ")
    same, other = (
        fixed(f"{top}        {resized('b', mode)}        return b, {last}", unsafe_fixes=True)
        for mode in ("nearest", "bicubic")
    )
    assert (same.count("def _resize_by"), other.count("def _resize_by")) == (1, 2)
    inputs = [(torch.randn(1, 1, 2, width),) for width in (12, 19)]
    assert export_fault(build(other), inputs, [{3: "w"}]) is None


def test_a_long_choice_that_is_returned_becomes_an_if():
    text = "def _f(x):\n    return x + 1 if x > 0 else x - 1\n"
    assert with_short_returns(text, 80) == text
    assert with_short_returns(text, 30) == "def _f(x):\n    if x > 0:\n        return x + 1\n    return x - 1\n"
