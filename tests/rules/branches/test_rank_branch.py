import pytest

from support import findings, model
from support.branches import assert_cured, images

INIT = "self.pool = nn.AdaptiveAvgPool2d(1)\nself.fc = nn.Linear(3, 2)"


@pytest.mark.parametrize(
    "forward",
    [
        "y = torch.squeeze(self.pool(x))\nreturn y[None] if y.ndim < 2 else y",
        "y = self.fc(self.pool(x).squeeze())\nif len(y.size()) == 1:\n    y = y.unsqueeze(0)\nreturn y.softmax(1)",
        "b, c, h, w = x.shape\ny = x.mean(1, True).squeeze() * 2\nif y.dim() == 3:\n    return y\nreturn y[None]",
    ],
)
def test_a_batch_of_one_keeps_its_axis(forward):
    assert_cured(model(forward, INIT), images(), unsafe_fixes=True)


def test_advice_where_the_fixed_axes_are_not_known():
    [finding] = findings(model("x = x.squeeze()\nreturn x[None] if x.dim() == 1 else x"), "rank-branch")
    assert finding.fix is None
    assert finding.advice


@pytest.mark.parametrize("value", ["x", "x.squeeze(1)", "self.fc.weight.squeeze()"])
def test_other_tests_of_a_rank_are_left(value):
    assert findings(model(f"y = {value}\nreturn y[None] if y.dim() == 1 else y", INIT), "rank-branch") == []
