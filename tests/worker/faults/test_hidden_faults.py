"""That no probe's outputs showed a fault clears nothing."""

import pytest


def kinds(verification):
    return [fault.kind for fault in verification.faults]


@pytest.mark.parametrize(
    ("guilty", "rest"),
    [
        ("if y.max() > 1e9:", "    y = y.clamp(max=1e9)"),
        ("if (y == 123).any():", "    y = y.masked_fill(y == 123, 0)"),
        ("if y.abs().max().item() > 1e9:", "    y = y.clamp(-1e9, 1e9)"),
        ("if 777 in (row := y[0].tolist()):", "    y = y * (row.index(777) + 1)"),
        ("if any(value > 1e9 for value in y.flatten().tolist()):", "    y = y + 1"),
        ("if 123 in y:", "    y = y + 1"),
        ("if y[y == 123].numel() > 0:", "    y = y + 1"),
    ],
)
def test_an_arm_that_no_probe_takes_is_run(repo, guilty, rest):
    verification = repo.model(f"y = x.tanh()\n{guilty}\n{rest}\nreturn y * 2").verify()
    assert (kinds(verification), repo.blamed(verification)) == (["frozen-branch"], [guilty])


@pytest.mark.parametrize(
    "forward",
    [
        "low = y < 5\nif low.any():\n    y = torch.where(low, y * 3, y)",
        "if y.max() > 5:\n    fail()",
        "y = y + y if y.max() > 5 else y * 2",
    ],
    ids=["a shortcut", "an arm that raises", "equal arms"],
)
def test_an_arm_that_the_graph_does_not_need(repo, forward):
    above = "def fail():\n    raise ValueError"
    verification = repo.model(f"y = x.tanh()\n{forward}\nreturn y * 2", above=above).verify()
    assert verification.confirmed, verification.faults


def test_a_count_whose_other_arm_makes_the_mask_anew(repo):
    line = "if y[y > 1e18].numel() > 0:"
    verification = repo.model(f"y = x * 2\n{line}\n    y = torch.where(y > 1e18, -y, y)\nreturn y").verify()
    assert [fault.kind for fault in verification.faults] == ["frozen-branch"]
    assert repo.blamed(verification) == [line]


@pytest.mark.parametrize(
    ("comment", "is_confirmed"),
    [("ignore", True), ("ignore[frozen-branch]", True), ("ignore[fft]", False), ("ignore-file", False)],
)
def test_an_ignore_comment_clears_its_line_and_is_repeated(repo, comment, is_confirmed):
    line = f"if x.tanh().max() > 2:  # exportable: {comment}"
    verification = repo.model(f"{line}\n    x = x + 1\nreturn x * 2").verify()
    assert verification.confirmed == is_confirmed
    repeated = [(one.kind, one.places[0].code) for one in verification.exports[0].warnings]
    assert repeated == ([("ignored", line)] if is_confirmed else [])


@pytest.mark.parametrize(
    ("line", "is_confirmed"),
    [
        ("if x.isnan().any():  # exportable: ignore[wrong-output]", True),
        ("if x.isnan().any():  # exportable: ignore", False),
        ("if x.shape[1] > 8:  # exportable: ignore[wrong-output]", False),
    ],
)
def test_a_wrong_output_is_excused_only_by_name_and_for_unusual_values(repo, line, is_confirmed):
    assert repo.model(f"{line}\n    x = x.nan_to_num() + 1\nreturn x * 2").verify().confirmed == is_confirmed


@pytest.mark.parametrize(
    "rest", ["return x.tanh().clamp(max=n + 5)", "return x.exp().sum(1) / math.sqrt(n) > 0"], ids=["a clamp", "a flag"]
)
def test_a_frozen_size_that_the_outputs_do_not_show(repo, rest):
    verification = repo.model(f"n = int(x.shape[1])\n{rest}", above="import math").verify()
    assert (kinds(verification), repo.blamed(verification)) == (["frozen-size"], ["n = int(x.shape[1])"])


def test_a_tensor_of_sizes_that_the_outputs_do_not_show(repo):
    guilty = "sizes = torch.tensor([x.shape[1]]).float()"
    verification = repo.model(f"{guilty}\nreturn torch.minimum(x.tanh(), sizes + 1)").verify()
    assert (kinds(verification), repo.blamed(verification)) == (["frozen-size"], [guilty])


def test_a_frozen_size_that_no_output_depends_on(repo):
    forward = "n = int(x.shape[1])\nself.mean = x.sum() / n\nreturn x * min(1, n)"
    assert repo.model(forward).verify().confirmed


@pytest.mark.parametrize(
    "ending", ["torch.cat([x[:, None].sigmoid() * 640 + 1, y * 1e-4], 1)", "y > -1", "torch.where(x.tanh() > 2, y, x)"]
)
def test_an_error_inside_that_the_outputs_hide(repo, ending):
    forward = "y = F.avg_pool2d(x[:, None, None].sigmoid(), (1, 3), 1, (0, 1){})[:, 0]\nreturn " + ending
    wrong = forward.format(", divisor_override=1")
    verification = repo.model(wrong).verify()
    assert (kinds(verification), repo.blamed(verification)[0]) == (["wrong-inside"], wrong.splitlines()[0])
    assert repo.model(forward.format("")).verify().confirmed


def test_rounding_inside_is_no_fault(repo):
    forward = "return torch.cat([x * 640, (x * 0.5 - 14).sigmoid() * 99, (x * 3.3 + 1) - x * 3.3 - 1], 1)"
    assert repo.model(forward).verify().confirmed


def test_a_parameter_that_each_call_changes(repo):
    init = "self.table = nn.Parameter(torch.ones(5000))"
    verification = repo.model("self.table.data.mul_(1.00001)\nreturn x * self.table[0]", init=init).verify()
    assert "carried-state" in kinds(verification)


def test_a_name_for_the_builtins_is_not_taken_for_the_models_state(repo):
    above = "import builtins\n\nNAMES = vars(builtins)"
    assert repo.model("return x * NAMES['abs'](-2)", above=above).verify().confirmed
