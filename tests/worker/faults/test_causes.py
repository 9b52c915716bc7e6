"""The line that is named first was shown to be the cause."""


def test_a_test_with_equal_arms_is_not_blamed(repo):
    guilty = "scale = torch.tensor([1.0 / size for size in x.shape[1:]])"
    forward = f"x = x + x if x.shape[1] > 8 else x * 2\nn = int(x.shape[1])\nassert n == x.shape[1]\n{guilty}"
    verification = repo.model(f"{forward}\nreturn x * scale").verify()
    assert repo.blamed(verification) == [guilty]
    assert "at length=9" in verification.faults[0].places[0].cause


def test_a_graph_that_is_wrong_on_the_example_is_not_blamed_on_a_loop(repo):
    guilty = "y = F.avg_pool2d(x[:, None, None], (1, 3), 1, (0, 1), divisor_override=1)"
    verification = repo.model(f"for _ in range(x.shape[1]):\n    x = x * 1\n{guilty}\nreturn y + 1").verify()
    assert repo.blamed(verification) == [guilty]


def test_a_line_that_the_export_does_not_run_is_not_blamed(repo):
    forward = "if not torch.jit.is_tracing():\n    x = x + 0 if x.shape[1] > 8 else x\nreturn x / len(x[0])"
    assert repo.blamed(repo.model(forward).verify()) == ["return x / len(x[0])"]


def test_two_causes_are_both_named(repo):
    first, second = "x = x / float(x.shape[1])", "if x.shape[0] > 2:"
    verification = repo.model(f"{first}\n{second}\n    x = x + 1\nreturn x * 2").verify()
    assert set(repo.blamed(verification)) == {first, second}
    assert not any("guess" in place.cause for place in verification.faults[0].places)


def test_values_that_the_model_rejects_are_not_blamed_on_an_axis(repo):
    repo.script("(torch.eye(8)[:2],)").model(
        "if not torch.equal(x, torch.eye(8)[:2]):\n    raise ValueError\nreturn x * 2"
    )
    assert all("--samples" in fault.advice and "--axis" not in fault.advice for fault in repo.verify().faults)
    assert not repo.verify().confirmed


def test_a_translation_of_another_rank_is_named_before_the_line_that_stops_the_export(repo):
    forward = """
        half = x[..., : x.repeat_interleave(2, dim=-1).shape[-1] // 4]
        pairs = torch.stack((half, -half), dim=-1).flatten(-2)
        return torch.cat([pairs * 2, x], dim=-1)
    """
    repo.model(forward).script(example="(torch.randn(2, 5, 4),)", options="dynamo=False, opset_version=14")
    first, second = repo.blamed(repo.verify())[:2]
    assert "flatten" in first and "torch.cat" in second
