"""A model may compute something else where an axis is 1. Its graph is then not confirmed, but it keeps its fix."""

import pytest

FORWARD = "return x[:, :, None].tanh().squeeze(1).sum(1)"


@pytest.mark.parametrize("axes", [(), ("length=2:",)])
def test_a_squeeze_of_a_dynamic_axis_is_dropped(repo, axes):
    result = repo.script(options="dynamo=True").model(FORWARD).fix(axes=axes)
    assert [finding.rule for finding in result.fixed] == ["unsupported-operator"]
    assert result.confirmed == bool(axes)
    assert [fault.advice.endswith("--axis length=2:.") for fault in result.after.faults] == ([] if axes else [True])
