"""`torch.div` of two sizes gives a tensor, whose value the dynamo exporter does not know."""


def test_a_size_that_torch_divides_stays_a_size(repo):
    forward = """
        x = F.pad(x, (0, -x.size(1) % 4))
        count = torch.div(x.size(1), 4, rounding_mode="trunc")
        chunks = torch.stack([x, -x], 1).transpose(1, 2).view(x.size(0), count, 4, 2)
        return chunks[:, -1]
    """
    result = repo.script("(torch.randn(2, 14),)", options="dynamo=True").model(forward).fix(select=("size-round-trip",))
    assert result.confirmed
    assert [finding.rule for finding in result.fixed] == ["size-round-trip"]


def test_a_tensor_that_torch_divides_is_left_alone(repo):
    forward = 'assert x.isfinite().all()\nreturn torch.div(x, x.size(1), rounding_mode="trunc")'
    result = repo.script(options="dynamo=True").model(forward).fix()
    assert "size-round-trip" not in [finding.rule for finding in (*result.fixed, *result.remaining)]
