from unittest import mock

import pytest
import torch

from support import build, findings, fixed, model
from support.exports import export_fault
from support.promises import broken_promises

PAIRS = [(torch.randn(1, 2, queries, 4), torch.randn(1, 2, keys, 4)) for queries, keys in ((3, 5), (1, 6), (4, 4))]
AXES = [{2: "queries"}, {2: "keys"}]
ATTEND = "F.scaled_dot_product_attention"


@pytest.mark.parametrize(
    "forward",
    [
        f"return {ATTEND}(q, k, k, None, 0.0, q.shape[2] != 1)",
        f"causal = q.size(2) > 1\ny = {ATTEND}(key=k, value=k, query=q * 2, is_causal=causal, scale=1.0)\nreturn y",
        f"return {ATTEND}(q, k, k, is_causal=bool(q.size(2) > 1))",
        f"mask = None\ncausal = True if q.size(2) > 1 and mask is None else False\n"
        f"return {ATTEND}(q, k, k, attn_mask=mask, is_causal=causal)",
    ],
)
def test_one_query_still_sees_every_key(forward):
    before = model(forward, arguments="q, k")
    after = fixed(before, "size-as-flag", unsafe_fixes=True)
    assert export_fault(build(before), PAIRS, AXES)
    assert export_fault(build(after), PAIRS, AXES, reference=build(before)) is None
    assert broken_promises(before, after, PAIRS, AXES, exporters=()) == []


@pytest.mark.parametrize("flag", ["True", "self.causal", "k is None", "self.depth > 1"])
def test_a_plain_flag_is_left(flag):
    assert not findings(model(f"return {ATTEND}(q, k, k, is_causal={flag})", arguments="q, k"), "size-as-flag")


def test_a_flag_beside_a_mask_gets_advice():
    source = model(f"return {ATTEND}(q, k, k, m, is_causal=q.size(2) > 1)", arguments="q, k, m")
    (finding,) = findings(source, "size-as-flag")
    assert finding.fix is None
    assert "attn_mask" in finding.advice


def test_the_exporter_is_told_what_the_model_insists_on(repo):
    forward = """
        kept = x[x[:, 0] >= x[:, 0].mean()][None, None]
        if kept.size(2) == 0:
            raise ValueError("nothing is left")
        return F.scaled_dot_product_attention(kept, kept, kept)
    """
    repo.model(forward).script(axes={"x": {0: "rows"}}, options="dynamo=True")
    result = repo.fix(select=("unknown-size", "data-assert"))
    assert result.after.confirmed
    assert "torch._check(kept.size(2) != 0)" in result.project.content(repo.root / "model.py").decode()


def round_trip(forward):
    before = model(f"h, w = x.shape\n{forward}", above="import numpy as np")
    return before, fixed(before, "size-round-trip", unsafe_fixes=True)


@pytest.mark.parametrize(
    "forward",
    [
        "return int(torch.ceil(torch.tensor(w / 8)).item()) * 8",
        "return int((torch.tensor(h) / 3.0).floor())",
        "s = np.array(x.shape) // 2\nreturn int(s[0]), int(s[-1]), s.tolist()",
        "s = (np.array(x.size()) * 0.7).astype(int)\nreturn tuple(s)",
        "s = 100 - np.ceil(np.asarray((h, w)) / 8).astype(np.int64) * 8\nreturn list(s), int(s.min())",
        "return torch.prod(torch.tensor([h, w]) + 1).item(), int(torch.tensor(x.shape).max())",
        "s = np.array([h, w])\nh = 1\nreturn s.tolist()",
        "a = np.array(x.shape)\nb = np.floor(a / np.array([3, 5])).astype(int)\nreturn list(a - 2 * b), int(b.sum())",
        "rows, columns = np.maximum(np.array(x.shape)[::-1] - 9, 1)\nreturn rows, columns",
    ],
)
def test_sizes_are_worked_out_without_the_round_trip(forward):
    before, after = round_trip(forward)
    assert after != before
    old, new = build(before), build(after)
    for size in range(1, 70):
        expected = old(x := torch.empty(size, 71 - size))
        with (
            mock.patch("torch.onnx.is_in_onnx_export", return_value=True),
            mock.patch.multiple("numpy", array=None, asarray=None),
            mock.patch("torch.tensor", None),
        ):
            assert new(x) == expected


@pytest.mark.parametrize(
    "forward",
    [
        "return int(torch.tensor(w) * 0.7)",
        "return int(torch.tensor(w / 3) * 3)",
        "return (torch.tensor([h, w]) / 2).tolist()",
        "return torch.tensor(w / 8).ceil().item()",
        "s = np.array([h, w])\ns[0] = 1\nreturn s.tolist()",
        "s = torch.tensor([h, w])\nreturn s.tolist(), x / s[0]",
        "return np.array([h, w], dtype=np.uint8).tolist()",
    ],
)
def test_a_round_trip_that_may_change_the_numbers_is_left(forward):
    before, after = round_trip(forward)
    assert after == before


@pytest.mark.parametrize("forward", ["peak %= w\nreturn peak", "return torch.remainder(peak - 9, other=w)"])
def test_a_remainder_in_another_spelling(forward):
    before = model(f"w = x.size(1)\npeak = x.flatten().argmax(0, keepdim=True)\n{forward}")
    after, inputs = fixed(before, "size-remainder", unsafe_fixes=True), [(torch.randn(3, w),) for w in (4, 7)]
    assert "torch.full((), w, " in after
    assert broken_promises(before, after, inputs, [{1: "width"}]) == []


@pytest.mark.parametrize("value", ["x % 3", "x.size(1) % x.size(0)", "'%d' % x.size(0)", "x % x.sum()"])
def test_other_remainders_are_left(value):
    assert not findings(model(f"return {value}"), "size-remainder")


def test_a_norm_after_a_resize_to_a_rounded_size(repo):
    forward = """
        size = int(x.size(2) / self.factor), int(x.size(3) * 0.5 // 0.75)
        y = F.interpolate(x, size=size, mode="bilinear")
        return self.layers(y) + self.layers(y + 1)
    """
    repo.model(
        forward, init="self.factor = 1.2\nself.layers = nn.Sequential(nn.Conv2d(3, 8, 5, 1, 2), nn.BatchNorm2d(8))"
    )
    axes = {"x": {0: "batch", 2: "height", 3: "width"}}
    result = repo.script("(torch.randn(2, 3, 12, 15),)", axes, options="dynamo=True").fix()
    assert result.after.confirmed
    assert "unknown-size" in [finding.rule for finding in result.fixed]


def test_each_operand_that_must_be_a_constant_and_no_other(repo):
    broken = ["ratio * whole", "whole - ratio", "ratio - whole", "(x > 0) * n", "x.abs() ** ratio", "whole.mul(ratio)"]
    sound = ["x * ratio", "whole * n", "whole / ratio", "whole * 0.5", "x**2"]
    forward = f"n = x.size(1)\nratio, whole = n / 8, x.argsort(1)\nreturn {', '.join(broken + sound)}"
    result = repo.model(forward).script(options="dynamo=True").fix()
    assert result.after.confirmed
    assert [finding.rule for finding in result.fixed] == ["size-operand"] * len(broken)
