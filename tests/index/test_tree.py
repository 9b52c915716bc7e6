from pathlib import Path

from exportable.facts.tree import Tree
from exportable.syntax.source import Source


def test_a_method_that_was_entered_by_itself_has_its_class():
    tree = Tree(Source(Path("net.py"), b"class Model:\n    def forward(self):\n        return self.x\n"))
    (method,) = tree.defined("Model.forward")
    assert tree.owner(tree.members(method)[-1]).name == "Model"
