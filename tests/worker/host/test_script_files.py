"""Scripts that end early, or reach around the redirection of their files."""

import pytest

HEAD = "import os, shutil, subprocess, sys\nimport onnx, onnxruntime, torch\nfrom model import Model\n"
HEAD += "model, x = Model().eval(), torch.randn(2, 8)\n"
EXPORT = "torch.onnx.export(model, (x,), {path!r}, input_names=['x'], dynamic_axes={{'x': {{1: 'n'}}}}, dynamo=False)\n"


def kinds(verification):
    return [fault.kind for fault in verification.faults]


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
