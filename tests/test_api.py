import json

import pytest

import exportable
from support.command import HINTED, SAFE, lay

EXPORT = """\
import torch
from net import Model

axes = {"x": {0: "batch"}}
torch.onnx.export(Model(), (torch.randn(2, 4),), "net.onnx", dynamo=False, input_names=["x"], dynamic_axes=axes)
"""
CRASHES_THE_EXPORTER = SAFE.replace("x.isfinite().all()", "x.isnan().any() == False")


def test_check(checkout):
    lay(checkout, {"net.py": SAFE, "other.py": HINTED})
    result = exportable.check(checkout)
    assert [(finding.rule, finding.path.name, finding.line) for finding in result.findings] == [
        ("data-assert", "net.py", 8)
    ]
    assert [hint.rule for hint in result.hints] == ["squeeze"]
    assert not result.ok
    assert exportable.check("net.py", ignore=["data-assert"]).ok


def test_fix_writes_only_if_it_may(checkout):
    lay(checkout, {"net.py": SAFE})
    preview = exportable.fix(write=False)
    assert (checkout / "net.py").read_text() == SAFE
    assert b"+        if not _exporting():" in preview.patch()
    result = exportable.fix()
    assert (result.ok, result.confirmed) == (True, False)
    assert preview.changes == {checkout / "net.py": (checkout / "net.py").read_bytes()}


@pytest.mark.parametrize("options", [{"selct": ["squeeze"]}, {"exclude": "vendor"}, {"target": "trt"}])
def test_a_wrong_option_is_refused(checkout, options):
    with pytest.raises(exportable.ExportableError):
        exportable.check(**options)


def test_every_export_resolves():
    assert all(callable(getattr(exportable, name)) for name in exportable.__all__)


def test_verify_refuses_and_fix_confirms(checkout, run, advised_repo):
    lay(checkout, {"net.py": CRASHES_THE_EXPORTER, "export.py": EXPORT})
    status, out, err = run("verify", "--script", "export.py", "--output-format", "github")
    assert status == 1
    assert "file=net.py,line=8" in out
    assert "Not confirmed" in err
    status, out, _ = run("fix", "--script", "export.py", "--output", "kept.onnx", "--output-format", "json")
    report = json.loads(out)
    assert (status, report["confirmed"], report["verification"]["before"]["confirmed"]) == (0, True, False)
    assert (checkout / "kept.onnx").exists()
    assert exportable.verify_export("export.py").confirmed


@pytest.mark.parametrize("command", [exportable.verify_export, lambda script: exportable.fix(script=script)])
def test_a_run_takes_the_interpreter_of_the_config(checkout, command):
    lay(checkout, {"net.py": SAFE, "export.py": EXPORT, "exportable.toml": 'python = "no/such/python"\n'})
    with pytest.raises(exportable.ExportableError, match="no/such/python"):
        command("export.py")
