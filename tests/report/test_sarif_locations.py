import io
import json

import pytest

from exportable.report import formats
from exportable.report.terminal import Terminal
from exportable.result import Result
from exportable.verify.results import Export, Fault, Place, Verification
from support.command import SAFE, lay


def location(log):
    (result,) = json.loads(log)["runs"][0]["results"]
    place = result["locations"][0]["physicalLocation"]
    return place["artifactLocation"]["uri"], place["region"]["startLine"]


@pytest.mark.parametrize(
    ("folder", "path"), [("src", "."), ("src/nets", "net.py"), ("other", "../src"), ("..", "repo")]
)
def test_paths_start_at_the_repository(checkout, run, monkeypatch, folder, path):
    lay(checkout, {".git/HEAD": "", "src/nets/net.py": SAFE, "other/notes.txt": ""})
    monkeypatch.chdir(folder)
    assert location(run("check", path, "--output-format", "sarif").out) == ("src/nets/net.py", 8)


@pytest.mark.parametrize(
    ("call", "place", "expected"),
    [
        (None, None, ("net.py", 1)),
        ("export.py", None, ("export.py", 4)),
        ("export.py", "env/site-packages/timm/net.py", ("export.py", 1)),
        ("env/site-packages/optimum/convert.py", None, ("net.py", 1)),
    ],
)
def test_every_fault_has_a_place_in_the_project(checkout, call, place, expected):
    lay(checkout, {"export.py": "", "net.py": SAFE})
    fault = Fault("export-fails", "it fails", (Place(checkout / place, 7),) if place else ())
    export = Export(call and Place(checkout / call, 4), "Model", "dynamo", faults=(fault,))
    stream = io.TextIOWrapper(io.BytesIO())
    formats.show(Result(()), Verification((export,)), "sarif", Terminal(stream), hints=False)
    assert location(stream.buffer.getvalue()) == expected
