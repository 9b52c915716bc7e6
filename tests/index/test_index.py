"""What counts as model code, and what names mean."""

import pytest

from support import findings, model

CHECK = "def check(t):\n    assert t.min() > 0\n"


def places(files):
    return [(finding.path.name, finding.line) for finding in findings(files, "data-assert")]


@pytest.mark.parametrize(
    ("imports", "file"),
    [
        ("from first import check\nfrom second import check", "second.py"),
        ("try:\n    from first import check\nexcept ImportError:\n    from second import check", "first.py"),
    ],
)
def test_a_later_import_of_a_name_wins_unless_it_is_a_fallback(imports, file):
    files = {"first.py": CHECK, "second.py": CHECK, "model.py": model("check(x)\nreturn x", above=imports)}
    assert places(files) == [(file, 2)]


@pytest.mark.parametrize(
    ("imports", "call"),
    [
        ("from pkg.util import check", "check(x)"),
        ("from pkg import check as verify", "verify(x)"),
        ("import pkg.util", "pkg.util.check(x)"),
        ("from . import util", "util.check(x)"),
        ("from .util import *", "check(x)"),
        ("import util", "util.check(x)"),
        ("from .util import check\nalias = check", "alias(x)"),
        ("from functools import partial\nfrom .util import check\nalias = partial(check)", "alias(x)"),
        ("from .util import check", "list(map(check, [x]))"),
        ("", "from .util import check\ncheck(x)"),
    ],
)
def test_reaches_across_files(imports, call):
    files = {
        "src/pkg/__init__.py": "from .util import check\n",
        "src/pkg/util.py": CHECK + "\n\ndef unused(t):\n    assert t.min() > 0\n",
        "src/pkg/net.py": f"{imports}\n{model(call)}",
    }
    assert places(files) == [("util.py", 2)]


def test_reaches_methods_of_plain_classes_and_overrides():
    above = "class Lookup:\n    def __call__(self, t):\n        assert t.min() > 0\n"
    above += "    def read(self, t):\n        assert t.max() > 0"
    source = model("self.table(x)\nself.table.read(x)\nself.step(x)", "self.table = Lookup()", above=above)
    source += "\nclass Child(Model):\n    def step(self, t):\n        assert t.sum() > 0\n"
    assert len(places(source)) == 3


@pytest.mark.parametrize(
    "files",
    [
        {"train.py": CHECK + "\n\ndef main(batch):\n    check(batch)\n"},
        {"net.py": model("return x", "check(torch.ones(1))", above=CHECK)},
        {"net.py": model("if self.training:\n    check(x)", above=CHECK)},
        {"net.py": model("assert x.min() > 0").replace("Model", "DiceLoss")},
        {"net.py": model("if not self.training:\n    return x\ncheck(x)", above=CHECK)},
        {"net.py": model("return box_loss(x)", above=CHECK.replace("check", "box_loss"))},
        {"run.py": model("assert x.min() > 0").replace("Model(nn.Module)", "Pipeline")},
        {"run.py": model("assert x.min() > 0", above="import abc").replace("nn.Module", "abc.ABC")},
        {"data/augment.py": model("assert x.min() > 0")},
        {"net.py": "class Photos(Dataset):\n    def __getitem__(self, t):\n        assert t.min() > 0\n"},
    ],
)
def test_leaves_alone_what_no_model_runs(files):
    assert places(files) == []


STEP = "class Step:\n    def forward(self, t):\n        assert t.min() > 0\n"


@pytest.mark.parametrize(
    "source",
    [
        model("assert x.min() > 0").replace("nn.Module", "base_for('net')"),
        model("assert x.min() > 0", above="class Base(nn.Module): pass").replace(
            "Model(nn.Module)", "Model(Base[int])"
        ),
        model("assert x.min() > 0", above="import library").replace("nn.Module", "library.Base"),
        f"from torch import nn\n{STEP}class Net(Step, nn.Module): pass\n",
        model("self.step.forward(x)", "self.step = Step()", above=STEP),
        model("self.step.forward(x)", "self.step = build('step')", above=STEP),
    ],
)
def test_a_forward_counts_where_its_class_may_be_a_module_or_a_model_builds_it(source):
    assert len(places(source)) == 1


def test_the_nearest_module_of_a_name_wins():
    net = "from util import check\n" + model("check(x)")
    files = {"a/util.py": CHECK, "a/net.py": net, "b/util.py": f"\n{CHECK}"}
    assert places(files) == [("util.py", 2)]


def test_cycles_end():
    files = {
        "a.py": "from b import *\nfrom b import Base, f\nclass Other(Base): pass\n" + model("return f(x), g(x)"),
        "b.py": "from a import *\nfrom a import Other, f\nclass Base(Other): pass\n",
    }
    assert places(files) == []


@pytest.mark.parametrize(
    ("comment", "left"),
    [("ignore[data-assert]", 0), ("ignore[squeeze, checks]", 0), ("ignore", 0), ("ignore[squeeze]", 1), ("ignored", 1)],
)
def test_ignore_comments(comment, left):
    assert len(places(model(f"assert x.min() > 0  # exportable: {comment}"))) == left
    assert len(places(model(f"x = x + 1\n# exportable: {comment}\nassert x.min() > 0"))) == left
    assert len(places(f"# exportable: {comment}\n" + model("assert x.min() > 0"))) == left


def test_a_string_is_no_comment():
    assert len(places(model("assert x.min() > 0, '# exportable: ignore'"))) == 1
