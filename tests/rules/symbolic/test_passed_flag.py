import torch

from support import build, findings, fixed, model
from support.exports import export_fault

ATTEND = "def attend(q, k, causal):\n    return F.scaled_dot_product_attention(q, k, k, is_causal=causal)"


def test_a_test_of_a_size_is_followed_into_a_function():
    before = model("return attend(q, k, q.size(2) > 1)", arguments="q, k", above=ATTEND)
    pairs = [(torch.randn(1, 2, queries, 4), torch.randn(1, 2, 5, 4)) for queries in (3, 1)]
    axes = [{2: "queries"}, {}]
    assert export_fault(build(before), pairs, axes)
    assert export_fault(build(fixed(before, "size-as-flag")), pairs, axes, reference=build(before)) is None


def test_a_plain_flag_that_is_passed_is_left():
    assert not findings(model("return attend(q, k, k is None)", arguments="q, k", above=ATTEND), "size-as-flag")


def test_a_default_that_the_tracer_makes_a_tensor_is_made_plain(repo):
    repo.model("return attend(x, x, causal)", arguments="x, causal=False", above=ATTEND)
    result = repo.script("(torch.randn(1, 2, 5, 4),)", {"x": {2: "length"}}).fix()
    assert "must be bool" in result.before.faults[0].message
    assert result.after.confirmed
    assert b"is_causal=bool(causal)" in result.project.content(repo.root / "model.py")
