"""An update of attributes under a test of values."""

import pytest
import torch

import support
from support import model

RULE = "state-branch"
INIT = "self.longest = 4\nself.register_buffer('step', torch.ones(()), persistent=False)"
ROPE = """
    length = x.max() + 1
    if length > self.longest:
        step = 4 / length
        self.register_buffer("step", step, persistent=False)
        self.longest = length
    if length < 4 and self.longest > 4:
        setattr(self, "step", x.new_ones(()))
        self.longest = 4
    return x * self.step
"""


def test_the_export_arm_follows_the_original_over_a_sequence(monkeypatch):
    source = model(ROPE, INIT)
    original, fixed = support.build(source), support.build(support.fixed(source, RULE, unsafe_fixes=True))
    inputs = [torch.arange(length).float() for length in (3, 9, 6, 12, 2, 5)]
    wanted = list(map(original, inputs))
    monkeypatch.setattr(torch.onnx, "is_in_onnx_export", lambda: True)
    torch.testing.assert_close(list(map(fixed, inputs)), wanted)
    assert torch.is_tensor(fixed.longest)


@pytest.mark.parametrize(
    "arm",
    [
        "self.step.mul_(2)",
        "self.step = self.step.mul_(2)",
        "self.step += 1",
        "self.table[0] = x",
        "self.inner.step = x",
        "x = x * 2\n    self.longest = 5",
        "self.longest = 5\n    print(x)",
        "self.longest = 5\n    return x",
    ],
)
def test_an_arm_that_does_more_is_left_to_other_rules(arm):
    assert support.findings(model(f"if x.max() > 1:\n    {arm}\nreturn x * self.step", INIT), RULE) == []
