"""The one way in which tests export a module or a function, and run its graph."""

import contextlib
import functools
import importlib
import io
import sys
import warnings

import onnx
import onnxruntime
import torch
from torch.utils._pytree import tree_flatten


@functools.cache
def _share_translations():
    """torch builds its tables of operators anew for each export, which is most of the time of a small one."""
    registry = importlib.import_module("torch.onnx._internal.exporter._registration").ONNXRegistry
    registry.from_torchlib = staticmethod(functools.cache(registry.from_torchlib))
    with contextlib.suppress(AttributeError):
        utilities = importlib.import_module("torch._export.utils")
        utilities._materialize_cpp_cia_ops = functools.cache(utilities._materialize_cpp_cia_ops)


class Fault(str):
    """What went wrong. Its `kind` is fails (to export or to load), wrong (or the graph raises), forbidden or warns."""

    def __new__(cls, kind, detail):
        fault = super().__new__(cls, detail)
        fault.kind = kind
        return fault


class Calls(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def used_later(result):
    """Each tensor of a result, after operations for which the exporter must know its rank and type.

    A helper's graph can be right by itself, and still hide those from the rest of a model.
    """
    tensors = [leaf for leaf in tree_flatten(result)[0] if torch.is_tensor(leaf)]
    return [torch.stack([tensor, tensor]).transpose(0, -1).type_as(tensor) for tensor in tensors]


class UsedLater(torch.nn.Module):
    """A model whose results go through `used_later`."""

    def __init__(self, inner):
        super().__init__()
        self.inner, self.training = inner, inner.training

    def forward(self, *inputs):
        return used_later(self.inner(*inputs))


def export(module, example, axes, exporter="torchscript", **options):
    """The graph, and the TracerWarnings outside torch. `axes` has `{axis: name}` for each input."""
    module = module if isinstance(module, torch.nn.Module) else Calls(module).eval()
    names = [f"input_{index}" for index in range(len(example))]
    options = {"opset_version": 18, "input_names": names, **options}
    arguments = tuple(tensor.clone() for tensor in example)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        if exporter == "dynamo":
            _share_translations()
            for recurrent in (torch.ops.aten.lstm.input, torch.ops.aten.gru.input):
                recurrent._dispatch_cache.clear()  # an export leaves a kernel here that pins the next one's length
            shapes = tuple(dict.fromkeys(dynamic, torch.export.Dim.DYNAMIC) for dynamic in axes)
            shapes = (shapes,) if isinstance(module, (Calls, UsedLater)) else shapes
            program = torch.onnx.export(module, arguments, dynamo=True, dynamic_shapes=shapes, verbose=False, **options)
            graph = program.model_proto
        else:
            file = io.BytesIO()
            dynamic = dict(zip(names, axes, strict=True))
            torch.onnx.export(module, arguments, file, dynamo=False, dynamic_axes=dynamic, **options)
            graph = onnx.load_from_string(file.getvalue())
    installed = tuple(path for path in sys.path if path.endswith("-packages"))
    return graph, [w for w in caught if w.category.__name__ == "TracerWarning" and not w.filename.startswith(installed)]


def session(graph):
    """A function from the model's arguments to the graph's outputs."""
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = 1, 4
    loaded = onnxruntime.InferenceSession(graph.SerializeToString(), settings, ["CPUExecutionProvider"])

    def outputs(*arguments):
        feed = {each.name: arguments[int(each.name.split("_")[1])].detach().numpy() for each in loaded.get_inputs()}
        return [torch.from_numpy(output) for output in loaded.run(None, feed)]

    return outputs


def operators(graph):
    """The operator types of a model or graph, subgraphs included."""
    nodes = getattr(graph, "graph", graph).node
    inner = [attribute.g for node in nodes for attribute in node.attribute if attribute.HasField("g")]
    return {node.op_type for node in nodes}.union(*map(operators, inner))


def export_fault(module, inputs, axes, exporter="torchscript", forbid=(), reference=None, quiet=False, **options):
    """The `Fault` of the export from `inputs[0]`, when ONNX Runtime runs all of `inputs`; None if it has none.

    `reference` gives the right outputs, by default the module itself. With `quiet` a TracerWarning is a fault too.
    """
    with torch.no_grad():
        expected = [tree_flatten((reference or module)(*(t.clone() for t in arguments)))[0] for arguments in inputs]
    kind = "fails"
    try:
        graph, tracer_warnings = export(module, inputs[0], axes, exporter, **options)
        outputs, kind = session(graph), "wrong"
        for arguments, wanted in zip(inputs, expected, strict=True):
            wanted = [torch.as_tensor(each) for each in wanted]
            torch.testing.assert_close(outputs(*arguments), wanted, rtol=1e-3, atol=1e-4, equal_nan=True)
    except Exception as error:
        cause = error.__cause__ if kind == "fails" and error.__cause__ else error
        return Fault(kind, f"{type(cause).__name__}: {cause} {cause.__cause__ or ''}"[:1000])
    if found := operators(graph) & set(forbid):
        return Fault("forbidden", f"the graph holds {sorted(found)}")
    return Fault("warns", f"TracerWarning at line {tracer_warnings[0].lineno}") if quiet and tracer_warnings else None


def graph_of(function, example, opset=16, dynamo=False, axes=None, **options):
    """Export with every axis dynamic, or those listed for each input. A TracerWarning is an error."""
    axes = axes or [range(tensor.dim()) for tensor in example]
    named = [{axis: f"size_{index}_{axis}" for axis in some} for index, some in enumerate(axes)]
    exporter = "dynamo" if dynamo else "torchscript"
    graph, tracer_warnings = export(function, example, named, exporter, opset_version=opset, **options)
    assert not tracer_warnings, tracer_warnings[0]
    return graph


def run(graph, inputs):
    return session(graph)(*inputs)[0]


def assert_exports(function, reference, inputs, **options):
    """Export at the first inputs, and require the reference's result at all of them."""
    graph = graph_of(function.eval() if isinstance(function, torch.nn.Module) else function, inputs[0], **options)
    for given in inputs:
        torch.testing.assert_close(run(graph, given), reference(*given).detach(), atol=2e-4, rtol=2e-4)
    return graph
