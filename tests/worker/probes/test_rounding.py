"""Rounding and the order of ties are no fault, and no fault hides behind them."""

import pytest

DISTANCES = "s = (y * y).sum(1)\nd = (s[:, None] + s - 2 * y @ y.T).clamp(min=0).sqrt()"
FROZEN = "(x.shape[1] - int(x.shape[1]))"  # 0 in the model, and in the graph only at the example's size
RIGHT = {
    "a tiny sigmoid": "return torch.sigmoid(x * 0.2 - 12)",
    "a cancelled sum": f"y = x.repeat(8, 9).cumsum(0).sin() + 3\n{DISTANCES}\nreturn d",
    "topk among ties": "return torch.cat([x, -x], 1).repeat(1, 9).sign().topk(5)",
    "detections": "score, at = torch.cat([x, -x], 1).repeat(1, 9).sign().topk(5)\n"
    "return torch.stack([x.repeat(1, 18).gather(1, at) * 640, score], -1)",
}
WRONG = {
    "a tiny sigmoid": f"return torch.sigmoid(x * 0.2 - 12) * (1 + 0.01 * torch.ones(()).mul({FROZEN}).sign())",
    "its logarithm": "return torch.sigmoid(x * 0.2 - 19).log()",
    "a cancelled sum": f"y = x.repeat(8, 9).cumsum(0).sin() + 3\n{DISTANCES}\nreturn d * (1 + 0.01 * {FROZEN})",
    "topk among ties": f"return (x.repeat(1, 9).sign().topk(5)[1] + {FROZEN}) % 9",
    "argmax among ties": f"return torch.zeros_like(x).argmax(1) + {FROZEN}, x",
    "detections": "score, at = torch.cat([x, -x], 1).repeat(1, 9).sign().topk(5)\n"
    f"return torch.stack([x.repeat(1, 18).gather(1, (at + {FROZEN}) % x.shape[1]) * 640, score], -1)",
    "another output": f"return x.repeat(1, 9).sign().topk(5)[1], x * (1 + 0.01 * {FROZEN})",
}


@pytest.mark.parametrize("forward", RIGHT.values(), ids=RIGHT)
def test_rounding_is_no_fault(repo, forward):
    verification = repo.model(forward).verify()
    assert verification.confirmed, verification.faults
    assert any("rounding" in probe.detail for probe in verification.exports[0].probes if probe.outcome == "right")


@pytest.mark.parametrize("forward", WRONG.values(), ids=WRONG)
def test_no_fault_hides_behind_rounding(repo, forward):
    assert "wrong-output" in [fault.kind for fault in repo.model(forward).verify().faults]
