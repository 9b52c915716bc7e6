"""value-branch and empty-branch."""

import pytest
import torch

from exportable import engine
from support import CALLS_TORCH_EXPORT, build, findings, fixed, model
from support.branches import assert_cured, assert_same_outside_export, images

INIT = "self.layer = nn.Conv2d(3, 3, 1)\nself.experts = nn.ModuleList(nn.Linear(3, 3) for _ in range(2))"
INPUTS = [(x * scale,) for (x,), scale in zip(images(), (0.1, 100, 1, 0), strict=True)]

SAFE = {
    "a rescale": "if x.max() > 1:\n    x = x / 255.0\nreturn x",
    "a number read out": "if float(x.abs().max()) <= 1 and x.min().item() < 0:\n    x = (x + 1) * 127.5\nreturn x",
    "an overflow": """
        x = x.exp()
        if x.dtype == torch.float32 and (torch.isinf(x).any() or torch.isnan(x).any()):
            limit = torch.finfo(x.dtype).max / 2
            x = torch.clamp(x, min=-limit, max=limit)
        return x
    """,
    "a division": "count = (x > 1).sum()\nif count > 0:\n    x = x / count\nreturn x",
    "an early return": "if not (x > 1).any():\n    return x\nreturn x.clamp(max=1) * 2",
    "an expression": "return x.sigmoid() if x.max() > 1 else x * 3",
    "a number": "scale = 255.0 if x.max() > 1 else 1.0\nreturn x / scale",
    "a slice": "if x.std() > 2:\n    x = x[..., ::2]\nreturn x",
}

ASSUMED = {
    "a layer": "if x.abs().mean() > 3:\n    x = self.layer(x)\nreturn x",
    "in place": "x = x + 0\nif x.max() > 1:\n    x /= 255\nreturn x",
    "a chain": "if x.max() > 50:\n    y = x / 255\nelif x.max() > 1:\n    y = x / 2\nelse:\n    y = x\nreturn y",
    "two results": "y = x\nif x.max() > 1:\n    x = x / 2\n    y = x + y\nreturn x * y",
    "a masked mean": "big = x > 1\nif big.any():\n    y = x[big].mean()\nelse:\n    y = x.mean()\nreturn x - y",
    "no rows": "kept = x[x > 1]\nif kept.numel() == 0:\n    return x.new_zeros(0)\nreturn kept.tanh()",
    "no rows, by length": "index = torch.nonzero(x > 1)\nif not len(index):\n    return index\nreturn index * 2",
    "a made-up row": "kept = x[x > 1]\nif kept.shape[0] < 1:\n    return x.new_ones(1)\nreturn kept.tanh()",
    "a skipped expert": """
        rows = x.permute(0, 2, 3, 1).reshape(-1, 3)
        out = torch.zeros_like(rows)
        for i, expert in enumerate(self.experts):
            chosen = rows[:, i] > 1
            if not chosen.any():
                continue
            out[chosen] = expert(rows[chosen])
        return out
    """,
}


@pytest.mark.parametrize("name", SAFE)
def test_a_safe_fix_serves_every_value(name):
    assert_cured(model(SAFE[name], INIT), INPUTS)


@pytest.mark.parametrize("name", ASSUMED)
def test_an_assumed_fix_serves_every_value(name):
    source = model(ASSUMED[name], INIT)
    assert not findings(source, "branches")[0].fix.safe
    assert_cured(source, INPUTS, unsafe_fixes=True)


@pytest.mark.parametrize("forward", [SAFE["an overflow"], ASSUMED["a layer"], ASSUMED["no rows"]])
def test_on_dynamo(forward):
    assert_cured(model(forward, INIT), INPUTS, "dynamo", unsafe_fixes=True)


ONE_ARM_ONLY = {
    "an extreme": "big = x > 1\nif big.any():\n    y = x[big].max()\nelse:\n    y = x.min()\nreturn y",
    "an early return": "kept = x[x > 1]\nif kept.numel() == 0:\n    return x.sum()\nreturn kept.max()",
    "an expression": "big = x > 1\nreturn x - (x[big].min() if big.any() else self.layer(x).mean())",
    "a setting and two results": """
        big, y = x > 1, x
        if self.layer is not None and not (~big).all():
            peak = x[big].max()  # of the large ones
            x, y = x / peak, self.layer(y)
        return x + y
    """,
}


@pytest.mark.parametrize("name", ONE_ARM_ONLY)
def test_real_control_flow_becomes_torch_cond(name):
    source = model(ONE_ARM_ONLY[name], INIT)
    after = assert_cured(source, INPUTS, "dynamo", unsafe_fixes=True)
    assert "torch.cond" in after
    assert_same_outside_export(source, after, INPUTS)


def test_a_message_is_skipped_during_export_only(capsys):
    after = fixed(model('if torch.isnan(x).any():\n    print("NaN")\nreturn x + 1') + CALLS_TORCH_EXPORT, "branches")
    build(after)(torch.tensor([torch.nan]))
    assert capsys.readouterr().out == "NaN\n"
    torch.export.export(build(after), (torch.ones(2),))


def test_an_unused_arm_leaves_gradients_alone():
    x = torch.zeros(3, requires_grad=True)
    build(fixed(model(SAFE["a division"]), "branches"))(x).sum().backward()
    assert x.grad.tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    "forward",
    [
        "if x.max() > 1:\n    x.clamp_(max=1)\nreturn x",
        "if x.max() > 1:\n    self.overflows += 1\nreturn x",
        "if x.max() > 1:\n    return None\nreturn x",
        "while x.max() > 1:\n    x = x / 2\nreturn x",
    ],
)
def test_an_arm_that_does_more_than_give_tensors_gets_advice(forward):
    [finding] = findings(model(forward), "branches")
    assert finding.fix is None
    assert finding.advice


@pytest.mark.parametrize(
    "forward",
    [
        "if mask:\n    mask = x > 0\n    return x * mask.float()\nreturn x",
        "if mask is not None:\n    x = x * mask\nreturn x",
        "if x.dtype == torch.float16 or x.is_cuda:\n    x = x.float()\nreturn x",
        "if self.training and x.max() > 1:\n    x = x / 2\nreturn x",
        "if max(self.sizes) > 1:\n    x = x / 2\nreturn x",
        'if x.max() > 1:\n    raise ValueError("too large")\nreturn x',
    ],
)
def test_other_tests_are_left(forward):
    assert findings(model(forward, "self.sizes = [1, 2]", "x, mask=False"), "branches") == []


@pytest.mark.parametrize("test", ["parts", "not parts", "self.join and parts"])
def test_whether_a_list_of_tensors_is_empty_follows_no_value(repo, test):
    forward = f"parts = []\nparts.append(x.sum(1, True))\nif {test}:\n    x = torch.cat(parts + [x], 1)\nreturn x"
    repo.model(forward, init="self.join = True")
    project, _ = repo._arguments("onnxruntime", {"select": ("branches",)})
    assert engine.check(project, repo.observe()).findings == []


def test_a_flag_of_equal_tensors_gets_advice_and_no_fix():
    forward = "key = x.flip(1)\nsame = torch.equal(x, key)\nreturn x * 3 if same else x + key"
    flag, _ = findings(model(forward), "value-branch")
    assert (flag.fix, "`is`" in flag.advice) == (None, True)
