"""Without a run, the methods that inference code calls are model code, and a `forward` for training gives hints."""

import pytest

from support import HEADER, findings

NET = f"""{HEADER}
class Net(nn.Module):
    def __init__(self):
        super(Net, self).__init__()
        self.layer = nn.Linear(2, 2)

    def forward(self, x, target):
        assert x.min() > 0, "forward"
        return self.layer(x) - target

    def infer(self, x):
        assert torch.relu(x).min() > 0, "infer"
        return self.layer(x)

    def convert(self, x):
        assert torch.relu(x).min() > 0, "convert"
        return self.step(x)

    def step(self, x):
        return self.layer(x)

    def generate(self, x):
        assert torch.relu(x).min() > 0, "generate"
        return self(x, 0)

    def describe(self, x):
        assert torch.relu(x).min() > 0, "describe"
        return self.parameters()

    def init_from(self, x):
        assert torch.relu(x).min() > 0, "init_from"
        self.layer(x)
"""
BUILT = "import torch\nfrom net import Net\nnet = Net()\n"
HOLDER = f"""{HEADER}from net import Net
class Outer(nn.Module):
    def __init__(self):
        self.net = Net()

    def forward(self, x):
        return self.net(x, x)
"""
EXPORT = "torch.onnx.export(net, (), 'net.onnx')\n"


def reported(files, **settings):
    """The methods with a finding that is no hint."""
    found = findings({"net.py": NET, **files}, "data-assert", **settings)
    return {NET.splitlines()[finding.line - 1].split('"')[1] for finding in found if not finding.hint}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, {"forward"}),
        ({"demo.py": BUILT + "net.infer(x)"}, {"infer"}),
        ({"demo.py": "class App:\n    def run(self, x):\n        return self.net.infer(x)"}, {"infer"}),
        ({"demo.py": BUILT + "net.infer(x)", "main.py": BUILT + "net(x, y).backward()"}, {"infer"}),
        ({"train.py": BUILT + "net(x, y)\nnet.infer(x)\nnet.convert(x)"}, {"infer"}),
        ({"demo.py": BUILT + "net.convert(x)"}, {"forward", "convert"}),
        ({"demo.py": BUILT + "net.generate(x)"}, {"forward"}),
        ({"demo.py": BUILT + "net.describe(x)\nnet.init_from(x)"}, {"forward"}),
        ({"demo.py": "import library\nlibrary.infer(x)"}, {"forward"}),
    ],
)
def test_the_methods_that_inference_code_calls_are_reached(files, expected):
    assert reported(files) == expected


@pytest.mark.parametrize(
    "files",
    [
        {"demo.py": BUILT + "net.infer(x)\nnet(x, x)"},
        {"demo.py": BUILT + "net.infer(x)\nnet.generate(x)"},
        {"demo.py": BUILT + "net.infer(x)", "bench.py": BUILT + "run(net)"},
        {"demo.py": BUILT + "net.infer(x)", "outer.py": HOLDER},
    ],
    ids=["called beside", "called by a served method", "another user", "part of a model"],
)
def test_a_forward_that_inference_may_run_still_counts(files):
    assert reported(files) >= {"forward", "infer"}


def test_an_export_call_runs_forward_or_what_takes_its_place():
    demo = {"demo.py": BUILT + "net.infer(x)"}
    assert reported({**demo, "export.py": BUILT + EXPORT}) == {"forward"}
    assert "infer" in reported({"export.py": BUILT + "net.forward = net.infer\n" + EXPORT})


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        (("Net.convert",), {"convert"}),
        (("Net.generate",), {"generate", "forward"}),
        (("Net.convert", "Net.forward"), {"convert", "forward"}),
        (("Net",), {"forward", "infer"}),
    ],
)
def test_a_method_that_is_named_as_the_entry_point_replaces_forward(entries, expected):
    assert reported({"demo.py": BUILT + "net.infer(x)"}, entry_points=entries) == expected


@pytest.mark.parametrize(
    ("path", "name", "is_hint"),
    [
        ("quality.py", "SSIM", True),
        ("pytorch_msssim/__init__.py", "Score", True),
        ("gan.py", "MultiPeriodDiscriminator", True),
        ("electra.py", "ElectraDiscriminatorPredictions", False),
    ],
)
def test_metrics_and_discriminators_give_hints(path, name, is_hint):
    (finding,) = findings({path: NET.replace("Net", name)}, "data-assert")
    assert finding.hint is is_hint


@pytest.mark.parametrize(
    ("files", "is_hint"),
    [
        ({"demo.py": "from other import Other\nOther()"}, True),
        ({}, False),
        ({"demo.py": "from other import Other\nOther()\n" + BUILT}, False),
        ({"demo.py": "from other import Other\nimport generate_labels\nOther()"}, False),
    ],
    ids=["beside another model", "the only model", "used by the demo too", "imported by the demo"],
)
def test_a_model_that_only_prepares_data_gives_hints(files, is_hint):
    other = f"{HEADER}class Other(nn.Module):\n    pass\n"
    found = findings({"net.py": NET, "other.py": other, "generate_labels.py": BUILT, **files}, "data-assert")
    assert [finding.hint for finding in found] == [is_hint]
