import pytest

from support import findings, model

BLOCK = "class Block:\n    def __call__(self, x):\n        assert x.min() > 0\n        return x\n"


@pytest.mark.parametrize(
    ("forward", "reached"),
    [
        ("kind = Block\nreturn kind()(x)", True),
        ("kind = Block if self.fast else print\nreturn kind()(x)", True),
        ("kind = Block\nreturn x if isinstance(x, kind) else -x", False),
    ],
)
def test_a_class_that_is_called_by_a_local_name_is_built(forward, reached):
    assert len(findings(model(forward, above=BLOCK), "data-assert")) == reached
