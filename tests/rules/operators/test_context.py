"""Operators that go wrong only with a size among their arguments, or beside other operators."""

import pytest
import torch

import support
from support import build, findings, fixed, model
from support.exports import export_fault

pytestmark = pytest.mark.filterwarnings("ignore")
INPUTS = [(torch.randn(shape, generator=torch.Generator().manual_seed(0)),) for shape in ((2, 4, 6), (3, 4, 11))]
AXES = [{0: "batch", 2: "length"}]


@pytest.mark.parametrize(
    ("draw", "least"),
    [
        ("torch.randint(x.size(2), (500,))", 0),
        ("torch.randint(0, x.shape[2], size=(500,), dtype=torch.int32, device=x.device)", 0),
        ("torch.randint(low=-2, high=x.shape[2], size=[500])", -2),
    ],
)
def test_a_draw_up_to_a_size_gives_every_number_below_it_and_no_other(draw, least):
    before = model(f"drawn = {draw}\nreturn drawn.min(), drawn.max() - x.shape[2]")
    after = fixed(before, "operators", unsafe_fixes=True)
    torch.manual_seed(0)
    assert [int(one) for one in support.build(before)(*INPUTS[1])] == [least, -1]
    assert "constant value" in export_fault(support.build(before), INPUTS, AXES)
    assert export_fault(support.build(after), INPUTS, AXES, reference=support.build(before)) is None


def test_a_draw_up_to_a_constant_is_left_alone():
    assert findings(model("return x + torch.randint(0, 5, x.shape)"), "operators") == []


@pytest.mark.parametrize(
    ("forward", "init"),
    [
        ("y = torch.repeat_interleave(x, 2, -1)\nreturn torch.stack([y, 2 * y], -1)", ""),
        ("return self.net(x)", "self.net = nn.Sequential(nn.InstanceNorm1d(4, track_running_stats=True))"),
        ("return F.instance_norm(x, self.mean, self.mean + 1, use_input_stats=False)", "self.mean = torch.rand(4)"),
        ("return nn.utils.rnn.pad_sequence([x[0].T[1:], x[1].T], padding_value=-1.0)", ""),
    ],
)
def test_a_run_cures_it(repo, forward, init):
    repo.script("(torch.randn(2, 4, 6),)", {"x": AXES[0]}).model(forward, init=init)
    guided = repo.fix()
    assert (guided.before.confirmed, guided.confirmed) == (False, True)
    assert "awkward-spelling" not in {finding.rule for finding in guided.fixed}


@pytest.mark.parametrize(
    "convolution",
    [
        "F.conv1d(x.view(1, 4 * n, -1), x[:, :, 2:].reshape(4 * n, 1, -1), padding=(1,), groups=4 * n)",
        "F.conv_transpose1d(x.view(1, 4 * n, -1), x[:, :, :3].reshape(4 * n, 1, 3), None, 2, 1, 1, n, 2)",
        "F.conv_transpose2d(x.view(1, n, 4, -1), x[:, None, :2, :3], x[:, 0, 0], (3, 2), groups=n)",
    ],
)
def test_a_convolution_whose_groups_follow_the_batch(repo, convolution):
    repo.script("(torch.randn(2, 4, 6),)", {"x": AXES[0]}).model(f"n = x.shape[0]\nreturn {convolution}")
    guided = repo.fix()
    assert (guided.confirmed, [finding.rule for finding in guided.fixed]) == (True, ["dynamic-kernel"])


SPECTRA = """
import torch

def spectrum(x):
    return torch.stft(x, 4, 2, window=torch.ones(4), return_complex=True)

def wave(z):
    return torch.istft(z, 4, 2, window=torch.ones(4).to(z.real))
"""


def test_a_spectrum_passes_between_files(repo):
    forward = "z = spectrum(x[:, 0])\nreturn wave(F.pad(z[:, 1:], (0, 0, 1, 0)))"
    repo.script("(torch.randn(2, 4, 12),)", {"x": {0: "batch"}}).write("spectra.py", SPECTRA)
    guided = repo.model(forward, above="from spectra import spectrum, wave").fix()
    assert guided.confirmed
    assert not any(b"class _Parts" in text for text in guided.project.changes.values())


def test_an_instance_norm_stays_a_leaf_for_fx_and_still_scripts():
    source = model("return self.norm(x)", init="self.norm = nn.InstanceNorm1d(4, track_running_stats=True)")
    after = fixed(source, "operators", unsafe_fixes=True)
    assert "_InstanceNorm1d(4" in after
    x = torch.randn(2, 4, 6)
    for convert in (torch.fx.symbolic_trace, torch.jit.script):
        assert torch.equal(convert(build(after))(x), build(source)(x))
