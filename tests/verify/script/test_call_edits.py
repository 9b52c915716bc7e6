"""`--fix-script` makes the smallest change to the export call, which is still judged by what it asked for at first."""

import torch

from exportable.verify import trials
from support.scripts import changed_lines, run_alone

NEEDS_OPSET_14 = "return x.triu()  # exportable: ignore[awkward-spelling]"
IN_A_FUNCTION = """\
import argparse
import torch
from model import Model

def export(model, example, opset):
    options = {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch"}}, "opset_version": opset}
    torch.onnx.export(model, example, "model.onnx", dynamo=False, **options)

parser = argparse.ArgumentParser()
parser.add_argument("--opset", type=int, default=13)
export(Model().eval(), torch.randn(2, 8), parser.parse_args().opset)
"""


def triangle(repo):
    return repo.write("export.py", IN_A_FUNCTION).model(NEEDS_OPSET_14)


def test_the_opset_is_changed_where_it_comes_from(repo, monkeypatch):
    fixed = triangle(repo).fix(fix_script=True)
    assert fixed.confirmed and fixed.after.script_changes == ("opset 14, not 13",)
    assert changed_lines(repo, fixed) == ['parser.add_argument("--opset", type=int, default=14)']
    run_alone(repo, fixed, monkeypatch)
    assert repo.fix(fix_script=True).project.changes == {}


def test_an_opset_from_the_command_line_is_overridden_at_the_call(repo):
    fixed = triangle(repo).fix(script="export.py --opset 13", fix_script=True)
    assert fixed.confirmed
    assert "**dict(options, opset_version=14))" in "".join(changed_lines(repo, fixed))


def test_without_the_flag_the_edit_is_only_shown(advised_repo):
    fixed = triangle(advised_repo).fix()
    assert not fixed.confirmed and fixed.project.changes == {}
    assert '\n+parser.add_argument("--opset", type=int, default=14)' in fixed.after.faults[0].advice


def test_a_fix_in_the_model_comes_first(repo):
    fixed = repo.model("return x * float(x.shape[1])").fix(fix_script=True)
    assert fixed.confirmed and list(fixed.project.changes) == [repo.root / "model.py"]


def test_each_of_several_exports_gets_its_own_edit(repo):
    script = """\
    import torch
    from model import Model

    x = torch.randn(2, 8)
    torch.onnx.export(Model().eval(), x, "a.onnx", dynamo=False, opset_version=13)
    torch.onnx.export(torch.nn.ReLU(), x, "b.onnx", dynamo=False, opset_version=12)
    torch.onnx.export(torch.nn.DataParallel(torch.nn.ReLU()), x, "c.onnx", dynamo=False)
    """
    fixed = repo.write("export.py", script).model(NEEDS_OPSET_14).fix(fix_script=True)
    assert fixed.confirmed
    assert changed_lines(repo, fixed) == [
        'torch.onnx.export(Model().eval(), x, "a.onnx", dynamo=False, opset_version=14)',
        'torch.onnx.export(torch.nn.DataParallel(torch.nn.ReLU()).module, x, "c.onnx", dynamo=False)',
    ]


SWALLOWED = """\
import torch
from model import Model

try:
    torch.onnx._export(Model().eval(), torch.randn(2, 8), "model.onnx", opset_version=11, example_outputs=None)
except Exception as error:
    print(error)
"""


def test_a_removed_function_is_replaced_though_the_script_hides_the_error(repo, monkeypatch):
    repo.write("export.py", SWALLOWED).model("return x.relu()")
    shown = repo.fix()
    assert shown.project.changes == {} and not shown.confirmed
    assert "+    torch.onnx.export(" in shown.after.faults[0].advice
    fixed = repo.fix(fix_script=True)
    assert fixed.confirmed and fixed.after.reference == "the model as it was before these fixes"
    run_alone(repo, fixed, monkeypatch)


def test_an_axis_is_never_fixed_to_get_a_confirmation(repo):
    repo.model("return x * len(str(int(x.shape[1]) * 9))")
    project, request = repo._arguments("onnxruntime", {})
    script = repo.root / "export.py"
    with trials.open_trials(request, None) as session:
        assert not session.run(project).verification.confirmed
        narrowed = project.changed({script: script.read_bytes().replace(b", 1: 'length'", b"")})
        assert narrowed.changes and not session.run(narrowed).verification.confirmed


ATTENTION = {
    "init": "self.attention = nn.MultiheadAttention(4, 1, batch_first=True)",
    "forward": "query = x + 1\nreturn self.attention(query, query, x, need_weights=False)[0]",
}
DYNAMO = """\
import torch
from model import Model

x = torch.randn(1, 3, 4)
model = Model().eval()
model(x)
with open("model.onnx", "wb") as file:
    torch.onnx.export(model, (x,), file, input_names=["x"], dynamic_axes={"x": {0: "batch"}}, opset_version=18)
"""


def test_the_batch_grows_for_dynamo_and_the_verdict_still_covers_one(repo, monkeypatch):
    repo.write("export.py", DYNAMO).model(**ATTENTION)
    fixed = repo.fix(fix_script=True, select=("export-call",))
    assert fixed.confirmed, fixed.after.faults
    assert "(x.repeat(2, 1, 1),), file.name," in "".join(changed_lines(repo, fixed))
    assert 1 in {probe.sizes["batch"] for probe in fixed.after.exports[0].probes if probe.outcome == "right"}
    _, session = run_alone(repo, fixed, monkeypatch)
    assert session.run(None, {"x": torch.ones(5, 3, 4).numpy()})[0].shape == (5, 3, 4)


def test_the_other_exporter_comes_last(repo):
    repo.script(options="dynamo=False").model("return torch.fft.rfft(x).abs()")
    fixed = repo.fix(fix_script=True, select=("export-call",))
    assert fixed.confirmed and fixed.after.script_changes == ("the dynamo exporter",)
