import pytest
import torch

from support import build, findings, fixed, model
from support.exports import export_fault
from support.promises import broken_promises

PAIRS = [(torch.randn(1, 2, queries, 4), torch.randn(1, 2, keys, 4)) for queries, keys in ((3, 5), (1, 6), (4, 4))]
AXES = [{2: "queries"}, {2: "keys"}]
ATTEND = "F.scaled_dot_product_attention"


@pytest.mark.parametrize(
    "forward",
    [
        f"return {ATTEND}(q, k, k, None, 0.0, q.shape[2] != 1)",
        f"causal = q.size(2) > 1\ny = {ATTEND}(key=k, value=k, query=q * 2, is_causal=causal, scale=1.0)\nreturn y",
        f"return {ATTEND}(q, k, k, is_causal=bool(q.size(2) > 1))",
        f"mask = None\ncausal = True if q.size(2) > 1 and mask is None else False\n"
        f"return {ATTEND}(q, k, k, attn_mask=mask, is_causal=causal)",
    ],
)
def test_one_query_still_sees_every_key(forward):
    before = model(forward, arguments="q, k")
    after = fixed(before, "size-as-flag", unsafe_fixes=True)
    assert export_fault(build(before), PAIRS, AXES)
    assert export_fault(build(after), PAIRS, AXES, reference=build(before)) is None
    assert broken_promises(before, after, PAIRS, AXES, exporters=()) == []


@pytest.mark.parametrize("flag", ["True", "self.causal", "k is None", "self.depth > 1"])
def test_a_plain_flag_is_left(flag):
    assert not findings(model(f"return {ATTEND}(q, k, k, is_causal={flag})", arguments="q, k"), "size-as-flag")


def test_a_flag_beside_a_mask_gets_advice():
    source = model(f"return {ATTEND}(q, k, k, m, is_causal=q.size(2) > 1)", arguments="q, k, m")
    (finding,) = findings(source, "size-as-flag")
    assert finding.fix is None
    assert "attn_mask" in finding.advice


def test_the_exporter_is_told_what_the_model_insists_on(repo):
    forward = """
        kept = x[x[:, 0] >= x[:, 0].mean()][None, None]
        if kept.size(2) == 0:
            raise ValueError("nothing is left")
        return F.scaled_dot_product_attention(kept, kept, kept)
    """
    repo.model(forward).script(axes={"x": {0: "rows"}}, options="dynamo=True")
    result = repo.fix(select=("unknown-size", "data-assert"))
    assert result.after.confirmed
    assert "torch._check(kept.size(2) != 0)" in result.project.content(repo.root / "model.py").decode()
