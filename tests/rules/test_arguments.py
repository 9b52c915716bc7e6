"""Without a run, what an argument is follows from how it is used."""

import ast

import pytest

from exportable.facts.code import Session
from exportable.facts.sizes.unit_axes import as_built
from support import HEADER, findings, load, project

MERGE = """
odd = rows % 2 == 1 or cols % 2 == 1
x = x.view(x.shape[0], rows, cols, -1)
if odd:
    x = F.pad(x, (0, 0, 0, cols % 2, 0, rows % 2))
return x
"""


def module(signature, body, built="pass"):
    lines = "".join(f"        {line}\n" for line in body.strip().splitlines())
    start = f"{HEADER}\nclass Model(nn.Module):\n    def __init__(self):\n        super().__init__()\n        {built}\n"
    return f"{start}\n    def {signature}:\n{lines}"


def rules_found(source):
    return {finding.rule for finding in findings(source)}


def returned(source):
    files = project(source)
    code = Session(files).code(files.files[0])
    [node] = [node.value for node in ast.walk(code.module) if isinstance(node, ast.Return)]
    return code, node


@pytest.mark.parametrize(
    "source",
    [
        module("forward(self, x, rows, cols)", MERGE),
        module("forward(self, x, rows: int, cols: int)", MERGE),
        module("forward(self, x, grid)", "rows, cols = grid" + MERGE),
        module("merge(self, x, rows, cols)", MERGE)
        + "    def forward(self, x, a, b):\n        return self.merge(x, a, b)\n",
    ],
    ids=["plain", "annotated", "unpacked", "handed on"],
)
def test_a_number_that_is_used_as_a_size_is_one(source):
    assert "shape-branch" in rules_found(source)


@pytest.mark.parametrize(
    "source",
    [
        module("forward(self, x, rows=7, cols=7)", MERGE),
        module("forward(self, x, rows, cols)", MERGE.replace("x.shape[0], rows, cols, -1", "-1, 7, 7, 3")),
        module("merge(self, x, rows, cols)", MERGE)
        + "    def forward(self, x):\n        return self.merge(x, 7, self.n)\n",
        module("forward(self, x, heads)", "x = x.view(2, heads, -1)\nreturn x * 2 if heads > 1 else x"),
    ],
    ids=["a default", "no size", "a setting", "named like a setting"],
)
def test_other_numbers_are_not(source):
    assert rules_found(source) == set()


@pytest.mark.parametrize(
    ("use", "is_tensor"),
    [
        ("y.tolist()", True),
        ("x @ y", True),
        ("torch.cat([x, y])", True),
        ("F.pad(y, (1, 1))", True),
        ("torch.topk(y, 2)", True),
        ("self.fc(y)", True),
        ("order = torch.argsort(x)\ny[order]", True),
        ("x * y", False),
        ("torch.topk(x, y)", False),
        ("torch.zeros(y)", False),
        ("torch.cat(y)", False),
        ("y[0]", False),
        ("self.other(y)", False),
    ],
)
def test_a_later_argument_is_a_tensor_where_only_one_would_do(use, is_tensor):
    code, node = returned(module("forward(self, x, y)", f"{use}\nreturn y", "self.fc = nn.Linear(2, 2)"))
    assert code.value(node).is_tensor is is_tensor
    assert not code.value(node).proven


@pytest.mark.parametrize(
    ("result", "shape", "proven", "usual"),
    [
        ("F.pad(x.unsqueeze(1), (2, 2), mode='reflect')", (2, 5), {1}, {1}),
        ("F.pad(x.unsqueeze(1), (2, 2))", (2, 5), set(), {1}),
        ("F.pad(x.unsqueeze(-1), (2, 2))", (2, 5), set(), set()),
        ("F.pad(x.unsqueeze(1), (0, 0, 0, 0, 1, 1))", (2, 5, 5), set(), set()),
        ("F.conv1d(x.unsqueeze(0), torch.ones(2, 2, 3), padding=1)", (2, 5), set(), {0}),
        ("F.conv1d(x.unsqueeze(1), torch.ones(2, 1, 3))", (2, 5), set(), set()),
        ("F.conv2d(x.unsqueeze(2), torch.ones(2, 2, 1, 3))", (2, 2, 5), {2}, {2}),
        ("F.conv2d(x.unsqueeze(-2), torch.ones(2, 2, 1, 3), None, 1, (0, 1))", (2, 2, 5), {-2}, {-2}),
        ("F.conv2d(x.unsqueeze(2), torch.ones(2, 2, 1, 3), padding=1)", (2, 2, 5), set(), set()),
        ("F.conv_transpose2d(x.unsqueeze(2), torch.ones(2, 2, 3, 3))", (2, 2, 5), set(), set()),
        ("self.conv(x.unsqueeze(2))", (2, 2, 5), set(), {2}),
    ],
)
def test_an_unsqueezed_axis_stays_one_through_a_pad_or_a_convolution(result, shape, proven, usual):
    import torch

    source = module("forward(self, x)", f"return {result}", "self.conv = nn.Conv2d(2, 2, (1, 3), padding=(0, 1))")
    code, node = returned(source)
    assert (code.value(node).ones, as_built(code, node).ones) == (proven, usual)
    output = load(source).Model()(torch.ones(shape))
    assert all(output.shape[axis] == 1 for axis in usual)


@pytest.mark.parametrize(
    ("body", "hints"),
    [
        ("top = x.argsort().numpy()\nreturn x[:, top]", [False]),
        ("if self.debug:\n    self.last = x.numpy()\nreturn x", [True]),
        ("return torch.from_numpy(x.numpy())", []),
        ("top = self.fc.weight.numpy()\nreturn x[:, top]", []),
    ],
)
def test_values_that_stay_in_numpy(body, hints):
    found = findings(module("forward(self, x)", body), "tensor-to-number")
    assert [finding.hint for finding in found] == hints
