"""What the rules' tests share: fix a source text, load it, export it."""

import ast
import io
import linecache
import sys
import tempfile
import textwrap
import types
import warnings
from itertools import count
from pathlib import Path

from exportable import engine
from exportable.config.settings import Settings
from exportable.project import Project

HEADER = "import torch\nimport torch.nn.functional as F\nfrom torch import nn\n\n\n"
_NOWHERE = Path(tempfile.gettempdir()).resolve() / "exportable-tests-in-memory"
_numbers = count()
_helper_files = {}


def model(forward, init="", arguments="x", above=""):
    """The source of a `Model` with this body of `forward`, and of `__init__`."""

    def body(text):
        return textwrap.indent(textwrap.dedent(text).strip("\n").rstrip(), " " * 8) + "\n"

    constructor = f"    def __init__(self):\n        super().__init__()\n{body(init)}\n" if init else ""
    above = textwrap.dedent(above).strip() + "\n\n\n" if above else ""
    return f"{HEADER}{above}class Model(nn.Module):\n{constructor}    def forward(self, {arguments}):\n{body(forward)}"


def project(files, **settings):
    """A project in memory, from one source text (as `model.py`) or from a dict of them by path."""
    files = files if isinstance(files, dict) else {"model.py": files}
    contents = {_NOWHERE / name: text.encode() if isinstance(text, str) else text for name, text in files.items()}
    return Project(sorted(contents), contents, Settings(root=_NOWHERE, cache=False, **settings))


def findings(files, rule=None, **settings):
    checked = engine.check(project(files, **({"select": (rule,)} if rule else {}), **settings))
    assert checked.problems == []
    return checked.findings


def fixed_files(files, rule=None, **settings):
    """Every file after `fix`, by path. Also requires that a second run changes nothing."""
    settings |= {"select": (rule,)} if rule else {}
    result = engine.fix(project(files, **settings))
    assert result.problems == []
    after = {path.relative_to(_NOWHERE).as_posix(): data for path, data in result.project.contents.items()}
    assert engine.fix(project(after, **settings)).project.changes == {}
    return after


def fixed(source, rule=None, **settings):
    """One source text after `fix`. A helper file, if the fix adds one, is remembered for `load`."""
    files = fixed_files(source, rule, **settings)
    text = files.pop("model.py").decode()
    remember_helper_files(files)
    return text


def remember_helper_files(files):
    _helper_files.update(files)


def load(source):
    """A source text as a module that TorchScript and the exporters can read."""
    for name, data in _helper_files.items():
        _module(Path(name).stem, data.decode())
    return _module(f"model_{next(_numbers)}", source)


def _module(name, source):
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = filename = str(_NOWHERE / f"{name}.py")
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    exec(compile(ast.parse(source), filename, "exec"), module.__dict__)
    return module


def build(source, *args, **keywords):
    """Its `Model`, in eval mode, with the same weights each time."""
    import torch

    cls = load(source).Model
    torch.manual_seed(0)
    return cls(*args, **keywords).eval()


def export(module, example, axes, exporter="torchscript", **options):
    """The graph, and the TracerWarnings in the model's own source. `axes` has `{axis: name}` for each input."""
    import onnx
    import torch

    names = [f"input_{index}" for index in range(len(example))]
    options = {"opset_version": 18, "input_names": names, **options}
    arguments = tuple(tensor.clone() for tensor in example)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        if exporter == "dynamo":
            shapes = tuple(dict.fromkeys(dynamic, torch.export.Dim.DYNAMIC) for dynamic in axes)
            program = torch.onnx.export(module, arguments, dynamo=True, dynamic_shapes=shapes, verbose=False, **options)
            graph = program.model_proto
        else:
            file = io.BytesIO()
            dynamic = dict(zip(names, axes, strict=True))
            torch.onnx.export(module, arguments, file, dynamo=False, dynamic_axes=dynamic, **options)
            graph = onnx.load_from_string(file.getvalue())
    own = [w for w in caught if w.category.__name__ == "TracerWarning" and w.filename.startswith(str(_NOWHERE))]
    return graph, own


def operators(graph):
    """The operator types of a model or graph, subgraphs included."""
    nodes = getattr(graph, "graph", graph).node
    inner = [attribute.g for node in nodes for attribute in node.attribute if attribute.HasField("g")]
    return {node.op_type for node in nodes}.union(*map(operators, inner))


def export_fault(module, inputs, axes, exporter="torchscript", forbid=(), reference=None, quiet=False, **options):
    """What is wrong with the export from `inputs[0]`, when ONNX Runtime runs all of `inputs`; None if nothing.

    `reference` gives the right outputs, by default the module itself. With `quiet` a TracerWarning is a fault too.
    """
    import onnxruntime
    import torch
    from torch.utils._pytree import tree_leaves

    with torch.no_grad():
        expected = [tree_leaves((reference or module)(*(t.clone() for t in arguments))) for arguments in inputs]
    try:
        graph, tracer_warnings = export(module, inputs[0], axes, exporter, **options)
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads, settings.log_severity_level = 1, 4
        session = onnxruntime.InferenceSession(graph.SerializeToString(), settings, ["CPUExecutionProvider"])
        for arguments, wanted in zip(inputs, expected, strict=True):
            feed = {each.name: arguments[int(each.name.rpartition("_")[2])].numpy() for each in session.get_inputs()}
            got = [torch.from_numpy(output) for output in session.run(None, feed)]
            torch.testing.assert_close(got, [torch.as_tensor(w) for w in wanted], rtol=1e-3, atol=1e-4, equal_nan=True)
    except Exception as error:
        return f"{type(error).__name__}: {error}"[:600]
    if found := operators(graph) & set(forbid):
        return f"the graph holds {sorted(found)}"
    return f"TracerWarning at line {tracer_warnings[0].lineno}" if quiet and tracer_warnings else None
