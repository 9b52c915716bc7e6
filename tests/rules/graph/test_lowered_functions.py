"""The functions that hold the arms of a branch disturb nothing in the code around them."""

from dataclasses import replace

import torch

from exportable import engine
from support import build, load, model, project

HEADER = "import torch\nfrom torch import nn\n\n\n"
BRANCH = """
        if x.sum() > 0:
            return {first}
        else:
            return x.cos()
"""


def lowered(source):
    """The text after each branch has had its last fix, which is the one that keeps it in the graph."""
    before = project(source, select=("value-branch",), unsafe_fixes=True)
    found = engine.check(before).findings
    applied = engine.apply(before, [replace(each, fix=[each.fix, *each.fallbacks][-1]) for each in found])
    assert applied.problems == []
    [content] = applied.project.contents.values()
    return content.decode()


def method(first, signature="forward(self, x)"):
    return f"    def {signature}:{BRANCH.format(first=first)}\n\n"


def during_export(monkeypatch, module, x):
    monkeypatch.setattr(torch.onnx, "is_in_onnx_export", lambda: True)
    return module(x)


def test_a_plain_class_still_scripts():
    """TorchScript compiles every method of a class that is no module."""
    gate = "class Gate:\n    def __init__(self):\n        pass\n\n"
    gate += method("F.gelu(x * 20, approximate=mode)", "choose(self, x, mode: str)")
    after = lowered(model("return self.gate.choose(x, 'none')", init="self.gate = Gate()", above=gate))
    assert "_cond(" in after
    assert torch.jit.script(build(after))(torch.ones(1)).item() == 20


def test_a_subclass_does_not_override_the_arms_of_its_base(monkeypatch):
    base = "class Base(nn.Module):\n" + method("x * 2")
    subclass = "class Model(Base):\n" + method("x * 3").replace(
        "        if", "        x = super().forward(x)\n        if"
    )
    after = lowered(HEADER + base + subclass)
    assert after.count("self._") == 4
    assert during_export(monkeypatch, build(after), torch.ones(1)).item() == 6


def test_static_methods_of_one_name_keep_their_own_arms(monkeypatch):
    classes = [
        f"class {name}(nn.Module):\n    @staticmethod\n{method(first, 'gate(x)')}"
        "    def forward(self, x):\n        return self.gate(x)\n\n\n"
        for name, first in (("Double", "x * 2"), ("Triple", "x * 3"))
    ]
    after = lowered(HEADER + "".join(classes))
    assert after.count("_cond(") == 3
    assert during_export(monkeypatch, load(after).Double(), torch.ones(1)).item() == 2


def test_a_starred_index_keeps_the_parentheses_that_python_needs_before_3_11():
    after = lowered(HEADER + "class Model(nn.Module):\n" + method("x[(..., *self.index)]"))
    assert after.count("x[(..., *self.index)]") == 2
