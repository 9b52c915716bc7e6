"""Branches and loops that are kept in the graph. Each body is a method of one model, so that one run watches all."""

import textwrap

import torch

from exportable import engine
from support import HEADER, build
from support.exports import export_fault
from support.loops import AXES, inputs

LOOPS = {
    "windows": """
        y = torch.zeros_like(x)
        for a in range(0, t - 1, 2):
            a = min(a, t - 3)
            y[:, a : a + 3] += self.lin(x[:, a : a + 3])
        return y
    """,
    "pieces": """
        parts = torch.split(x, 2, 1)
        return torch.cat([part - part.mean(1, keepdim=True) for part in parts], dim=1)
    """,
    "backtrack": """
        best, back = x[0, 0], []
        for row in x[0, 3:]:
            best, came = (best[:, None] + self.lin.weight).max(0)
            best = best + row
            back.append(came)
        tag = int(best.argmax())
        path = [tag]
        for came in back[::-1]:
            tag = came[tag].item()
            path.insert(0, tag)
        return torch.tensor(path)
    """,
    "name_of_the_result": """
        ys = []
        for i in range(1, t):
            ys.append(x[:, :i].sum(1, keepdim=True))
        ys = torch.cat(ys, 1)
        return ys
    """,
    "name_of_the_source": """
        x = [x[:, i : i + 2].sum(1) for i in range(t - 1)]
        x = torch.stack(x)
        return x
    """,
    "read_back": """
        ys = [x[:, 0]]
        for i in range(1, t):
            ys.append(x[:, i] + ys[-1].tanh())
        return torch.stack(ys, dim=-1)
    """,
    "no_first_state": """
        h = None
        for row in x.unbind(1):
            h = row if h is None else self.lin(h) * row
        return h
    """,
    "pair_and_sum": """
        state, total = (x[:, 0], x[:, 0]), 0
        for k, row in enumerate(x.unbind(1), 1):
            state = (state[1], state[0] + row)
            total = total + state[1] / k
        return total
    """,
    "written_rows": """
        y = torch.zeros(b, t + 1, 4)
        for sample, out in zip(x, y):
            out[: sample.shape[0]].copy_(sample)
        return y
    """,
    "stops": """
        h = x[:, 0]
        for i in range(t):
            h = h + x[:, i]
            if h.abs().max() > 3:
                break
        return h
    """,
    "shrinks": """
        left, kept = x[0, :, 0], []
        while left.numel() > 0:
            top = left.max()
            kept.append(top)
            left = left[left < top - 0.1]
        return torch.stack(kept)
    """,
    "nested": """
        y = torch.zeros(b, t)
        for i in range(b):
            for j in range(t):
                y[i, j] = x[i, : j + 1].sum()
        return y
    """,
}
BRANCHES = {
    "skips": """
        h, n = x[:, 0], 0
        for i in range(t):
            if x[:, i].sum() < 0:
                continue
            h = h + self.lin(x[:, i])
            n += 1
        return h * n
    """,
    "returns": """
        h = x[:, 0]
        for i in range(t):
            if h.max() > 2:
                return h * i
            h = h + x[:, i]
        return -h
    """,
    "filters": "return sum(row.sum() for row in x[0] if row[0] >= x[0, 0, 0])",
    "leaves_layers": """
        for layer in (self.lin, torch.tanh, self.lin):
            if x.abs().mean() < 0.5:
                break
            x = layer(x)
        return x
    """,
    "sets_a_flag": """
        with torch.no_grad():
            at = (x[..., 0] > 1).nonzero()
        found = False
        if len(at.tolist()) > 0:
            mark = self.lin(x[0, :1]) * torch.tensor([1.0, 2.0, 3.0, 4.0])
            found = True
        y = self.lin(x)
        if found:
            row, k = at[0, 0], at[0, 1]
            y[row, k : k + 1] = mark
        return y
    """,
}
LEFT_ALONE = {
    "self.last": "for row in x:\n    self.last = row\nreturn x",
    "steps[i % 2]": "steps = [1, 2]\nfor i in range(t):\n    x = x + steps[i % 2]\nreturn x",
    "ys.pop()": "ys = [x[0]]\nfor row in x:\n    ys.append(row + ys.pop())\nreturn torch.stack(ys)",
    "ys + ys": "ys = []\nfor row in x:\n    ys.append(row)\nreturn torch.stack(ys + ys)",
}


