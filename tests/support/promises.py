"""What every rewrite promises, checked by running the source before and after it."""

import ast
import copy
import pickle
import runpy
import tempfile
import warnings
from functools import partial
from pathlib import Path

import torch
from torch.utils._pytree import tree_leaves, tree_structure

from support import build
from support.exports import export, export_fault


def broken_promises(before, after, inputs, axes, exporters=("torchscript",), compiled=False, **options):
    """Each thing that worked with the source `before`, and works otherwise or not at all with `after`.

    Both define `Model`. `compiled` also tries `torch.compile`, which is slow to import. `options` go to the export.
    """
    if before == after:
        return []
    ast.parse(after, feature_version=(3, 6))
    uses = {
        "eager": lambda source: _calls(build(source), inputs),
        "training": lambda source: _calls(build(source).train(), inputs),
        "gradients": lambda source: _gradients(build(source), inputs),
        "script": lambda source: _calls(torch.jit.script(build(source)), inputs),
        "trace": lambda source: _calls(
            torch.jit.trace(build(source), _copies(inputs[0]), check_trace=False), inputs[:1]
        ),
        "fx": lambda source: _calls(torch.fx.symbolic_trace(build(source)), inputs),
        "pickle": lambda source: _calls(copy.deepcopy(pickle.loads(pickle.dumps(build(source)))), inputs),
        "load by path": lambda source: _calls(_loaded_by_path(source), inputs),
    }
    if compiled:
        uses["compile"] = lambda source: _calls(_compiled(build(source)), inputs[:1])
    broken = [f"{name}: {how}" for name, use in uses.items() if (how := _difference(use, before, after))]
    for exporter in exporters:
        exported = partial(_calls_after_an_export, inputs=inputs, axes=axes, exporter=exporter, options=options)
        if how := _difference(exported, before, after, expected=uses["eager"]):
            broken.append(f"eager after {exporter}: {how}")
        for name, given, dynamic in ("fixed", inputs[:1], [{}] * len(axes)), ("dynamic", inputs, axes):
            fault = partial(_fault, reference=before, inputs=given, axes=dynamic, exporter=exporter, options=options)
            if (new := fault(after)) and ((old := fault(before)) is None or (old.kind, new.kind) == ("wrong", "fails")):
                broken.append(f"{exporter} with {name} axes: {new}")
    return broken


def _difference(use, before, after, expected=None):
    """How `after` fails to give what `before` does. The original is asked only if that has to be known."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            wanted = (expected or use)(before)
        except Exception:
            return ""  # Code that could not run may start to.
        try:
            torch.testing.assert_close(use(after), wanted, equal_nan=True)
        except Exception as error:
            if expected is None or not _difference(lambda _: use(before), before, before, lambda _: wanted):
                return f"{type(error).__name__}: {error}"[:400]
    return ""


def _copies(arguments):
    return tuple(tensor.clone() for tensor in arguments)


def _calls(module, inputs):
    """All that a caller sees: outputs and their containers, aliasing, writes to the inputs, and the state."""
    seen = []
    for arguments in map(_copies, inputs):
        torch.manual_seed(0)
        with torch.no_grad():
            output = module(*arguments)
        leaves = [leaf for leaf in tree_leaves(output) if leaf is not None]
        assert all(type(leaf) in (torch.Tensor, torch.nn.Parameter, int, float, bool) for leaf in leaves), leaves
        shared = [_memory(leaf) == _memory(given) for leaf in leaves if torch.is_tensor(leaf) for given in arguments]
        kinds = f"{tree_structure(output)} {[type(leaf).__name__ for leaf in leaves]}"
        seen.append({kinds: leaves, "aliases": shared, "inputs": arguments})
    return [*seen, dict(module.state_dict())]


def _memory(tensor):
    return tensor.untyped_storage().data_ptr() if tensor.numel() else object()


def _gradients(module, inputs):
    given = [tensor.clone().requires_grad_(tensor.is_floating_point()) for tensor in inputs[0]]
    sources = [tensor for tensor in (*given, *module.parameters()) if tensor.requires_grad]
    outputs = [leaf for leaf in tree_leaves(module(*_copies(given))) if getattr(leaf, "requires_grad", False)]
    return torch.autograd.grad(sum(leaf.abs().square().sum() for leaf in outputs), sources, materialize_grads=True)


def _loaded_by_path(source):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "model.py")).write_text(source)
        namespace = runpy.run_path(str(path))
    torch.manual_seed(0)
    return namespace["Model"]().eval()


def _compiled(module):
    torch.compiler.reset()
    return torch.compile(module, backend="eager")


def _calls_after_an_export(source, inputs, axes, exporter, options):
    module = build(source)
    try:
        export(module, inputs[0], axes, exporter, **options)
    except Exception:
        module = build(source)  # An export that fails promises nothing.
    return _calls(module, inputs)


def _fault(source, reference, inputs, axes, exporter, options):
    try:
        return export_fault(build(source), inputs, axes, exporter, reference=build(reference), **options)
    except Exception:
        return None  # The original does not run.
