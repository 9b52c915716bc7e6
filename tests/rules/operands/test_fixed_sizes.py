"""A size that never changes is made a constant where it is read, however it reaches the operator."""

import pytest

BLUR = """
def blur(x, **options):
    return getattr(F, f"conv{x.dim() - 2}d")(x, **options)
"""


@pytest.mark.parametrize(
    ("forward", "pinned"),
    [
        ("return blur(x, weight=self.kernel.repeat(x.size(1), 1, 1), groups=x.size(1))", "_constant(x.size(1))"),
        ("b, c, n = x.shape\nreturn blur(x, weight=self.kernel.repeat(c, 1, 1), groups=c) / n", "c = _constant(c)"),
    ],
)
def test_a_size_that_travels_in_keywords(repo, forward, pinned):
    repo.script("(torch.randn(2, 4, 8),)", {"x": {0: "batch", 2: "length"}})
    result = repo.model(forward, init="self.register_buffer('kernel', torch.ones(1, 1, 3))", above=BLUR).fix()
    assert result.confirmed
    text = result.project.content(repo.root / "model.py").decode()
    assert pinned in text
    assert "_constant(n)" not in text


def test_the_count_of_a_selection_is_not_pinned(repo):
    forward = """
        valid = x[0, 0][x[0, 0].sin() < 2]
        return blur(x, weight=self.kernel.repeat(x.size(1), 1, 1), groups=x.size(1)) - valid.sum() / valid.size(0)
    """
    repo.script("(torch.randn(2, 4, 8),)", {"x": {0: "batch"}})
    result = repo.model(forward, init="self.register_buffer('kernel', torch.ones(1, 1, 3))", above=BLUR).fix()
    assert b"valid.sum() / valid.size(0)" in result.project.content(repo.root / "model.py")
