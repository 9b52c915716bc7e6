import json
import shutil
import subprocess

import pytest

import exportable
from exportable.project.notebook import Notebook
from exportable.syntax.magics import MAGIC
from support.command import SAFE, edited, lay

IMPORTS = "%matplotlib inline\n!pip install torch\nimport torch\nfrom torch import nn"
MODEL = """\
class Model(nn.Module):
    def forward(self, x):
        assert x.isfinite().all()  # é <
        y = x.mean(1, keepdim=True)
        return y.squeeze(1)"""
OUTPUT = {"output_type": "stream", "name": "stdout", "text": ['"source": [\n', "assert x.isfinite().all()\n"]}


def notebook(*sources, as_text=False, metadata=None, **layout):
    """A heading, and then a code cell for each source."""
    cells = [{"cell_type": "markdown", "metadata": {}, "source": ["# Models\n", "assert é"]}]
    for source in sources:
        lines = source if as_text else source.splitlines(keepends=True)
        cells.append({"cell_type": "code", "metadata": {"source": 1.0}, "outputs": [OUTPUT], "source": lines})
    whole = {"cells": cells, "metadata": metadata or {}, "nbformat": 4, "nbformat_minor": 4}
    return json.dumps(whole, **({"indent": 1, "ensure_ascii": False} | layout)) + "\n"


def sources(path):
    return ["".join(cell["source"]) for cell in json.loads(path.read_bytes())["cells"]][1:]


def places(result):
    return [(each.rule, each.cell, each.line, each.column) for each in result]


def test_findings_are_counted_within_their_cell(checkout):
    lay(checkout, {"net.ipynb": notebook(IMPORTS, "", MODEL)})
    expected = [("data-assert", 4, 3, 9), ("squeeze", 4, 5, 16)]
    assert places(exportable.check().findings) == expected
    assert places(exportable.check().findings) == expected  # from the cache
    assert places(exportable.fix().fixed) == expected


LAYOUTS = {
    "jupyter": lambda *cells: notebook(*cells),
    "one line": lambda *cells: notebook(*cells, indent=None, separators=(",", ":")),
    "escaped": lambda *cells: notebook(*cells, indent=2, ensure_ascii=True).replace("<", "\\u003c"),
    "text": lambda *cells: notebook(*cells, as_text=True),
    "windows": lambda *cells: "\ufeff" + notebook(*cells).replace("\n", "\r\n"),
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_a_fix_changes_only_the_source_of_its_cells(checkout, layout):
    cells = [IMPORTS, MODEL + "\n# >", "%time y = Model()(torch.ones(2, 3))"]
    cells[1] = cells[1].replace("# é <", "# é").replace("# >", "# <")
    lay(checkout, {"net.ipynb": layout(*cells)})
    assert exportable.fix().ok
    first, second, third = after = sources(checkout / "net.ipynb")
    assert (first, third) == (cells[0], cells[2])
    assert second.startswith("def _exporting(")
    assert (checkout / "net.ipynb").read_bytes() == layout(*after).encode()
    assert not exportable.fix().changes

    import torch

    names = {"torch": torch, "nn": torch.nn}
    exec(second, names)
    assert names["Model"]()(torch.ones(2, 3)).tolist() == [1, 1]


def test_an_import_is_added_below_a_cell_magic(checkout):
    lay(checkout, {"net.ipynb": notebook("%%capture\nfrom torch import nn", MODEL)})
    exportable.fix()
    assert sources(checkout / "net.ipynb")[0] == "%%capture\nimport torch\nfrom torch import nn"


@pytest.mark.parametrize(
    ("cell", "code"),
    [
        ("files = !ls 'a\nb = 1", "M(0)\nb = 1"),
        ("a, b = %time f(\nc = 1", "M(0)\nc = 1"),
        ("if a:\n    !wget x \\\n  -O y\nb", "if a:\n    M(0\n)\nb"),
        ("torch.cat?\n??torch.cat\nnp.*load*?", "M(0)\nM(1)\nM(2)"),
        ("a = (b\n % c\n != d)\n%pwd", "a = (b\n % c\n != d)\nM(0)"),
        ("a = b \\\n % c", "a = b \\\n % c"),
        ("a = '''\n%d\n!''' # it's (\n!ls", "a = '''\n%d\n!''' # it's (\nM(0)"),
        ("a %= 2  # why?", "a %= 2  # why?"),
        ("%%time\na = 1", "M(0)\na = 1"),
        ("%%bash\nls", ""),
        ("%%writefile a.py\nimport torch", ""),
        ("pip install -U torch", ""),
        ("time = 3", "time = 3"),
        ("# note\n    a = 1", ""),
    ],
)
def test_magics(cell, code):
    read = Notebook(notebook(cell).encode())
    assert read.code.decode().replace(MAGIC, "M").split("\f\f\f\n")[2] == code + "\n"
    assert read.saved(read.code) == read.data


def test_nothing_is_fixed_in_a_function_with_a_magic(checkout):
    lay(
        checkout,
        {"net.ipynb": notebook(IMPORTS, MODEL.replace("        return", "        %time y = x\n        return"))},
    )
    result = exportable.fix()
    assert not result.changes
    assert [(each.cell, each.line, "IPython magic" in each.message) for each in result.problems] == [
        (3, 3, True),
        (3, 6, True),
    ]


def test_a_notebook_uses_the_project_but_hides_no_module(checkout):
    caller = "from util import check\nclass Model(nn.Module):\n    def forward(self, x):\n        return check(x)"
    lay(checkout, {"util.ipynb": notebook(IMPORTS, caller), "util.py": "def check(t):\n    assert t.min() > 0\n"})
    assert places(exportable.check("util.py").findings) == [("data-assert", None, 2, 5)]


def test_other_languages_are_passed_over(checkout):
    lay(checkout, {"net.ipynb": notebook("x <- c(1, 2) %*% y", metadata={"kernelspec": {"language": "R"}})})
    assert not exportable.check().problems


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        (notebook(IMPORTS, "a = 1\nprint 'a'"), "net.ipynb:cell 3:2: skipped, as it is Python 2"),
        (notebook(MODEL)[:40], "skipped, as it is not JSON"),
        ('{"worksheets": [], "nbformat": 3}', "skipped, as it is not a notebook of format 4"),
        (notebook(MODEL).encode("utf-16"), "skipped, as it is not valid utf-8"),
    ],
    ids=["python 2", "cut short", "format 3", "utf-16"],
)
def test_what_cannot_be_read_is_named(checkout, run, content, warning):
    lay(checkout, {"net.ipynb": content})
    assert warning in run("check").err


