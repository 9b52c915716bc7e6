"""Each fault comes with what is needed to mend it by hand."""

import io
import json
import re
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from rich.console import Console

import exportable
from exportable.report import verdict as render
from exportable.verify import Fault, Operand, Place, Request
from exportable.verify.cures import cure_for, cures
from support import model

FORWARD = """\
tokens = F.avg_pool2d(x, 2, ceil_mode=True).flatten(2)
rows = x.shape[2] // 2
return tokens.roll(
    int(rows) + self.shift, 2
)
"""


def test_a_fault_has_its_statement_its_operands_and_an_input_that_fails(repo):
    repo.script("(torch.randn(2, 3, 8, 6),)", {"x": {0: "batch", 2: "height", 3: "width"}})
    result = repo.model(FORWARD, init="self.shift = 1").verify()
    (handover,) = result.handovers
    assert handover.statement == "return tokens.roll(\n    int(rows) + self.shift, 2\n)"
    assert handover.operands == (
        Operand("tokens", "float32", 3, ("batch", "3", "((height + 1) // 2) * ((width + 1) // 2)")),
        Operand("rows", "int", value="height // 2"),
        Operand("self.shift", "int", value="1"),
    )
    assert np.load(handover.failing_input)["x"].shape[2] // 2 != 4
    console = Console(file=io.StringIO(), width=200)
    render.show_verification(console, result)
    assert re.search(r"rows: int = height // 2\n.*replay: .*--samples .*example: ", console.file.getvalue(), re.DOTALL)


def test_a_wrong_graph_leads_to_the_guard_whose_code_computes_something_else(repo):
    forward = "y = x + (0 if torch.onnx.is_in_onnx_export() else 0)\nreturn y * (3 if torch.jit.is_tracing() else 2)"
    assert repo.blamed(repo.model(forward).verify())[0].startswith("return y * (3")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("cure", [cure for _, cure in cures()], ids=lambda cure: cure.title[:30])
def test_a_worked_example_keeps_the_outputs_and_gives_a_right_graph(cure):
    models = []
    for other in "+-":
        names = {}
        exec(model("\n".join(x[1:] for x in cure.diff.splitlines() if x[0] != other), above="import math"), names)
        models.append(names["Model"]())
    file, axes = io.BytesIO(), {"x": {0: "batch", 1: "length"}}
    torch.onnx.export(models[1], (torch.ones(2, 8),), file, input_names=["x"], dynamic_axes=axes, dynamo=False)
    session = onnxruntime.InferenceSession(file.getvalue())
    for x in (torch.linspace(-3, 1, 33).view(3, 11), torch.linspace(0, 2, 5).view(1, 5)):
        torch.testing.assert_close(models[1](x), models[0](x))
        torch.testing.assert_close(torch.from_numpy(session.run(None, {"x": x.numpy()})[0]), models[0](x))


@pytest.mark.parametrize(
    ("kind", "code", "title"),
    [
        ("wrong-output", "for step in range(n):", "loop"),
        ("export-fails", "if mask.any():", "test of values"),
        ("runtime-error", "if h != w:", "test of sizes"),
        ("export-fails", "y = torch.sinc(x)", "operator"),
        ("pinned-axis", "n = int(h)", "Compute with a size"),
        ("wrong-output", "y = torch.atan2(a, b)", "at zero"),
    ],
)
def test_the_worked_example_fits_the_statement(kind, code, title):
    assert title in cure_for(Fault(kind, "it fails", (Place(Path("net.py"), 1, code=code),)), "torchscript").title


def test_json_is_printed_where_the_tool_cannot_do_its_job(run, checkout):
    status, out, err = run("verify", "--script", "missing.py", "--output-format", "json")
    document = json.loads(out)
    assert (status, document["confirmed"]) == (2, False)
    assert "no file missing.py" in document["error"] and document["error"] in err


def test_the_config_names_the_revision_for_the_command_and_the_api(run, checkout):
    (checkout / "exportable.toml").write_text('against = "nowhere"\n')
    (checkout / "export.py").write_text("")
    assert "--against nowhere" in run("verify", "--script", "export.py")[2]
    assert "--against other" in run("fix", "--script", "export.py", "--against", "other")[2]
    with pytest.raises(exportable.ExportableError, match="--against nowhere"):
        exportable.verify_export("export.py")


def test_the_skill_names_only_flags_that_exist(run):
    status, skill, _ = run("skill")
    assert (status, skill.startswith("---\nname: exportable\n")) == (0, True)
    parser = (Path(exportable.__file__).parent / "cli" / "parser.py").read_text()
    assert [flag for flag in re.findall(r"(?<![-\w])--[a-z-]*[a-z]", skill) if f'"{flag}"' not in parser] == ["--short"]


def test_the_replay_keeps_the_flags_that_decide_a_verdict(repo):
    repo.script("(torch.randn(2, 3),)", {"x": {0: "batch"}}).model("return x.reshape(int(x.shape[0]), 3)")
    request = Request(script="export.py", directory=repo.root)
    (handover, *_) = exportable.verify_export(request, repo.root, asserts="delete", isolated=True).handovers
    assert "exportable verify --isolated --script export.py --asserts delete --samples " in handover.replay
