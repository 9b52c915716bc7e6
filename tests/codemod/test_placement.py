"""Where helpers and guards go, and how wide new lines are."""

import ast
import importlib
import sys

import pytest
import torch

from exportable import engine
from support import fixed, fixed_files, model, project
from support.command import NEEDS_A_HELPER, SAFE, lay

OWN = """import torch


def is_exporting():
    if torch.jit.is_scripting():
        return False
    else:
        return {}


def other(): ...
"""


def texts(files):
    return {name: content.decode() for name, content in fixed_files(files).items()}


def test_a_long_helper_goes_into_each_file_that_needs_it():
    after = texts({"nets/a.py": NEEDS_A_HELPER, "nets/b.py": NEEDS_A_HELPER})
    assert sorted(after) == ["nets/a.py", "nets/b.py"]
    assert all("grid_sample" in text for text in after.values())


@pytest.mark.parametrize(
    ("first", "second", "home", "line"),
    [
        ("from .parts import unit", "from ..parts import unit", "nets", "from .._exportable_guard import _exporting"),
        (
            "from nets.parts import unit",
            "from nets import parts",
            "nets",
            "from nets._exportable_guard import _exporting",
        ),
    ],
)
def test_files_that_import_from_one_package_share_a_guard(first, second, home, line, tmp_path, monkeypatch):
    bare = SAFE.replace("import torch\nimport torch.nn.functional as F\n", "")
    files = {"nets/parts.py": "unit = 1\n", "nets/a.py": f"{first}\n{SAFE}", "nets/deep/b.py": f"{second}\n{bare}"}
    after = texts({**files, "nets/alone.py": SAFE})
    assert [name for name, text in after.items() if "def _exporting" in text] == [
        "nets/alone.py",
        f"{home}/_exportable_guard.py",
    ]
    assert after["nets/deep/b.py"].startswith(f"{second}\n{line}\nfrom torch import nn\n\n\nclass")
    lay(tmp_path, after)
    monkeypatch.syspath_prepend(tmp_path)
    try:
        for name in ("nets.a", "nets.deep.b"):
            assert torch.jit.script(importlib.import_module(name).Model())(torch.ones(1)) == 2
    finally:
        for name in [name for name in sys.modules if name.partition(".")[0] == "nets"]:
            del sys.modules[name]
    later = texts({**after, "nets/c.py": f"{first}\n{SAFE}"})
    assert later.keys() - after.keys() == {"nets/c.py"}
    assert "def _exporting" not in later["nets/c.py"]


def test_a_guard_that_an_earlier_pass_gave_is_shared_too():
    files = {"nets/parts.py": "", **{f"nets/{name}.py": f"from . import parts\n{SAFE}" for name in "ab"}}
    one = engine.fix(project(files), lambda finding: finding.path.stem == "a").project
    both = engine.fix(one).project
    assert [path.name for path, text in both.changes.items() if b"def _exporting" in text] == ["_exportable_guard.py"]


@pytest.mark.parametrize(
    "files",
    [
        {"nets/_exportable_guard.py": "mine = 1\n", "header": "from . import parts"},
        {"header": "try:\n    from . import parts\nexcept ImportError:\n    import parts"},
        {"header": "import parts"},
    ],
)
def test_no_guard_is_shared_where_a_file_could_then_fail_to_load(files):
    header, files = files["header"], {name: text for name, text in files.items() if name != "header"}
    files |= {"nets/parts.py": "", **{f"nets/{name}.py": f"{header}\n{SAFE}" for name in "ab"}}
    after = texts(files)
    assert after.keys() == files.keys()
    assert all("def _exporting" in after[f"nets/{name}.py"] for name in "ab")


@pytest.mark.parametrize("header", ["from util import is_exporting", "from util import other"])
@pytest.mark.parametrize(
    ("test", "serves"),
    [
        ("torch.onnx.is_in_onnx_export()", True),
        ("torch.jit.is_tracing() or (hasattr(torch, 'compiler') and torch.compiler.is_exporting())", True),
        ("torch.jit.is_tracing()", False),
        ("torch.compiler.is_exporting()", False),
        ("torch.onnx.is_in_onnx_export() or torch.compiler.is_compiling()", False),
        ("torch.onnx.is_in_onnx_export() or FORCED", False),
    ],
)
def test_the_repositorys_own_guard_is_used_if_it_serves_both_exporters(header, test, serves):
    after = texts({"util.py": OWN.format(test), "net.py": f"{header}\n{SAFE}"})["net.py"]
    assert ("if not is_exporting():" in after, "def _exporting" in after) == (serves, not serves)
    assert not serves or after.count("from util import is_exporting") == 1


@pytest.mark.parametrize("width", [79, 88, 100])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_new_lines_keep_to_the_width_of_the_file(width, newline):
    padding = "".join(f"NAME_{number:02} = '{'x' * (width - 12 - number % 20)}'\n" for number in range(90))
    long = "kept = 1  # " + "https://example.org/" * 9 + "\n"
    source = (NEEDS_A_HELPER + "\n\n" + padding + long).replace("\n", newline)
    after = fixed(source)
    code = [line for line in after.split(newline) if not line.lstrip().startswith("#") and "  # " not in line]
    assert max(map(len, code)) == width
    assert long.replace("\n", newline) in after
    assert "\n" not in after.replace(newline, "")
    assert ast.unparse(ast.parse(after)).count("\n") > 100


def test_a_helper_reaches_a_builtin_that_the_file_hides():
    after = fixed("getattr = None  # for torch.export.export(model)\n" + model("assert x.min() > 0\nreturn x"))
    assert "builtins.getattr(torch" in after


def test_a_name_of_typing_joins_the_files_own_import():
    source = "from typing import Optional  # kept\n" + model("return F.adaptive_max_pool2d(x, 3)")
    after = fixed(source, unsafe_fixes=True)
    assert after.startswith("from typing import Any, Optional  # kept\n")
    assert after.count("typing") == 1


def test_a_guard_is_shared_through_a_module_that_only_passes_names_on():
    files = {f"nets/{name}.py": f"from nets.core import Module\n{SAFE}" for name in "ab"}
    assert "nets/_exportable_guard.py" in texts({**files, "nets/core.py": "from torch.nn import Module\n"})
