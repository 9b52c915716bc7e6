"""A branch gets one finding, from the most specific rule."""

from support import findings, model

PADS = model(
    """
    if x.shape[-1] % 8 != 0:
        x = F.pad(x, (0, -x.shape[-1] % 8))
    return x
    """
)


def test_the_general_rule_gives_way():
    assert [finding.rule for finding in findings(PADS, "branches")] == ["shape-branch"]


def test_leaving_out_the_specific_rule_does_not_wake_the_general_one():
    assert findings(PADS, "size-branch") == []
    assert findings(PADS.replace("!= 0:", "!= 0:  # exportable: ignore[shape-branch]"), "branches") == []
