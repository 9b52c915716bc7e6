"""Wrong graphs that plain probes would pass, and scripts that reach around the redirection of their files."""

import pytest

from exportable.report import verdict as render

IMAGE = {"example": "(torch.randn(1, 1, 32, 32),)", "axes": {"x": {2: "height", 3: "width"}}}
FROZEN = "return x.sum(1) / int(x.shape[1])"
HEAD = "import os, shutil, subprocess, sys\nimport onnx, onnxruntime, torch\nfrom model import Model\n"
HEAD += "model, x = Model().eval(), torch.randn(2, 8)\n"
EXPORT = "torch.onnx.export(model, (x,), {path!r}, input_names=['x'], dynamic_axes={{'x': {{1: 'n'}}}}, dynamo=False)\n"


def kinds(verification):
    return [fault.kind for fault in verification.faults]


@pytest.mark.parametrize(
    "test",
    ["x.shape[2] > 100 and x.shape[3] > 100", "x.shape[-2:] == (224, 160)", "x.shape[2] * x.shape[3] > 720 * 1280"],
)
def test_a_distant_branch_is_reached(repo, test):
    assert kinds(repo.script(**IMAGE).model(f"if {test}:\n    x = x + 1\nreturn x * 2").verify()) == ["wrong-output"]


def test_a_branch_too_large_to_probe_needs_bounds(repo):
    repo.model("if x.shape[1] > 3 * 10**7:\n    x = x + 1\nreturn x * 2")
    verification = repo.verify()
    assert (kinds(verification), repo.blamed(verification)) == (["untested"], ["if x.shape[1] > 3 * 10**7:"])
    assert repo.verify(axes=("length=1:4096",)).confirmed


@pytest.mark.parametrize(
    "forward",
    [
        "y = x.sigmoid()\nreturn torch.cat([y * 640, torch.from_numpy(y[:, :1].numpy() ** 2)], 1)",
        "score = x.sum(0)\nif x.shape[1] > 20000:\n    score = -score\nreturn score.argsort()",
        "return x, x[x > 20] * int(x.shape[1])",
        "if x.shape[1] == 0:\n    return x.new_ones(x.shape[0])\nreturn x.sum(1)",
    ],
    ids=["small beside large", "many ties", "an output that starts empty", "an empty axis"],
)
def test_an_error_that_something_hides(repo, forward):
    assert kinds(repo.model(forward).verify())[0] in ("wrong-output", "runtime-error")


def test_a_named_number_is_varied(repo):
    repo.script("(torch.randn(2, 8), 0.5)", names=("x", "t"))
    assert kinds(repo.model("return x * math.exp(-t) + t", arguments="x, t", above="import math").verify())
    assert repo.model("return x * t", arguments="x, t").verify().confirmed


def test_a_misspelt_input_beside_a_good_one(repo):
    repo.script("(torch.randn(2), torch.randn(3))", {"x": {0: "n"}, "target": {0: "m"}}, ("x", "y"))
    assert kinds(repo.model("return x.sum() + y.sum()", arguments="x, y").verify()) == ["pinned-axis"]


def test_a_traced_module_is_compared_with_its_source(repo):
    repo.script(model="torch.jit.trace_module(model, {'forward': torch.randn(2, 8)})")
    assert kinds(repo.model(FROZEN).verify()) == ["wrong-output"]


def test_a_module_with_no_source_is_named_as_the_reference(repo):
    repo.script(model="torch.jit.freeze(torch.jit.script(model))")
    assert "matches the TorchScript module" in render.verdict(repo.model("return x * 2").verify())


@pytest.mark.parametrize("stop", ["subprocess.run([sys.executable, '-V', 'a.onnx'])", "1 / 0"])
def test_an_export_that_was_never_reached_bars_confirmation(repo, stop):
    repo.model("return x * 2").write("export.py", f"{HEAD}{EXPORT.format(path='a.onnx')}{stop}\n")
    assert repo.verify().confirmed
    repo.write("export.py", (repo.root / "export.py").read_text() + EXPORT.format(path="b.onnx"))
    assert kinds(repo.verify()) == ["untested"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", "onnx.save(onnx.load(f=P), P, save_as_external_data=True, location='weights', size_threshold=0)"),
        ("", "o = onnxruntime.SessionOptions()\no.optimized_model_filepath = P\nonnxruntime.InferenceSession(P, o)"),
        ("", "onnxruntime.InferenceSession(path_or_bytes=P)"),
        ("shutil.rmtree('out')\nos.makedirs('out')", ""),
        ("os.rename(P, 'out/old.onnx')", ""),
    ],
)
def test_the_users_graph_and_weights_are_spared(repo, before, after):
    repo.model("return x * self.gain", init="self.gain = nn.Parameter(torch.rand(1))")
    repo.write("out/model.onnx", "the user's own").write("out/weights", "the user's own")
    repo.write("export.py", f"{HEAD}P = 'out/model.onnx'\n{before}\n{EXPORT.format(path='out/model.onnx')}{after}\n")
    files = repo.files()
    verification = repo.verify()
    assert verification.confirmed
    assert not any("After the export" in note for note in verification.notes)
    assert repo.files() == files


def test_the_export_guard_is_not_blamed_for_a_failing_node(repo):
    forward = "y = x[:, 4:]\nif not _exporting() and y.shape[1] == 0:\n    return y\nreturn y.reshape(-1, y.shape[1])"
    guard = "def _exporting():\n    return torch.onnx.is_in_onnx_export()"
    verification = repo.model(forward, above=guard).verify()
    assert repo.blamed(verification) == ["return y.reshape(-1, y.shape[1])"]


def test_a_fix_that_only_moves_a_fault_is_not_kept(repo):
    arms = "if x.shape[1] > 3:\n    x = F.pad(x, (3, 3), mode='reflect')\nelse:\n    x = F.pad(x, (3, 3))\n"
    guided = repo.model(arms + "return x").fix()
    assert (guided.confirmed, guided.project.changes) == (False, {})
