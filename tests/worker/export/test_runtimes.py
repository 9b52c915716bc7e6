"""OpenVINO, ONNX Runtime's providers and optimisation levels, and half precision."""

import subprocess
import sys

import numpy as np
import onnx.parser
import onnxruntime
import pytest

from exportable.errors import ExportableError
from exportable.report.verdict import verdict
from exportable.worker.export.sessions import open_session
from exportable.worker.model.serving import Runtime, chosen_runtime

BFLOAT16 = "(torch.randn(2, 8).bfloat16(),)"
# Whether a real optimiser crashes depends on the release and the processor.
CRASHING_OPTIMISER = """
import os, signal, onnxruntime
plain = onnxruntime.InferenceSession
def session(graph, options, **more):
    if int(options.graph_optimization_level) > 1:
        os.kill(os.getpid(), signal.SIGKILL)
    return plain(graph, options, **more)
onnxruntime.InferenceSession = session
"""


def test_openvino_runs_the_probes_of_a_guided_fix(repo):
    result = repo.model("return x[:, : int(x.shape[1] / 2)].sigmoid()").fix("openvino")
    assert repo.blamed(result.before) == ["return x[:, : int(x.shape[1] / 2)].sigmoid()"]
    assert [finding.rule for finding in result.fixed] == ["size-cast"]
    assert verdict(result.after).startswith("Confirmed: OpenVINO matches")
    assert "openvino" in result.after.versions


def test_what_only_openvino_refuses_leads_to_its_line(repo):
    repo.model("y = x[:, :, None] * x[:, None] + torch.eye(8)\nreturn torch.linalg.det(y / 4)")
    (fault,) = repo.script(axes={"x": {0: "batch"}}).verify("openvino").faults
    assert fault.kind == "does-not-load"
    assert fault.message.startswith("OpenVINO cannot load the graph: No conversion rule found for operations: Det")
    assert fault.places[0].code == "return torch.linalg.det(y / 4)"
    assert "ONNX Runtime is right" in fault.advice


def test_openvino_is_imported_without_its_telemetry(tmp_path):
    """The package that would send is shadowed by one that ends the process."""
    (tmp_path / "openvino_telemetry.py").write_text("raise SystemExit('telemetry was imported')")
    code = (
        "import sys, unittest.mock; sys.modules['torch'] = unittest.mock.Mock()\n"
        "from exportable.worker.export.openvino_session import import_openvino\n"
        "import_openvino().Core()"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


@pytest.mark.parametrize("name", ["cuda", "CUDA", "CUDAExecutionProvider"])
def test_a_provider_has_a_short_name(name):
    assert chosen_runtime("onnxruntime", name, None).name == "ONNX Runtime on CUDAExecutionProvider"


@pytest.mark.parametrize(
    ("target", "provider", "message"),
    [
        ("onnxruntime", "cann", "has no CANNExecutionProvider here, only .*CPUExecutionProvider"),
        ("onnxruntime", "nonsense", "has no nonsense here"),
        ("openvino", "cpu", "do not go with --target openvino"),
    ],
)
def test_a_provider_that_is_missing_is_an_error(repo, target, provider, message):
    with pytest.raises(ExportableError, match=message):
        repo.model("return x + 1").verify(target, provider=provider)


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_provider_that_does_not_start_is_not_replaced_by_the_cpu():
    graph = onnx.parser.parse_model('<ir_version: 7, opset_import: ["" : 13]> g (float x) => (float y) { y = Relu(x) }')
    with pytest.raises(RuntimeError, match="CANNExecutionProvider"):
        open_session(graph.SerializeToString(), Runtime(provider="CANNExecutionProvider"))


@pytest.mark.skipif("AzureExecutionProvider" not in onnxruntime.get_available_providers(), reason="needs that provider")
def test_a_provider_that_leaves_every_node_to_the_cpu_confirms_nothing(repo):
    """This one has no kernel for a standard operator, so it does nothing."""
    (fault,) = repo.model("return x.sin()").verify(provider="azure").faults
    assert fault.kind == "untested"
    assert "ran none of the graph's nodes (1 on CPUExecutionProvider)" in fault.message


@pytest.mark.skipif(sys.platform != "linux", reason="only a fork outlives a crash")
def test_a_crash_of_the_optimiser_is_named_with_the_level_that_works(repo):
    repo.model("return x.sin()").script("(torch.randn(2, 8).half(),)")
    repo.write("export.py", CRASHING_OPTIMISER + (repo.root / "export.py").read_text())
    (fault,) = repo.verify().faults
    assert fault.message == "ONNX Runtime cannot load the graph: it crashed (SIGKILL)"
    assert "ORT_ENABLE_BASIC`: that was tried" in fault.advice
    assert verdict(repo.verify(optimization="basic")).startswith("Confirmed: ONNX Runtime at optimisation level basic")


def test_bfloat16_gets_a_next_step_that_works(repo):
    repo.model("return (x @ x.T).exp()").script(BFLOAT16)
    (fault,) = repo.verify().faults
    assert fault.kind == "does-not-load"
    assert "model.float()" in fault.advice
    assert "--target openvino" in fault.advice
    assert repo.model("return x.T * x.T").verify("openvino").confirmed


@pytest.mark.parametrize("target", ["onnxruntime", "openvino"])
@pytest.mark.parametrize("shape", [(2, 3), (0, 3)])
def test_bfloat16_goes_in_and_out(target, shape):
    text = '<ir_version: 8, opset_import: ["" : 17]> g (bfloat16[n, 3] x) => (bfloat16[3, n] y) { y = Transpose(x) }'
    session = open_session(onnx.parser.parse_model(text).SerializeToString(), Runtime(target))
    x = np.arange(np.prod(shape), dtype=np.float32).reshape(shape) * -(2.0**40)
    np.testing.assert_array_equal(session.run(None, {"x": x})[0], x.T)
