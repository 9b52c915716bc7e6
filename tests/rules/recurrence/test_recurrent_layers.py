import pytest
import torch

from support import build, findings, fixed, model
from support.exports import export_fault
from support.promises import broken_promises

IMPORTS = "from torch.nn.utils.rnn import pack_padded_sequence as pack, pad_packed_sequence as pad"
GRU, LSTM = (f"self.rnn = nn.{name}(3, 2, batch_first=True)" for name in ("GRU", "LSTM"))
PACK = "pack(x, n, batch_first=True, enforce_sorted=False)"
BATCHES = [(torch.randn(len(n), steps, 3), torch.tensor(n)) for n, steps in (([2, 4], 4), ([5], 5), ([3, 1, 4], 6))]
AXES = [{0: "batch", 1: "time"}, {0: "batch"}]


def unpacked(init, forward):
    before = model(forward, init, "x, n", IMPORTS)
    return before, fixed(before, "packed-sequence", unsafe_fixes=True)


@pytest.mark.parametrize(
    ("init", "forward"),
    [
        (GRU, f"return pad(self.rnn({PACK})[0], True)[0] + 1"),
        (GRU, f"return self.rnn({PACK})[1]"),
        (GRU, f"p = {PACK}\ny, h = self.rnn(p)\ny, counts = pad(y, padding_value=-1.0)\nreturn y, h, counts"),
        (LSTM, f"x = {PACK}\nself.rnn.flatten_parameters()\n_, (h, _) = self.rnn(x)\nreturn h"),
        (LSTM, f"p = {PACK}\ny = self.rnn(input=p)[0]\nreturn pad(y, True, total_length=7)"),
        ("self.rnn = nn.GRU(3, 2, 3, batch_first=True)", f"_, h = self.rnn({PACK})\nreturn h[-1]"),
        (GRU, f"p = {PACK}\nx = x[None, :, 0, :2]\ny, _ = self.rnn(p, x)\ny, _ = pad(y, True)\nreturn y"),
        (GRU, "counts = n.cpu().tolist()\np = pack(x * 2, counts, True, False)\nreturn self.rnn(p)[1]"),
        (
            GRU,
            f"if n is not None:\n    x = {PACK}\ny, _ = self.rnn(x)\n"
            "if n is not None:\n    y, _ = pad(y, True)\nreturn y",
        ),
    ],
)
def test_a_layer_that_runs_forwards_needs_only_a_mask(init, forward):
    before, after = unpacked(init, forward)
    assert after != before
    assert "_onnx_rnn" not in after
    assert export_fault(build(after), BATCHES, AXES, reference=build(before)) is None
    assert broken_promises(before, after, BATCHES, AXES, exporters=()) == []


@pytest.mark.parametrize(
    ("init", "forward"),
    [
        (
            "self.rnn = nn.LSTM(3, 2, 2, bidirectional=True)",
            f"h = x[None, :, 0, :2].repeat(4, 1, 1)\ny, (h, c) = self.rnn({PACK}, (h, -h))\n"
            "return pad(y, True)[0], h, c",
        ),
        (
            "self.rnn = nn.GRU(3, 2, 2, bias=False)",
            "y, h = self.rnn(pack(x.transpose(0, 1), n, enforce_sorted=False))\n"
            "y, _ = pad(y, total_length=7)\nreturn y, h",
        ),
        ("self.rnn = nn.RNN(3, 2, 1, 'relu', bidirectional=True)", f"return self.rnn({PACK})[1]"),
    ],
)
def test_other_layers_become_the_onnx_operator(init, forward):
    before, after = unpacked(init, forward)
    assert "_onnx_rnn" in after
    assert export_fault(build(after), BATCHES, AXES, "dynamo", reference=build(before)) is None
    assert broken_promises(before, after, BATCHES, AXES) == []


