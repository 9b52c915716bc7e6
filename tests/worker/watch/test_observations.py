"""What a watched run tells the rules."""

import ast

from exportable.verify import trials
from exportable.worker.protocol.printing import with_axis_names

FORWARD = """
    batch, length = x.shape
    width = self.width
    y = self.layer(x[:, :, None])
    halves = halve(length) + halve(4)
    masked = y.masked_fill(y > 0, -torch.inf)
    if self.training:
        y = unused(y)
    return y * int(halves) + masked.exp()
"""
HELPERS = "def halve(number):\n    return number // 2\n\n\ndef unused(y):\n    return y"


def expressions(repo, observations):
    text = (repo.root / "model.py").read_text()
    run = observations.files[repo.root / "model.py"]
    found = {}
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.expr):
            span = (node.lineno, node.col_offset, node.end_lineno, node.end_col_offset)
            if span in run.expressions:
                found[ast.get_source_segment(text, node)] = run.expressions[span]
    return found, lambda lines: {text.splitlines()[line - 1].strip() for line in lines}, run


def test_a_size_that_a_stride_hides_is_seen_to_vary_in_later_runs(repo):
    repo.model("rows = x[:, 7::8].shape[1]\nreturn x * rows")
    project, request = repo._arguments("onnxruntime", {})
    with trials.open_trials(request, None) as session:
        session.run(project)
        run = session.run(project).observations[0].files[repo.root / "model.py"]
    assert any(seen.varies and seen.types == {"int"} for seen in run.expressions.values())


def test_sizes_tensors_modules_and_lines(repo):
    observations = repo.model(FORWARD, init="self.width = 3\nself.layer = nn.Linear(1, 3)", above=HELPERS).observe()
    seen, texts, run = expressions(repo, observations)
    assert observations.exporter == "torchscript"
    assert (seen["length"].types, seen["length"].varies, seen["length"].traced) == ({"int"}, True, True)
    assert (seen["self.width"].values, seen["self.width"].varies, seen["self.width"].traced) == ((3,), False, False)
    assert (seen["int(halves)"].varies, seen["int(halves)"].traced) == (True, False)
    assert not seen["halve(4)"].varies
    assert (seen["x.shape"].types, seen["x.shape"].dynamic_axes) == ({"shape"}, {0, 1})
    layer = seen["self.layer(x[:, :, None])"]
    assert (layer.sizes, layer.ranks, layer.dtypes, layer.finite) == ((None, None, 3), {3}, {"float32"}, True)
    assert not seen["masked"].finite
    assert seen["self.training"].values == (False,)
    assert "torch.nn.modules.linear.Linear" in seen["self.layer"].classes
    assert seen["nn.Linear(1, 3)"].called_with.sizes == (None, None, 1)
    assert texts(run.functions) == {"def forward(self, x):", "def halve(number):"}
    assert "y = unused(y)" not in texts(run.lines) >= {"if self.training:", "return number // 2"}
    assert "return y * int(halves) + masked.exp()" in texts(run.blamed)


def test_a_layer_that_forward_builds_is_seen_with_its_input(repo):
    seen, _, _ = expressions(repo, repo.model("pool = nn.AdaptiveAvgPool1d(2)\nreturn pool(x)").observe())
    assert seen["nn.AdaptiveAvgPool1d(2)"].called_with.dynamic_axes == {0, 1}


def test_scripted_code_is_watched_through_its_source(repo):
    helper = "@torch.jit.script\ndef double(t):\n    return t.unsqueeze(0) * 2"
    seen, texts, run = expressions(repo, repo.model("return double(x)", above=helper).observe())
    assert seen["t.unsqueeze(0)"].sizes == (1, None, None)
    assert texts(run.scripted) == {"def double(t):"}


def test_probes_leave_python_as_it_is(repo):
    forward = """
        '''A docstring.'''
        first, *rest = sizes = [*x.shape]
        label = f"{first!r:>{len(rest)}}"
        scale: float = sum(size > 0 for size in sizes if size)
        with torch.no_grad():
            pick = lambda t, axis=-1: t[..., : t.size(axis), None]
        match label:
            case str() if (n := len(rest)):
                self.__hidden = n
        return super().forward(x) if label is None else pick(x) * self.__hidden
    """
    seen, _, _ = expressions(repo, repo.model(forward).observe())
    assert seen["pick(x)"].ranks == {3}
    assert seen["self.__hidden"].values == (1,)


def test_numbers_and_shapes_come_with_their_terms(repo):
    forward = """
        sizes = {"padded": int(np.ceil(np.array(x.shape)[1] / 4)) * 4}
        kept = int((x > 0).sum())
        return x[:, ::2].flatten() * sizes["padded"] + kept + halve(x.shape[0]) + halve(x.shape[1])
    """
    seen, *_ = expressions(repo, repo.model(forward, above=f"import numpy as np\n\n\n{HELPERS}").observe())

    def written(text):
        return [[term and with_axis_names(term, ["b", "n"]) for term in row] for row in seen[text].terms]

    assert written('sizes["padded"]') == [["4 * ((n + 3) // 4)"]]
    assert written("x[:, ::2]") == [["b", "(n + 1) // 2"]]
    assert written("x[:, ::2].flatten()") == [["b * ((n + 1) // 2)"]]
    assert written("number") == [["b"], ["n"]]
    assert written("kept") == [[None]]
