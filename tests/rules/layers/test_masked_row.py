import pytest

TOKENS = "is_token = x[..., :1] > x[..., 1:2]\nallowed = is_token & is_token.transpose(2, 3)\n"
BIAS = "x.new_zeros(allowed.shape).masked_fill(~allowed, float('-inf'))"


def fixes(repo, forward):
    repo.model(TOKENS + forward).script("(torch.randn(2, 2, 5, 4),)", {"x": {2: "length"}}, options="dynamo=True")
    result = repo.fix()
    assert result.after.confirmed
    return [finding.rule for finding in result.fixed]


@pytest.mark.parametrize("mask", ["allowed", BIAS], ids=["bool", "float"])
def test_a_query_with_no_key_gets_zeros(repo, mask):
    forward = f"mask = {mask}\nreturn F.scaled_dot_product_attention(x, x, x, mask, **dict(scale=0.5)) + 1"
    assert fixes(repo, forward) == ["masked-row"]


def test_a_mask_that_leaves_each_query_a_key_is_left(repo):
    assert fixes(repo, "return F.scaled_dot_product_attention(x, x, x, allowed | ~is_token)") == []
