"""The choices that only a run can bear out."""

import pytest

INIT = "self.table = nn.Parameter(torch.randn(1, 2, 4, 4))\nself.layer = nn.Conv2d(2, 2, 3, padding=1)"
NATIVE_SIZE = {
    "an early return": """
        h, w = x.shape[2:]
        if h == 4 and w == 4:
            return self.table.flatten(2)
        table = F.interpolate(self.table, (h, w), mode="bilinear")
        return self.layer(table).flatten(2)
    """,
    "one arm": """
        table = self.table
        if x.shape[-2:] != table.shape[-2:]:
            table = self.layer(F.interpolate(table, x.shape[-2:], mode="bilinear"))
        return x + table
    """,
}


def patched(repo, forward):
    repo.model(forward, init=INIT).script("(torch.randn(1, 2, 4, 4),)", {"x": {2: "height", 3: "width"}})
    result = repo.fix(select=("branches",))
    assert result.after.confirmed
    return result.project.content(repo.root / "model.py").decode()


@pytest.mark.parametrize("name", NATIVE_SIZE)
def test_a_shortcut_that_differs_from_the_general_arm_stays_in_the_graph(repo, name):
    after = patched(repo, NATIVE_SIZE[name])
    assert "_shortcut_or(" in after
    assert after.count("interpolate") == 1 + (name == "one arm")


def test_arms_of_one_shape_need_no_helper(repo):
    after = patched(repo, "if x.mean() > 0:\n    x = self.layer(x)\nreturn x")
    assert "torch.where(x.mean() > 0, self.layer(x), x)" in after


def test_a_count_that_no_probe_changes_is_still_kept_in_the_graph(repo):
    forward = """
        kept = torch.cat([x, x.new_ones(3, 8)])
        kept = kept[kept[:, 0] > -30][:2]
        if kept.numel() == 0:
            return x.new_zeros(8)
        return kept.sum(0) + kept.max()
    """
    result = repo.script(axes={"x": {0: "batch"}}, options="dynamo=True").model(forward).fix()
    assert result.confirmed
    assert [finding.rule for finding in result.fixed] == ["empty-branch"]
