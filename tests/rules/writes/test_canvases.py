import pytest
import torch

from support import build, fixed, model
from support.writes import cured, reported, source

SCATTER = ("ScatterND",)


@pytest.mark.parametrize(
    ("body", "call"),
    [
        ("y = x.new_zeros((b, h + 2, w)) ; y[:, :h] = x", "F.pad(x, (0, 0, 0, 2))"),
        ("n = w // 4 * 4 + 4 ; y = x.new_ones(b, h, n) ; y[..., :w] = x", "F.pad(x, (0, n - w), value=1.0)"),
        ("p = w % 2 ; y = x.new_zeros(b, h, w + 2 * p) ; y[..., p : p + w] = x", "F.pad(x, (p, p))"),
        ("y = x.new_full([b, h, 3 + x.size(2)], -1) ; y[:, :, 3:] = x", "F.pad(x, (3, 0), value=-1.0)"),
        ("y = torch.zeros(b + 1, h, w, dtype=x.dtype, device=x.device) ; y[1:] = x", "F.pad(x, (0, 0, 0, 0, 1, 0))"),
    ],
)
def test_proven_padding_becomes_a_pad(body, call):
    assert call in cured(body + " ; return y", SCATTER)


@pytest.mark.parametrize(
    "body",
    [
        "y = torch.zeros(b, h + 2, w, dtype=torch.long) ; y[:, :h] = x",
        "y = x.new_zeros(b, h + 2, w) ; z = x[:1, :1] ; y[:, :h] = z",
        "y = torch.zeros_like(x) ; y[..., 4:] = x[..., :-4]",
        "y = torch.zeros_like(x) ; y[:, :3] = x[:, -3:] ; y[:, -3:] += x[:, :3]",
        "y = x.new_zeros(b, h + 2, w) ; z = y.view(-1) ; y[:, :h].copy_(x) ; y = y + z.sum()",
        "y = x.new_empty(b, h, w + 1).fill_(2) ; y[..., 1:] = x",
    ],
)
def test_other_padding_keeps_its_write(body):
    assert "_writable(y)" in cured(body + " ; return y", SCATTER)


@pytest.mark.parametrize(
    "body",
    [
        "p = w - 6 ; y = x.new_zeros(b, h, w + 9) ; y[..., p : p + w] = x",
        "p = w - 6 ; y = x.new_zeros(b, h, w + 2 * p) ; y[..., p:-p] = x",
        "y = x.new_zeros(b, h, w + 1) ; x = x.long() ; y[..., :w] = x",
        "y = x.new_zeros(b, h, w + 1) ; x = x[:1] ; y[..., :w] = x",
        "y = x.new_zeros(b, h, w + 1) ; self.kept = y ; y[..., :w] = x",
        "y = x.new_zeros(b, w, h + 1) ; y[..., :h] = x",
        "y = x.new_full((b, h, w + 1), self.fill) ; y[..., :w] = x",
        "y = x.new_zeros(b, h, w + 1) ; if self.on: ;     y[..., :w] = x",
    ],
)
def test_no_pad_without_proof(body):
    after = fixed(source(body + " ; return y"), "canvas-padding")
    assert "F.pad" not in after
    assert "_writable(y)" in after


def test_a_padded_permuted_input_can_still_be_viewed():
    before = model("b, c, h, w = x.shape\ny = x.new_zeros(b, c, h, w + 1)\ny[..., :w] = x\nreturn y.view(b, -1)")
    x = torch.randn(2, 4, 5, 3).permute(0, 3, 1, 2)
    assert torch.equal(build(fixed(before))(x), build(before)(x))


def test_tensorrt_7_gets_no_pad():
    cured("y = x.new_zeros(b, h, w + 1) ; y[..., :w] = x ; return y", ("ScatterND", "Pad"), target="tensorrt-7")


SHIFTS = "y = x.new_zeros(b, 6, h, w) ; for i in range(6): ; "
VOLUMES = [
    SHIFTS + "    if i > 0: ;         y[:, i, :, i:] = x[..., :-i] ;     else: ;         y[:, i] = x",
    SHIFTS + "    y[:, i, :2] = x[:, :2] ;     y[:, i, 2:, :-1] = x[:, 2:, 1:] * i",
    "y = torch.zeros(b, h, 5, w) ; for d in range(-2, 3, 2): ;     y[..., d + 2, :] = x[:, :1] * d",
    "y = x.new_ones(b, h, w) ; for i in range(3): ;     y[:, i] = x[:, i] * y.size(1)",
    "y = x.new_zeros(4, b, h, w) ; k = 0 ; for i in (1, 2): ;     for j in (1, 2): ;         y[k] = x * i + j"
    " ;         k += 1",
]


@pytest.mark.parametrize("body", VOLUMES)
def test_a_volume_is_stacked(body):
    assert "y = _stacked(y)" in cured(body + " ; return y", SCATTER)


def test_a_volume_is_stacked_by_dynamo():
    cured(VOLUMES[0] + " ; return y", SCATTER, "dynamo", was_faulty=False)


def test_a_volume_that_the_loop_reads_keeps_its_writes():
    after = cured(SHIFTS + "    y[:, i] = x + y[:, i - 1] ; return y", SCATTER)
    assert "_stacked" not in after


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this torch has no TorchScript")
@pytest.mark.parametrize("body", [VOLUMES[0], "y = x.new_full([b, h, w + 1], 2) ; y[..., 1:] = x"])
def test_fixed_code_still_scripts(body):
    before, x = source(body + " ; return y"), torch.randn(2, 3, 4)
    assert torch.equal(torch.jit.script(build(fixed(before)))(x), build(before)(x))


@pytest.mark.parametrize(
    "body",
    [
        "m = torch.zeros(1, h, w) ; n = 0 ; for s in (slice(0, -2), slice(-2, None)): ;     m[:, s] = n ;     n += 1",
        "m = torch.zeros_like(x) ; m[:, 1:-1] = 1",
        "y = torch.zeros_like(x) ; y[..., 0] = x[..., 1] ; y[..., 1] = x[..., 0]",
        "x[..., 0:2] = x[..., 0:2] * 2",
        "y = np.zeros((3, 4)) ; y[:, 1:] = self.table",
        "y = [0] * 4 ; y[1:] = self.sizes",
    ],
)
def test_ordinary_writes_are_not_reported_for_onnx_runtime(body):
    assert reported(body) == []
