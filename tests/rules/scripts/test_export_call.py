"""Calls that today's torch refuses, and those that a script makes only where they work."""

import warnings

import onnx
import pytest

import support
from exportable.engine.registry import rules
from support import pages

RULE = "export-call"
START = "import torch\n\nm, x = torch.nn.ReLU(), torch.ones(2)\n"


def run(script):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        exec(script, {})


def test_the_page_is_true(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = pages.example(rules()[RULE].page)
    after = support.fixed(example.source, RULE, unsafe_fixes=True)
    assert pages.shown_diff(example.source, after) == example.diff
    with pytest.raises(AttributeError, match=example.options["error"][0]):
        run(example.source)
    run(after)
    assert onnx.load("model.onnx").opset_import[0].version == 11


@pytest.mark.parametrize(
    "call",
    [
        "torch.onnx.export(m, x, 'a.onnx', example_outputs=x, input_names=['i'])",
        "torch.onnx.export(m, x, 'a.onnx', True, False, input_names=['i'])",
        "from torch import onnx as o\no._export(m, x, 'a.onnx', input_names=['i'], add_node_names=True)",
        "def go():\n    from torch.onnx import export\n    export(m, x, 'a.onnx', input_names=['i'], aten=False)\ngo()",
        "o = {'strip_doc_string': True, 'input_names': ['i']}\ntorch.onnx.export(m, x, 'a.onnx', **o)",
        "o = dict(_retain_param_name=True, input_names=['i'])\ntorch.onnx.export(m, x, 'a.onnx', **o)",
        "o = dict(enable_onnx_checker=True)\ntorch.onnx.export(m, x, 'a.onnx', input_names=['i'], **o)",
    ],
)
def test_a_refused_call_runs_after_its_fix(call, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = f"{START}{call}\n"
    with pytest.raises((AttributeError, TypeError)):
        run(script)
    assert support.fixed(script, RULE) == script
    run(support.fixed(script, RULE, unsafe_fixes=True))
    assert onnx.load("a.onnx").graph.input[0].name == "i"


@pytest.mark.parametrize(
    "call",
    [
        "torch.onnx.dynamo_export(m, x)",
        "torch.onnx.export(m, x, f, aten=True)",
        "torch.onnx.export(m, x, f" + ", 1" * 7 + ")",
    ],
)
def test_a_call_whose_meaning_would_change_gets_advice(call):
    (finding,) = support.findings(f"{START}{call}\n", RULE)
    assert finding.fix is None and finding.advice


@pytest.mark.parametrize(
    "call",
    [
        "torch.onnx.export(m, x, f, opset_version=11, do_constant_folding=True)",
        "torch.onnx.export(*arguments, **options)",
        "m.export(m, x, f, example_outputs=x)",
        "if torch.__version__ < '1.11':\n    torch.onnx.export(m, x, f, example_outputs=x)",
        "if hasattr(torch.onnx, '_export'):\n    torch.onnx._export(m, x, f)",
        "try:\n    torch.onnx.export(m, x, f, example_outputs=x)\nexcept TypeError:\n    torch.onnx.export(m, x, f)",
    ],
)
def test_what_is_left_alone(call):
    assert support.findings(f"{START}{call}\n", RULE) == []
