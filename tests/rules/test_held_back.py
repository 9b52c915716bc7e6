"""Code that looks like a rule's safe case and is not: plain `fix` must keep its results, and its export right."""

import pytest
import torch

from support import build, export_fault, fixed, model

PAD = "w = x.shape[3]\nif w % 4 != 0:\n    x = F.pad(x, (0, 4 - w % 4{mode}))\n"
WIDEN = "def widen(shape):\n    shape[1] = 4"
CASES = {
    "a preset cache": (
        "if self.pos.shape[0] != x.shape[-1]:\n    self.pos = torch.zeros(x.shape[-1])\nreturn x + self.pos",
        "self.register_buffer('pos', torch.randn(12))",
    ),
    "adaptive pooling after a pad": (
        PAD.format(mode="") + "return self.pool(x)",
        "self.pool = nn.AdaptiveAvgPool2d(2)",
    ),
    "unfold after a pad": (PAD.format(mode="") + "return x.unfold(3, 4, 4)", ""),
    "a circular pad": (PAD.format(mode=", 0, 0), mode=('circular'") + "return x", ""),
    "a write after a pad": ("y = x * 1\nx = y\n" + PAD.format(mode="") + "x += 1\nreturn y + x[..., :w]", ""),
    "an inverse of sizes": (
        "h, w = x.shape[2:]\nreturn x.mean() * torch.tensor([[2.0 / w, 0.0], [0.0, 2.0 / h]]).inverse()",
        "",
    ),
    "a replaced last layer": (
        "return self.head(x.mean((2, 3))).squeeze(-1)",
        "self.head = nn.Sequential(nn.Linear(4, 1))\nself.head[-1] = nn.Linear(4, 3)",
    ),
    "an appended layer": (
        "return self.head(x.mean((2, 3))).squeeze(-1)",
        "self.head = nn.Sequential(nn.Linear(4, 1))\nself.head.append(nn.Linear(1, 3))",
    ),
    "a view's name that was bound again": (
        "y = x * 1\nrow = y[0]\nif not self.training:\n    row = row + 1\n    y.copy_(x * 2)\nreturn y + row",
        "",
    ),
    "a list that a callee changes": ("shape = [x.shape[0], 1, -1]\nwiden(shape)\nreturn x.view(shape).squeeze(1)", ""),
}
X = torch.randn(2, 4, 8, 12)


@pytest.mark.parametrize("name", CASES)
def test_a_right_export_stays_right(name):
    before = model(*CASES[name], above=WIDEN)
    after = fixed(before)
    torch.testing.assert_close(build(after)(X), build(before)(X))
    assert export_fault(build(before), [(X,)], [{}]) is None
    assert export_fault(build(after), [(X,)], [{}], reference=build(before)) is None


@pytest.mark.parametrize(
    "forward",
    [
        "return x[:, 4:5].squeeze(1)",
        "return F.max_pool2d(x.int(), x.shape[2:])",
        "y = torch.zeros(1, 3)\ny.data = x[0, 0]\nreturn y.squeeze(0)",
        "maps = [x]\nk = maps[0].shape[2:]\nmaps[0] = x.repeat(1, 1, 2, 2)\nreturn F.avg_pool2d(maps[0], k)",
        "k = [x.shape[2], x.shape[3]]\nk[0] = 2\nreturn F.avg_pool2d(x, k)",
    ],
)
def test_eager_results_stay(forward):
    torch.testing.assert_close(build(fixed(model(forward)))(X), build(model(forward))(X))


def test_a_deeply_nested_tensor_of_sizes_still_scripts():
    before = model("h, w = x.shape[2:]\nreturn torch.tensor([[[w, h]]])")
    assert fixed(before) != before
    assert torch.jit.script(build(fixed(before)))(X).tolist() == [[[12, 8]]]