@pytest.mark.parametrize(
    ("init", "forward"),
    [
        (LSTM, f"_, (_, c) = self.rnn({PACK})\nreturn c"),
        (LSTM, f"return self.rnn({PACK})[1][0]"),
        ("self.rnn = nn.GRU(3, 2, 2, batch_first=True)", f"_, h = self.rnn({PACK})\nreturn h[0]"),
        ("self.rnn = nn.GRU(3, 2, batch_first=True, bidirectional=self.training)", f"return self.rnn({PACK})[1]"),
    ],
)
def test_a_mask_is_not_trusted_where_padding_could_reach_the_result(init, forward):
    assert "_onnx_rnn" in unpacked(init, forward)[1]


@pytest.mark.parametrize(
    ("init", "forward"),
    [
        (GRU, f"p = {PACK}\nreturn self.rnn(p)[1], p.batch_sizes"),
        (GRU, f"y, _ = self.rnn({PACK})\nreturn y.data"),
        (GRU, f"p = {PACK}\nn = n - 1\nreturn self.rnn(p)[1], n"),
        (GRU, "return self.rnn(pack(x, [2, 1], True))[1]"),
        (GRU, f"if n is not None:\n    x = {PACK}\ny, _ = self.rnn(x)\nif self.on:\n    y, _ = pad(y)\nreturn y"),
        ("self.rnn = nn.LSTM(3, 4, proj_size=2, bidirectional=True)", f"return self.rnn({PACK})[1]"),
    ],
)
def test_other_packing_gets_advice(init, forward):
    before, after = unpacked(init, forward)
    assert after == before
    assert "dynamo=False" in findings(before, "packed-sequence")[0].advice


@pytest.mark.parametrize(
    "forward",
    [
        "y = self.rnn(x)[0]\nreturn y",
        "y = self.rnn(x)\nreturn y[0], y[1]",
        "return self.rnn(x)",
        "return -self.rnn(x)[0]",
    ],
)
def test_the_output_is_sliced_wherever_it_goes(forward):
    before = model(forward, LSTM, "x, n")
    after = fixed(before, "recurrent-length", unsafe_fixes=True)
    assert ".size(1)]" in after
    assert export_fault(build(after), BATCHES, AXES, reference=build(before)) is None
    assert broken_promises(before, after, BATCHES, AXES, exporters=()) == []


def test_a_single_sequence_keeps_its_length():
    before = model("y, (h, _) = self.rnn(x.reshape(-1, 3), (x[0, :1, :2], x[0, :1, 1:]))\nreturn y, h", LSTM, "x, n")
    after = fixed(before, "recurrent-length", unsafe_fixes=True)
    assert "_unbatched_onnx_rnn" in after
    assert export_fault(build(after), BATCHES, AXES, "dynamo", reference=build(before)) is None


def test_a_layer_with_time_first_keeps_its_length():
    before = model("y, _ = self.rnn(x.transpose(0, 1))\nreturn y.flatten(0, 1)", "self.rnn = nn.LSTM(3, 2)", "x, n")
    after = fixed(before, "recurrent-length", unsafe_fixes=True)
    assert export_fault(build(after), BATCHES, AXES, "dynamo", reference=build(before)) is None


@pytest.mark.parametrize(
    "forward", ["return self.rnn(x)[1]", "_, h = self.rnn(x)\nreturn h", f"return self.rnn({PACK})"]
)
def test_an_unused_or_packed_output_is_not_sliced(forward):
    assert not findings(model(forward, GRU, "x, n", IMPORTS), "recurrent-length")


def test_listed_lengths_stay_in_a_torchscript_graph(repo):
    forward = (
        "n = (x[..., 0] > 0).sum(1).clamp(min=1)\nreturn pad(self.rnn(pack(x, n.tolist(), True, False))[0])[0].sum(0)"
    )
    repo.model(forward, init=GRU, above=IMPORTS).script("(torch.randn(2, 4, 3),)")
    result = repo.fix(select=("packed-sequence",))
    assert (result.before.confirmed, result.after.confirmed) == (False, True)


def test_a_fix_with_onnxs_own_operator_is_judged_by_its_graph(repo):
    repo.model("return self.rnn(x)[0] + 1", init="self.rnn = nn.LSTM(3, 2)")
    result = repo.script("(torch.randn(4, 2, 3),)", {"x": {0: "time"}}, options="dynamo=True").fix()
    assert (result.confirmed, [finding.rule for finding in result.fixed]) == (True, ["recurrent-length"])
