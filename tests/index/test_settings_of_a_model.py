import ast

import pytest

from exportable.facts.code import Session
from support import model, project


@pytest.mark.parametrize(
    ("forward", "more", "is_set_when_built"),
    [
        ("return self.size", "", True),
        ("self.size = x.shape[0]\nreturn self.size", "", False),
        ("return self.size", "class Child(Model):\n    def resize(self, n):\n        self.size += n\n", False),
        ("return self.size", "class Child(Model):\n    def tune(self, n):\n        setattr(self, 'size', n)\n", False),
        ("return x.size", "", False),
    ],
)
def test_an_attribute_that_only_the_constructor_sets(forward, more, is_set_when_built):
    files = project(model(forward, init="self.size = 3") + more)
    code = Session(files).code(files.files[0])
    (returned,) = (node.value for node in ast.walk(code.module) if isinstance(node, ast.Return))
    assert code.is_set_when_built(returned) == is_set_when_built
