"""What the deformable convolution wrapper costs in ONNX Runtime, as a multiple of the native DeformConv operator.

    python benchmarks/deform_conv.py [--threads 1]

Both graphs have dynamic batch, height and width. Each figure is the least time out of alternating runs.
"""

import argparse
import io
import time
import warnings

import numpy as np
import onnxruntime
import torch
from onnx import TensorProto, helper, numpy_helper

from exportable_rules.helpers.deform_conv import _deform_conv

RUNS = 60
LAYERS = [  # channels, side, offset groups
    (512, 20, 1),
    (256, 40, 1),
    (128, 80, 1),
    (128, 160, 1),
    (64, 128, 1),
    (64, 64, 8),
    (64, 180, 8),
]
INPUTS = ["x", "offset", "mask"]


class Wrapped(torch.nn.Module):
    def __init__(self, weight, groups):
        super().__init__()
        self.weight, self.groups = torch.nn.Parameter(weight), groups

    def forward(self, x, offset, mask):
        return _deform_conv(x, offset, self.weight, None, 1, 1, 1, mask, self.groups, flat=True)


def wrapper_graph(weight, groups, inputs):
    file = io.BytesIO()
    options = {"input_names": INPUTS, "dynamic_axes": {name: [0, 2, 3] for name in INPUTS}, "opset_version": 16}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(Wrapped(weight, groups), inputs, file, dynamo=False, **options)
    return file.getvalue()


def native_graph(weight, groups):
    node = helper.make_node("DeformConv", ["x", "w", "offset", "", "mask"], ["y"], pads=[1] * 4, offset_group=groups)
    *inputs, output = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [None] * 4) for name in [*INPUTS, "y"])
    graph = helper.make_graph([node], "native", inputs, [output], [numpy_helper.from_array(weight.numpy(), "w")])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9).SerializeToString()


def milliseconds(session, feed):
    start = time.perf_counter()
    session.run(None, feed)
    return (time.perf_counter() - start) * 1000


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    torch.manual_seed(0)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = parser.parse_args().threads
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or one session's threads slow the other's
    print(f"torch {torch.__version__}, ONNX Runtime {onnxruntime.__version__}\n")
    print("| channels | map | offset groups | native, ms | wrapper, ms | ratio |\n" + "| ---: " * 6 + "|")
    for channels, side, groups in LAYERS:
        weight = torch.randn(channels, channels, 3, 3) / channels
        x, offset = (torch.randn(1, depth, side, side) for depth in (channels, 18 * groups))
        inputs = x, offset, torch.rand(1, 9 * groups, side, side)
        feed = {name: tensor.numpy() for name, tensor in zip(INPUTS, inputs, strict=True)}
        graphs = native_graph(weight, groups), wrapper_graph(weight, groups, inputs)
        sessions = [onnxruntime.InferenceSession(graph, options) for graph in graphs]
        np.testing.assert_allclose(*(session.run(None, feed)[0] for session in sessions), atol=1e-3)
        native, wrapper = np.min([[milliseconds(session, feed) for session in sessions] for _ in range(RUNS)], 0)
        print(f"| {channels} | {side}x{side} | {groups} | {native:.1f} | {wrapper:.1f} | {wrapper / native:.2f} |")


if __name__ == "__main__":
    main()
