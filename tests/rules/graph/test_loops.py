import pytest
import torch

from support import build, fixed
from support.loops import inputs, reported, require_cured, source, watched_fix

BEST = "k = x[..., 0].topk(2).indices ; "
LENGTHS = "n = x[..., 0].argmax(1) + 1 ; "
POOL = "def pool(rows):\n    weights = rows.sum(1).softmax(0)\n    return (rows * weights[:, None]).sum(0)\n"
BATCHED = [
    BEST + "return torch.stack([x[i, k[i]] for i in range(b)])",
    BEST + "return torch.stack([s[r - 2] for s, r in zip(x, k)], dim=1)",
    BEST + "return torch.cat([s.t()[:, k[i]][None] for i, s in enumerate(x)])",
    BEST + "ys = [torch.index_select(s, 0, r) for s, r in zip(x, k)] ; return torch.stack(ys)",
    LENGTHS + "return torch.stack([x[i, n[i] - 2, :] for i in range(len(x))], dim=0)",
    LENGTHS + "return torch.stack([x[i, : n[i]].mean(0) for i in range(x.size(0))])",
    LENGTHS + "return torch.stack([s[: int(m)].max(dim=0)[0] for s, m in zip(x, n.tolist())])",
    "m = x[..., 0] >= x[..., 0].topk(2).values[:, 1:] ; return torch.stack([s[r] for s, r in zip(x, m)])",
    "m = x[..., 0] > 0 ; return torch.cat([self.lin(s[r]) for s, r in zip(x, m)])",
    "ys = [] ; for s in x: ;     a = (s @ self.q[0]).softmax(0) ;     ys.append(a @ s) ; return torch.stack(ys)",
    "return torch.stack([(s - s.mean(0)) / s.abs().max() for s in x.unbind(0)])",
    "return torch.stack([torch.mm(s, s.T).view(-1) / s.shape[0] for s in x], -1)",
    "return torch.stack([self.lin(x[:, i]) * i for i in range(t)], 1)",
    "return torch.cat([self.conv(x[i : i + 1].transpose(1, 2)) for i in range(b)])",
    "return torch.stack([self.conv(x[:, i, :, None]) for i in range(t)], 1)",
    "return torch.stack([pool(self.lin(s)) for s in x])",
    "return sum(F.normalize(x[:, i]) for i in range(t))",
    "y = 0 ; for i in range(t): ;     y += x[:, i].relu() ; return y",
    "y = x.new_zeros(b, 4) ; for i in range(b): ;     y[i] = x[i].sum(0) ; return y",
    "ys = [] ; for _ in range(b): ;     ys.append(self.q) ; return torch.stack(ys) + x[:, :1]",
]


@pytest.mark.parametrize("body", BATCHED)
def test_independent_turns_are_batched(repo, body):
    assert "_trace_loop" not in watched_fix(repo, body, "tensor-loop", POOL)


COUNTS = "d = x[..., 0].abs() * 3 ; d[:, 0] += 1 ; "
PAD = """
def pad(rows, longest=None):
    longest = longest or max(row.size(0) for row in rows)
    return torch.stack([F.pad(row, (0, 0, 0, longest - row.size(0))) for row in rows])


def stretch(rows, counts):
    out = list()
    for i, row in enumerate(rows):
        size = counts[i].item()
        out.append(row.expand(max(int(size), 0), -1))
    return torch.cat(out, 0)
"""
REGULATORS = [
    "return torch.cat([row.repeat(int(n), 1) for row, n in zip(x[0], d[0])])",
    "ys = [] ; for row, n in zip(x[0], d[0].long().tolist()): ;     ys += [row] * n ; return torch.stack(ys)",
    "ys = [] ; for i in range(t): ;     n = int(d[0][i]) ;     if n > 0:"
    " ;         ys.append(x[0][i : i + 1].expand(n, -1))"
    " ; return torch.cat(ys, dim=0)",
    "ys = [s.repeat_interleave(n, dim=0) for s, n in zip(x, d.long())]"
    " ; return nn.utils.rnn.pad_sequence(ys, batch_first=True, padding_value=-1.0)",
    "ys, ns = [], [] ; for s, n in zip(x, d): ;     y = stretch(s, n) ;     ys.append(y) ;     ns.append(y.shape[0])"
    " ; return pad(ys), torch.LongTensor(ns)",
]