def test_large_outputs_do_not_count_against_the_limit(checkout):
    lay(checkout, {"net.ipynb": notebook(IMPORTS, MODEL, metadata={"image": "A" * 5 * 2**20})})
    assert len(exportable.check().findings) == 2


def test_each_format_names_the_cell(checkout, run):
    text = notebook(IMPORTS, MODEL)
    lay(checkout, {"net.ipynb": text})
    line = next(n for n, each in enumerate(text.split("\n"), 1) if "# é" in each)

    def shown(form):
        return run("check", "--output-format", form).out

    assert shown("concise").startswith("net.ipynb:cell 3:3:9: data-assert")
    assert "--> net.ipynb:cell 3:3:9\n  |\n2 |     def forward(self, x):\n3 |         assert x" in shown("full")
    assert f"file=net.ipynb,line={line}::net.ipynb:cell 3:3:9: " in shown("github")
    result = json.loads(shown("sarif"))["runs"][0]["results"][0]
    assert result["locations"][0]["physicalLocation"]["region"] == {"startLine": line}
    assert result["message"]["text"].startswith("cell 3, line 3: ")
    finding = json.loads(shown("json"))["findings"][0]
    assert (finding["cell"], finding["line"]) == (3, 3)
    keys = "line", "column", "end_line", "end_column", "content"
    run("fix", "--select", "data-assert")
    edits = [[edit[key] for key in keys] for edit in finding["fix"]["edits"]]
    assert edited(text, edits).encode() == (checkout / "net.ipynb").read_bytes()


@pytest.mark.skipif(not shutil.which("git"), reason="git applies the patch")
def test_a_piped_patch_applies_and_a_person_sees_cells(checkout, run):
    lay(checkout, {"net.ipynb": (text := notebook(IMPORTS, MODEL)), "net.py": SAFE})
    colored = run("fix", "--diff", "--color", "always").out
    assert "+++ net.ipynb:cell 3" in colored
    assert "-        return y.squeeze(1)" in colored
    assert "+++ b/net.py" in colored
    patch = run("fix", "--diff").out
    assert " @@ cell 3\n" in patch
    piped = run("fix", "-", "--stdin-filename", "net.ipynb", stdin=text.encode()).out
    subprocess.run(["git", "-c", "core.autocrlf=false", "apply"], input=patch.encode(), check=True)
    assert (checkout / "net.ipynb").read_bytes() == piped.encode() != text.encode()


def test_one_line_cannot_be_named(checkout, run):
    lay(checkout, {"net.ipynb": notebook(IMPORTS, MODEL)})
    status, _, err = run("fix", "net.ipynb", "--line", "3")
    assert (status, "does not go with a notebook" in err) == (2, True)