def source(bodies):
    calls = ", ".join(f"self.{name}(x)" for name in bodies)
    text = "class Model(nn.Module):\n    def __init__(self):\n        super().__init__()\n"
    text += f"        self.lin = nn.Linear(4, 4)\n\n    def forward(self, x):\n        return [{calls}]\n"
    for name, body in bodies.items():
        lines = "b, t, _ = x.shape\n" + textwrap.dedent(body).strip()
        text += f"\n    def {name}(self, x):\n{textwrap.indent(lines, ' ' * 8)}\n"
    return HEADER + text


class Watched:
    def __init__(self, repo, bodies):
        self.before = source(bodies)
        repo.write("model.py", self.before).script("(torch.randn(2, 5, 4),)")
        self._path, self._observations = repo.root / "model.py", repo.observe()
        self._project, _ = repo._arguments("onnxruntime", {})

    def findings(self, exporter):
        checked = engine.check(self._project, self._observations._replace(exporter=exporter))
        assert checked.problems == []
        return checked.findings

    def lowered(self, exporter):
        """The text with the first such fix in each method."""
        chosen = {}
        for choice in (choice for finding in self.findings(exporter) for choice in finding.choices()):
            if choice.fix and choice.fix.title.startswith(("Keep the loop in", "Record both arms")):
                method = "\n".join(self.before.splitlines()[: choice.line]).count("def ")
                chosen.setdefault(method, choice)
        applied = engine.apply(self._project, list(chosen.values()))
        assert applied.problems == []
        return applied.project.source(self._path).text


def only(text, *names):
    """The model with just these of its methods."""
    module = build(text)
    module.forward = lambda x: [getattr(module, name)(x) for name in names]
    return module


def test_control_flow_stays_in_the_graph(repo):
    watched = Watched(repo, LOOPS | BRANCHES)
    require_loops_on_torchscript(watched)
    require_all_on_dynamo(watched)


def require_loops_on_torchscript(watched):
    after = watched.lowered("torchscript")
    for name in LOOPS:
        fault = export_fault(only(after, name), inputs(), AXES, reference=only(watched.before, name), quiet=True)
        assert fault is None, name


def require_all_on_dynamo(watched):
    after = watched.lowered("dynamo")
    as_exported = after.replace("torch.onnx.is_in_onnx_export()", "True")
    assert all(f"def _{name}_" in after for name in LOOPS | BRANCHES)
    for (x,) in inputs():
        expected = build(watched.before)(x)
        torch.testing.assert_close(build(after)(x), expected, rtol=0, atol=0)
        torch.testing.assert_close(build(as_exported)(x), expected)

    # One export, for torch's own loop, a list that grows, a branch inside a loop, and a branch that sets what its
    # other arm does not.
    assert "_while_loop(self._windows_" in after
    names = "windows", "shrinks", "skips", "sets_a_flag"
    assert export_fault(only(after, *names), inputs(), AXES, "dynamo", reference=only(watched.before, *names)) is None

    advice = [finding.advice for finding in watched.findings("torchscript") if finding.fix is None]
    assert any("the TorchScript exporter cannot hold a branch; --fix-script" in (text or "") for text in advice)


def test_what_a_graph_cannot_hold_is_named(repo):
    watched = Watched(repo, {f"case_{at}": body for at, body in enumerate(LEFT_ALONE.values())})
    loops = [finding for finding in watched.findings("dynamo") if finding.rule == "tensor-loop"]
    for finding, obstacle in zip(loops, LEFT_ALONE, strict=True):
        assert finding.fix is None
        assert f"`{obstacle}`" in finding.advice


def test_a_function_that_pads_still_takes_a_list(repo):
    above = """
        def padded(pictures):
            longest = max([picture.size(0) for picture in pictures])
            canvas = torch.zeros(len(pictures), longest + 1, 4)
            for at, picture in enumerate(pictures):
                canvas[at, : picture.size(0)].copy_(picture)
            return canvas
    """
    result = repo.model("return padded(x)", above=above).script("(torch.randn(2, 5, 4),)").fix()
    assert result.after.confirmed
    after = result.project.source(repo.root / "model.py").text
    torch.jit.script(build(after))
    takes_a_list = build(after.replace("padded(x)", "padded([x[0], x[1, :2]])"))
    assert export_fault(takes_a_list, inputs()[:1], [{}]) is None
