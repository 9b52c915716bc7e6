"""Code that no export runs gives hints, and not findings."""

import pytest

from exportable.errors import ExportableError
from support import HEADER, findings, fixed_files


def module(name, init="pass", above="", arguments=""):
    return f"""{HEADER}{above}
class {name}(nn.Module):
    def __init__(self{arguments}):
        super().__init__()
        {init}

    def forward(self, x):
        assert x.min() > 0
        return x
"""


def script(lines):
    return f"import torch\n{lines}\ntorch.onnx.export(net, (torch.ones(1),), 'net.onnx')\n"


NETS = {
    "nets/block.py": module("Block"),
    "nets/small.py": module("Small", "self.block = Block()", "from .block import Block"),
    "nets/large.py": module("Large"),
    "nets/wrap.py": module("Wrap", "self.inner = inner", arguments=", inner"),
    "nets/make.py": "from .small import Small\ndef small():\n    return Small()\nTABLE = {'s': small}\nEMPTY = {}\n"
    "def by_name(name):\n    return eval(name)()\ndef registered(name):\n    return EMPTY[name]()\n"
    "import torch\ndef pickled():\n    return torch.load('whole.pt')\n",
}
ALL = {"block", "small", "large", "wrap"}


def reported(files, **settings):
    found = findings(files, "data-assert", **settings)
    return {finding.path.stem for finding in found if not finding.hint}


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("from nets.small import Small\nnet = Small().eval()", {"small", "block"}),
        (
            "from nets import make\nmade = make.small()\nnet = torch.nn.DataParallel(made).cuda().module",
            {"small", "block"},
        ),
        ("from nets.make import TABLE\nnet = TABLE['s']()", {"small", "block"}),
        ("from nets.wrap import Wrap\nfrom nets.large import Large\nnet = Wrap(inner=Large())", {"wrap", "large"}),
        ("from nets.wrap import Wrap\nnet = Wrap(torch.load('whole.pt'))", ALL),
        ("from nets.make import by_name\nfrom nets.wrap import Wrap\nnet = Wrap(by_name('Large'))", ALL),
        ("from nets.make import registered\nfrom nets.wrap import Wrap\nnet = Wrap(registered('l'))", ALL),
        ("from nets.make import pickled\nfrom nets.wrap import Wrap\nnet = Wrap(pickled())", ALL),
        ("from outside import build_model\nfrom nets.wrap import Wrap\nnet = Wrap(build_model(1))", ALL),
        ("from nets.wrap import Wrap\nclass Config: ...\nnet = Wrap(Config().model)", ALL),
        ("from nets.small import Small\nclass Outer(torch.nn.Module): ...\nnet = Outer()", ALL),
    ],
)
def test_export_calls_name_the_models_where_they_can_be_read(lines, expected):
    assert reported({**NETS, "export.py": script(lines)}) == expected


def test_a_model_is_followed_through_a_function_of_the_script_and_a_general_tool_names_none():
    tool = "import torch\ndef save(net):\n    torch.onnx.export(net, (), 'net.onnx')\n"
    assert reported({**NETS, "tool.py": tool}) == ALL
    assert reported({**NETS, "tool.py": tool, "export.py": tool + "from nets.large import Large\nsave(Large())"}) == {
        "large"
    }


@pytest.mark.parametrize("entry", ["Small", "nets.small:Small", "nets/small.py:Small", "make:Small", "Small.forward"])
def test_named_entry_points_win(entry):
    files = {**NETS, "export.py": script("from nets.large import Large\nnet = Large()")}
    assert reported(files, entry_points=(entry,)) == {"small", "block"}
    after = fixed_files(files, "data-assert", entry_points=(entry,))
    assert after["nets/large.py"].decode() == NETS["nets/large.py"]


def test_a_function_or_a_loss_can_be_an_entry_point():
    files = {**NETS, "post.py": "def decode(x):\n    assert x.min() > 0\n", "losses.py": module("DiceLoss")}
    assert reported(files, entry_points=("decode", "DiceLoss")) == {"post", "losses"}


@pytest.mark.parametrize(("entry", "missing"), [("Tiny", "class or function"), ("nets.tiny:Small", "module")])
def test_an_unknown_entry_point_is_an_error(entry, missing):
    with pytest.raises(ExportableError, match=f"`{entry}`: the project has no such {missing}"):
        reported(NETS, entry_points=(entry,))


def test_what_only_training_or_a_pipeline_reaches_is_a_hint():
    def calling(name, above=""):
        return module(name, above=f"from boxes import check\n{above}").replace("return x", "return check(x)")

    files = {
        "net.py": module("Net", "self.iou = IOUloss()", "from iou import IOUloss"),
        "iou.py": calling("IOUloss"),
        "match.py": calling("HungarianMatcher"),
        "demo.py": calling("Demo", "import cv2").replace("check(x)", "check(cv2.imread(x))"),
        "boxes.py": "def check(x):\n    assert x.min() > 0\n",
    }
    assert {f.path.stem: f.hint for f in findings(files, "data-assert")} == {
        name.removesuffix(".py"): name != "net.py" for name in files
    }
    assert reported({**files, "net.py": calling("Net")}) == {"net", "boxes"}


@pytest.mark.parametrize(("name", "expected"), [("tools/save.py", {"large"}), ("save.py", ALL)])
def test_a_call_that_cannot_be_read_counts_only_in_a_script(name, expected):
    files = {**NETS, "tools/__init__.py": "", "export.py": script("from nets.large import Large\nnet = Large()")}
    assert reported({**files, name: script("net = torch.load('whole.pt')")}) == expected
