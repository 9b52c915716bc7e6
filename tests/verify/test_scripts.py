"""Export scripts run unedited, and leave the user's files as they were."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

from exportable.report import verdict as render

SCALED = {"forward": "return self.layer(x)", "init": "self.layer = nn.Linear(8, 300)"}


def test_arguments_main_block_and_path_tricks(repo):
    repo.write(
        "lib/nets.py", "import torch\n\nclass Net(torch.nn.Module):\n    def forward(self, x):\n        return x * 2\n"
    )
    repo.write(
        "tools/to onnx.py",
        """
        import argparse, os, sys
        sys.path.insert(0, os.path.join(os.path.dirname(__file__), "..", "lib"))
        import torch
        from nets import Net
        from torch.onnx import export

        if __name__ == "__main__":
            parser = argparse.ArgumentParser()
            parser.add_argument("--size", type=int, required=True)
            example = torch.randn(parser.parse_args().size)
            export(Net(), example, f="a.onnx", input_names=["x"], dynamic_axes={"x": [0]}, dynamo=False)
        """,
    )
    verification = repo.verify(script="python 'tools/to onnx.py' --size 5")
    assert verification.confirmed
    assert verification.exports[0].probes[0].sizes == {"x_0": 5}


@pytest.mark.parametrize("dynamo", [False, True])
def test_nested_keyword_and_unused_inputs(repo, dynamo):
    forward = "return {'sum': pair[0] - pair[1] * gain, 'more': (None, [extra['a'] + shift])}"
    repo.model(forward, arguments="unused, pair, extra=None, shift=None, gain=2.0")
    keywords = "{'shift': torch.randn(3), 'extra': {'a': torch.randn(3)}}"
    example = "(torch.randn(3), [torch.randn(3), torch.randn(3)])"
    (export,) = repo.script(example, {}, (), f"kwargs={keywords}, dynamo={dynamo}").verify().exports
    assert {probe.outcome for probe in export.probes} == {"right"}
    # The TorchScript exporter makes an input of `gain`.
    assert [fault.kind for fault in export.faults] == ([] if dynamo else ["extra-input"])


def test_dynamic_shapes_give_names_and_bounds(repo):
    repo.model("return x[:, ::2] + y", arguments="x, y").write(
        "export.py",
        """
        import torch
        from model import Model

        half = torch.export.Dim("half", min=2, max=20)
        shapes = {"x": {1: 2 * half}, "y": (None, half)}
        program = torch.onnx.export(Model().eval(), (torch.randn(2, 8), torch.randn(2, 4)), dynamic_shapes=shapes)
        program.save("model.onnx")
        """,
    )
    before = repo.files()
    verification = repo.verify()
    assert verification.confirmed
    assert verification.notes == ()
    (export,) = verification.exports
    assert export.limits == {"half": "2:20"}
    assert {2, 20} <= {probe.sizes["half"] for probe in export.probes if probe.outcome == "right"}
    assert repo.files() == before


def test_every_export_call_is_judged_and_the_users_graph_is_spared(repo):
    repo.model("return x * (float(x.shape[0]) if self.frozen else 2)").write("model.onnx", "the user's own")
    repo.write(
        "export.py",
        """
        import os, subprocess
        import onnx, onnxruntime, torch
        from model import Model

        os.remove("model.onnx")
        for Model.frozen in (False, True):
            options = dict(input_names=["x"], dynamic_axes={"x": {0: "n"}}, dynamo=False)
            torch.onnx.export(Model(), torch.randn(3), "model.onnx", **options)
            onnx.checker.check_model("model.onnx")
            onnx.save(onnx.load("model.onnx"), "model.onnx")
            onnxruntime.InferenceSession("model.onnx")
        subprocess.run("echo simplified > model.onnx", shell=True)
        """,
    )
    before = repo.files()
    verification = repo.verify()
    assert [export.confirmed for export in verification.exports] == [True, False]
    assert not verification.confirmed
    assert repo.files() == before


def test_a_scripted_model_keeps_its_branches(repo):
    repo.script(model="torch.jit.script(model)").model("if x.size(1) > 8:\n    x = x + 1\nreturn x * 2")
    assert repo.verify().confirmed


@pytest.mark.skipif(torch.cuda.is_available(), reason="nothing is redirected where there is a GPU")
def test_a_script_for_the_gpu_runs_on_the_cpu(repo):
    forward = "return x + torch.ones(8, device='cuda:0') + torch.arange(8).cuda() + self.shift.to('cuda')"
    repo.model(forward, init="self.shift = torch.cuda.FloatTensor(8).fill_(1)").write(
        "export.py",
        """
        import io, torch
        from model import Model

        torch.cuda.set_device(0)
        checkpoint = io.BytesIO()
        torch.save(torch.ones(1), checkpoint)
        checkpoint.seek(0)
        torch.load(checkpoint, map_location="cuda")
        model = torch.nn.DataParallel(Model().to(torch.device("cuda"))).cuda()
        x = torch.randn(2, 8, device="cuda").type("torch.cuda.FloatTensor")
        torch.onnx.export(model.module, x, "a.onnx", dynamo=False)
        """,
    )
    verification = repo.verify()
    assert verification.confirmed
    assert "CPU" in verification.notes[0]


def test_a_model_needs_no_script(repo):
    repo.model("return x * float(x.shape[1])")
    request = {"model": "model:Model()", "exporter": "torchscript"}
    assert repo.verify(inputs=("x:float32[batch=2,8]",), **request).confirmed
    assert not repo.verify(inputs=("x:float32[2,length=8]",), **request).confirmed


@pytest.mark.parametrize("dynamo", [False, True])
def test_output_keeps_the_confirmed_graph_with_its_weights(repo, tmp_path, dynamo):
    repo.script(axes={"x": {0: "batch"}}, options=f"dynamo={dynamo}").model(**SCALED)
    path = tmp_path / "kept.onnx"
    assert repo.verify(output=path).outputs == (path,)
    assert not any(node.doc_string for node in onnx.load(path).graph.node)
    assert onnxruntime.InferenceSession(path).run(None, {"x": np.ones((5, 8), "f")})[0].shape == (5, 300)


def test_output_is_not_written_for_a_wrong_graph(repo, tmp_path):
    assert repo.model("return x * len(x)").verify(output=tmp_path / "kept.onnx").outputs == ()
    assert not (tmp_path / "kept.onnx").exists()


def test_without_fork_each_job_gets_a_process(cold_repo, monkeypatch):
    monkeypatch.setenv("EXPORTABLE_NO_FORK", "1")
    forward = "self.calls += 1\nassert x.isfinite().all()\nreturn x * float(x.shape[1])"
    guided = cold_repo.model(forward, init="self.calls = 1").fix()
    assert guided.fixed
    assert guided.confirmed


def test_every_rendering_names_the_line(repo, monkeypatch):
    from rich.console import Console

    monkeypatch.chdir(repo.root)
    verification = repo.model("y = x[:, :]\nreturn y * float(x.shape[1])").verify()
    assert render.concise_lines(verification)[0].startswith("model.py:9:")
    data = json.loads(json.dumps(render.as_json(verification)))
    assert (data["confirmed"], data["exports"][0]["faults"][0]["places"][0]["line"]) == (False, 9)
    console = Console(record=True, width=100)
    render.show_verification(console, verification)
    text = console.export_text()
    assert "return y * float(x.shape[1])" in text
    assert text.splitlines()[-1].startswith("Not confirmed: 1 fault.")
