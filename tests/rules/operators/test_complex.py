"""Complex arithmetic and Fourier transforms are rewritten in place, and only as a last resort through a stand-in."""

import itertools

import pytest
import torch

from exportable_rules.helpers.fourier import _dft, _dftn, _fftshift
from support import build, export_fault, findings, fixed, model
from support.promises import broken_promises

INPUTS = [(torch.randn(shape, generator=torch.Generator().manual_seed(0)),) for shape in [(2, 6, 8), (1, 9, 8)]]
AXES = [{0: "batch", 1: "length"}]
PAIRS = "z = torch.view_as_complex(x.reshape(x.size(0), -1, 4, 2)) ; "


def source(body, **parts):
    return model(body.replace(" ; ", "\n"), **parts)


@pytest.mark.parametrize(
    "body",
    [
        PAIRS + "return torch.view_as_real(z * torch.polar(x[..., :4].abs(), x[..., 4:]).conj())",
        PAIRS
        + "z = z.transpose(1, 2) @ z ; z *= z.sum(1, keepdim=True) ; return z.real, torch.imag(z), z.shape[1] * x",
        PAIRS + "w = torch.einsum('blc,bld->bcd', z, z) / (z.sum(1, keepdim=True) + 3) ; return abs(w), w.angle()",
        PAIRS + "return torch.cat([z, -z, x[..., :1] + 2j], -1).imag",
        "z = torch.complex(x[:1], x.cos()) - x.mean() ; return (torch.exp(z) ** 2).real",
        "return (x.relu() * torch.exp(-0.5j * 2 * x)).imag",
        "return torch.fft.rfft(x).angle(), torch.fft.fft(x, 5, 1, 'forward').abs()",
        "z = torch.fft.rfft2(x, norm='ortho') ; return torch.fft.irfft2(z * z.abs(), s=x.shape[-2:], norm='ortho')",
        "return torch.fft.ifftshift(torch.fft.fftn(torch.fft.fftshift(x), dim=(1, 2)), dim=1).real",
        "if x.dim(): ;     z = torch.fft.fft(x) ; else: ;     z = torch.fft.ifft(x) ; y = x + 1 ; return y * z.real",
        "z = torch.fft.rfft(x) ; out = torch.zeros(x.size(0), x.size(1), 5, dtype=torch.cfloat) ; "
        "out[..., :2] = z[..., :2] * z[..., 2:4] ; return torch.fft.irfft(out, n=8)",
        "w = torch.hann_window(8) ; z = torch.stft(x.flatten(1), 8, 2, window=w, return_complex=True) ; "
        "return torch.istft(z * z.abs(), 8, 2, window=w)",
        "z = torch.complex(x[..., :5], x[..., 3:]).transpose(1, 2) ; "
        "return torch.istft(z, 8, 3, 6, normalized=True, length=11), torch.istft(z, 8, center=False)",
    ],
)
def test_a_chain_in_one_function(body):
    before = source(body)
    after = fixed(before, "operators", unsafe_fixes=True)
    assert "_Parts" not in after
    assert findings(after, "operators") == []
    assert export_fault(build(before), INPUTS, AXES).kind == "fails"
    assert export_fault(build(after), INPUTS, AXES, reference=build(before), quiet=True) is None, after


def test_the_rewrite_keeps_its_promises():
    before = source(PAIRS + "return torch.fft.irfft(z * torch.fft.fft(x)[..., :4])")
    assert broken_promises(before, fixed(before, "operators", unsafe_fixes=True), INPUTS, AXES) == []


ROTARY = """
def table(dim, end):
    angles = torch.outer(torch.arange(end).float(), 0.5 ** torch.arange(dim // 2))
    return torch.polar(torch.ones_like(angles), angles)

def lined_up(turns, x):
    assert turns.ndim == 2
    return turns.view(1, x.shape[1], x.shape[-1])

def rotated(q, turns):
    q_ = torch.view_as_complex(q.float().reshape(*q.shape[:-1], -1, 2))
    turns = lined_up(turns, q_)
    return torch.view_as_real(q_ * turns).flatten(2).type_as(q)
"""


@pytest.mark.parametrize("kept", ["self.turns = table(8, 512)", "self.register_buffer('turns', table(8, 512))"])
def test_a_stored_table_that_passes_through_functions(kept, repo):
    forward = "self.turns = self.turns.to(x.device)\nturns = self.turns[: x.size(1)]\nreturn rotated(x, turns)"
    result = repo.model(forward, init=kept, above=ROTARY).script("(torch.randn(2, 6, 8),)").fix()
    assert result.confirmed
    assert "_Parts" not in result.project.content(repo.root / "model.py").decode()


def test_a_file_that_only_receives_a_complex_value_is_rewritten_too(repo):
    repo.write("other.py", "def power(z):\n    return z.abs()\n")
    result = repo.model("return power(torch.fft.rfft(x))", above="from other import power").fix()
    assert result.confirmed
    assert {finding.path.name for finding in result.fixed} == {"model.py", "other.py"}
    assert not any(b"_Parts" in text for text in result.project.changes.values())


def test_a_value_that_is_kept_in_a_container_gets_the_last_resort(repo):
    result = repo.model("kept = {}\nkept['z'] = torch.fft.rfft(x)\nreturn kept['z'].abs()").fix()
    assert result.confirmed
    assert [finding.fix.title[:16] for finding in result.fixed] == ["As a last resort"]


def test_what_dynamo_cannot_translate(repo):
    forward = "z = torch.fft.rfft(x).unsqueeze(-1)\ny = z @ z.transpose(1, 2)\nreturn torch.fft.irfft(y, 8)"
    result = repo.model(forward).script(axes={"x": {0: "batch"}}, options="dynamo=True").fix()
    assert result.confirmed
    assert "_dft" not in result.project.content(repo.root / "model.py").decode()


def test_no_message_names_dynamo_as_the_cure():
    found = findings(source(PAIRS + "return torch.istft(z @ z, 6)"), "operators")
    assert len(found) == 2
    assert not any("dynamo" in f"{each.message} {each.advice}" for each in found)


def test_each_transform_matches_torch():
    z = torch.randn(3, 4, 5, dtype=torch.cdouble, generator=torch.Generator().manual_seed(0))
    for kind, norm in itertools.product(("fft", "ifft", "rfft", "irfft"), (None, "ortho", "forward")):
        x, parts = (z.real, (z.real, None)) if kind == "rfft" else (z, (z.real, z.imag))
        cases = [(_dft, "", options) for options in [(None, -1), (3, 1), (8, 0)]]
        for helper, ending, options in [*cases, (_dftn, "n", (None, None)), (_dftn, "n", ((-1, 7), (0, 2)))]:
            real, imag = helper(kind, *parts, *options, norm)
            wanted = getattr(torch.fft, kind + ending)(x, *options, norm)
            torch.testing.assert_close(real if kind == "irfft" else torch.complex(real, imag), wanted)
    assert torch.equal(_fftshift(z), torch.fft.fftshift(z))
    assert torch.equal(_fftshift(z, 2, inverse=True), torch.fft.ifftshift(z, 2))


def test_a_spectrum_that_is_handed_to_another_function_is_fixed_once(repo):
    above = "def inverse(spectrum):\n    return torch.istft(spectrum, 8, 2, 8, torch.hann_window(8))"
    repo.model("spectrum = x.exp() * (x.cos() + 1j * x.sin())\nwave = inverse(spectrum)\nreturn wave", above=above)
    result = repo.script("(torch.randn(2, 5, 6),)", {"x": {2: "frames"}}, options="dynamo=True").fix()
    assert (result.confirmed, result.problems) == (True, ())
