"""What counts is the file that the script ends with, whichever process exports it."""

import onnx
import pytest

from support import posix_only

HEAD = """\
import multiprocessing, os, subprocess, sys
import onnx, torch
from model import Model

def export(path="net.onnx", **options):
    options = {"input_names": ["x"], "dynamic_axes": {"x": {0: "n"}}, "dynamo": False, **options}
    torch.onnx.export(Model().eval(), (torch.randn(2, 8),), path, **options)

"""
LAYER = {"forward": "return self.layer(x).relu()", "init": "self.layer = nn.Linear(8, 300)"}
FROZEN = "return x.view(int(x.shape[0]), 2, 4) * 2"


def script(repo, body):
    return repo.write("net.onnx", "the user's own").write("export.py", HEAD + body)


@pytest.mark.parametrize(
    "start",
    [
        pytest.param("multiprocessing.get_context('fork').Process(target=export).start()", marks=posix_only),
        "multiprocessing.get_context('spawn').Pool(1).apply(export)",
        "export() if sys.argv[1:] else subprocess.run([sys.executable, __file__, '1'], env={'PYTHONPATH': '.'})",
    ],
    ids=["fork", "spawn", "subprocess"],
)
def test_an_export_in_a_child_process_is_judged(repo, start):
    main = f"if __name__ == '__main__':\n    sys.argv[1:] or export('fixed.onnx', dynamic_axes=None)\n    {start}\n"
    files = script(repo.model(FROZEN), main).files()
    verification = repo.verify()
    assert [export.confirmed for export in verification.exports] == [True, False]
    assert FROZEN in repo.blamed(verification)
    assert repo.files() == files


def test_a_child_whose_main_file_holds_the_model_sees_its_fixes(repo):
    child = (repo.model(FROZEN).root / "model.py").read_text() + HEAD.replace("from model import Model", "")
    repo.write("model.py", child + "export()\n")
    guided = repo.write("export.py", "import os, sys\nos.system(f'{sys.executable} model.py')").fix(minimal=True)
    assert guided.fixed
    assert guided.confirmed


@pytest.mark.parametrize(
    "load",
    [
        "import runpy\nModel = runpy.run_path('model.py')['Model']",
        "import importlib.util as u\ns = u.spec_from_file_location('m', 'model.py')\nm = u.module_from_spec(s)\n"
        "s.loader.exec_module(m)\nModel = m.Model",
    ],
    ids=["run_path", "spec"],
)
def test_source_that_is_loaded_by_path_sees_its_fixes(repo, load):
    repo.model(FROZEN).write("export.py", HEAD.replace("from model import Model", load) + "export()")
    guided = repo.fix()
    assert guided.fixed
    assert guided.confirmed


def test_simplifying_a_graph_with_external_weights(repo, tmp_path):
    pytest.importorskip("onnxsim")
    body = "import onnxsim\nexport(dynamo=True)\nassert os.path.exists('net.onnx.data')\n"
    body += "small, ok = onnxsim.simplify('net.onnx')\nsmall.doc_string = 'small'\nonnx.save(small, 'net.onnx')"
    files = script(repo.model(**LAYER), body).files()
    verification = repo.verify(output=tmp_path / "kept.onnx")
    assert (verification.confirmed, verification.notes) == (True, ())
    assert onnx.load(tmp_path / "kept.onnx").doc_string == "small"
    assert repo.files() == files


@pytest.mark.parametrize(
    "step",
    [
        "m = onnxsim.simplify(m, overwrite_input_shapes={'x': [2, 8]})[0]",
        "m.graph.node[-1].op_type = 'Abs'; onnx.save(m, 'net.onnx')",
    ],
)
def test_the_step_that_spoils_the_graph_is_named(repo, step):
    pytest.importorskip("onnxsim")
    body = f"import onnxsim\nexport()\nm = onnx.shape_inference.infer_shapes(onnx.load('net.onnx'))\n{step}\n"
    body += "m = onnx.shape_inference.infer_shapes(m)\nonnx.save(m, 'last.onnx')"
    verification = script(repo.model(**LAYER), body).verify()
    assert {(fault.kind, fault.places[0].code) for fault in verification.faults} == {("spoiled-later", step)}


def test_another_program_that_spoils_the_graph_is_named(repo):
    step = "os.system('echo simplified > net.onnx')"
    files = script(repo.model(**LAYER), f"export()\n{step}").files()
    assert repo.blamed(repo.verify()) == [step]
    assert repo.files() == files


@pytest.mark.parametrize(("forward", "is_right"), [(LAYER["forward"], True), ("return self.layer(x) * 1e6", False)])
def test_half_precision_gets_its_own_tolerance(repo, forward, is_right):
    body = "from onnxruntime.transformers.float16 import convert_float_to_float16\nexport()\n"
    body += "onnx.save(convert_float_to_float16(onnx.load('net.onnx')), 'half.onnx')"
    verification = script(repo.model(forward, init=LAYER["init"]), body).verify()
    assert verification.confirmed == is_right
    assert any("half precision" in note for note in verification.exports[0].notes) == is_right


def test_quantising_is_judged_and_leaves_no_file(repo):
    body = "from onnxruntime.quantization import quantize_dynamic\nexport()\n"
    files = script(repo.model(**LAYER), body + "quantize_dynamic('net.onnx', 'q.onnx', reduce_range=True)").files()
    verification = repo.verify()
    assert verification.confirmed, verification.faults
    assert "quantised" in verification.exports[0].notes[0]
    assert repo.files() == files


@pytest.mark.parametrize(("path", "is_confirmed"), [("net.onnx", False), ("more.onnx", True)])
def test_a_graph_with_other_inputs_is_never_passed_over_in_silence(repo, path, is_confirmed):
    from exportable.report.verdict import verdict

    body = "export()\nm = onnx.load('net.onnx')\n"
    body += f"m.graph.input.append(onnx.helper.make_tensor_value_info('k', 1, [1]))\nonnx.save(m, {path!r})"
    verification = script(repo.model(**LAYER), body).verify()
    assert verification.confirmed == is_confirmed
    assert ("more.onnx was not judged" in verdict(verification)) == is_confirmed