@pytest.mark.parametrize("body", REGULATORS)
def test_length_regulators(repo, body):
    watched_fix(repo, COUNTS + body, "tensor-loop", PAD)


RECURRENCES = [
    "h = x.new_zeros(b, 4) ; ys = [] ; for i in range(t): ;     h = torch.tanh(self.lin(h) + x[:, i])"
    " ;     ys.append(h) ; return torch.stack(ys, 1)",
    "h = x[:, 0] ; for i in range(1, t): ;     h = h * self.q[0] + x[:, i] / i ; return h",
    "h = m = x[:, 0] ; y = torch.zeros_like(x) ; zs = [] ; for i, row in enumerate(x.unbind(1)):"
    " ;     h, m = h + row, torch.maximum(m, h) ;     y[:, i] = h ;     zs.append(m) ; return y, torch.cat(zs, dim=-1)",
    "return torch.stack([torch.einsum('tc,kc->tk', s, self.q) for s in x])",
]


@pytest.mark.parametrize("body", RECURRENCES)
def test_other_loops_stay_loops_on_torchscript(repo, body):
    after = watched_fix(repo, body, "tensor-loop")
    assert "_trace_loop" in after
    (x,) = inputs()[0]
    torch.testing.assert_close(torch.jit.script(build(after))(x), build(after)(x))


def test_a_recurrence_is_a_scan_on_dynamo(repo):
    assert "_scan(" in watched_fix(repo, RECURRENCES[2], "tensor-loop", exporter="dynamo")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("return torch.stack([x[i] for i in range(b) if i])", "different numbers of rows"),
        ("return torch.stack([x[:, : i + 1].sum(1) for i in range(t)])", "moves or grows"),
        ("ys = [] ; for i in range(b): ;     ys.append(x[i]) ; return torch.stack(ys) * i", "`i` is read after it"),
        ("ys = [x[0]] ; for s in x: ;     ys.append(s + ys[-1]) ; return torch.stack(ys)", "not just an empty list"),
        ("h = None ; for s in x: ;     h = s if h is None else h * s ; return h", "differs between its turns"),
        ("for s in x: ;     self.last = s ; return x", "self.last = s"),
        ("return [s * 2 for s in x]", "return"),
    ],
)
def test_advice_names_the_obstacle(body, cause):
    (finding,) = reported(body, "tensor-loop")
    assert finding.fix is None
    assert cause in finding.advice


@pytest.mark.parametrize(
    "body",
    [
        "return torch.cat([self.q.unsqueeze(0)] * b, dim=0) + x[:, :1]",
        "return torch.stack(b * (self.q,), 1) + x[:, 0]",
        "qs = [self.q for _ in range(b)] ; return torch.stack(tensors=qs, dim=-1) + x.sum()",
        "return torch.cat([x] * b, -2)",
        "return torch.cat([self.q] * x.size(1), 1) + x.sum()",
        "return torch.LongTensor([[1]] * b) + x[:, 0]",
        "return x.new_tensor([t] * b) + x[:, 0, 0]",
    ],
)
def test_repeated_lists(body):
    before = source(body)
    require_cured(before, fixed(before, "repeated-list", unsafe_fixes=True))


@pytest.mark.parametrize(
    "body",
    [
        "return torch.cat([x] * 3)",
        "return x.view([-1] + [1] * x.dim())",
        "ys = [None] * b ; ys[0] = x ; return ys",
        "return torch.stack([torch.rand(2) for _ in range(b)])",
    ],
)
def test_other_lists_are_left_alone(body):
    assert reported(body, "repeated-list") == []


def test_a_recurrence_over_rows_that_need_gradients(repo):
    forward = """
        decay, state, outputs = (x[:, :, None] * self.weight).sigmoid(), x.new_zeros(x.size(0), 6, 4), []
        for t in range(x.size(1)):
            state = decay[:, t] * state + 1
            outputs.append(torch.matmul(state, x[:, t].unsqueeze(-1))[:, :, 0])
        return torch.stack(outputs, 1)
    """
    repo.model(forward, init="self.weight = nn.Parameter(torch.randn(6, 4))")
    result = repo.script("(torch.randn(2, 5, 4),)", options="dynamo=True").fix()
    assert result.after.confirmed
    assert [finding.rule for finding in result.fixed] == ["tensor-loop"]
