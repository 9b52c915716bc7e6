"""A fix that copies is safe only where no later write can tell the copy from the tensor that was handed on."""

import pytest

from support import findings, model

BRANCHES = ["if y.abs().max() > 1e4:\n    y = y / 1e4", "if y.size(3) % 2:\n    y = F.pad(y, (0, y.size(3) % 2))"]
INIT = """
    self.conv = nn.Conv2d(3, 3, 1)
    self.act = nn.ReLU(inplace=True)
    self.first = nn.Sequential(nn.Dropout(), nn.ReLU(True))
    self.last = nn.Sequential(nn.Conv2d(3, 3, 1), nn.ReLU(True))
    self.inner = Inner()
    self.unread = build_layer()
"""
ABOVE = """
    from elsewhere import build_layer

    def halve(t):
        t /= 2
        return t

    class Inner(nn.Module):
        def forward(self, t):
            return t.relu_()
"""


def is_safe(source):
    [finding] = findings(source, "branches")
    return finding.fix.safe


@pytest.mark.parametrize("branch", BRANCHES)
@pytest.mark.parametrize(
    ("later", "safe"),
    [
        ("return self.act(y) + skip", False),
        ("return self.first(y) + skip", False),
        ("return self.inner(y) + skip", False),
        ("return self.unread(y) + skip", False),
        ("return halve(y) + skip", False),
        ("return F.relu(y, True) + skip", False),
        ("y += 1\nreturn y + skip", False),
        ("z = y.view(-1)\nz[0] = 0\nreturn skip", False),
        ("skip.zero_()\nreturn y", False),
        ("return y + skip", True),
        ("return self.last(y) + skip", True),
        ("y = self.conv(y)\ny += skip\nreturn self.act(y)", True),
        ("return self.act(y)", True),
    ],
)
def test_in_the_same_function(branch, later, safe):
    assert is_safe(model(f"y = self.conv(x)\nskip = y\n{branch}\n{later}", INIT, above=ABOVE)) is safe


@pytest.mark.parametrize("branch", BRANCHES)
@pytest.mark.parametrize(("later", "safe"), [("y.relu_() + x", False), ("y.relu() + x", True)])
def test_in_a_caller(branch, later, safe):
    part = model(f"{branch}\nreturn y", arguments="y").replace("Model", "Part")
    caller = model(f"y = self.part(x)\nreturn {later}", "self.part = Part()", above="from part import Part")
    assert is_safe({"part.py": part, "net.py": caller}) is safe
