"""A sample as the source of a model, and what the rules make of that."""

from __future__ import annotations

import ast
import linecache
import math
import types
from itertools import count
from pathlib import Path
from typing import Any

import torch
import torchvision

from exportable import engine
from exportable.config.settings import Settings
from exportable.facts.observed import FileRun, Observations, Seen
from exportable.finding import Finding
from exportable.project import Project
from samples import Sample

MODEL = """\
import torch
import torch.nn.functional as F
{imports}from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = {layer}

    def forward(self{parameters}):
        {body}
"""
_numbers = count()


def literal(value: Any, names: list[str]) -> str:
    """Tensors become parameters, which are added to `names`."""
    if isinstance(value, torch.Tensor):
        names.append(f"x{len(names)}")
        return names[-1]
    if isinstance(value, list | tuple):
        items = [literal(item, names) for item in value]
        if isinstance(value, list):
            return f"[{', '.join(items)}]"
        return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"
    return f"float('{value}')" if isinstance(value, float) and not math.isfinite(value) else repr(value)


def arguments(args: Any, kwargs: dict[str, Any], names: list[str]) -> list[str]:
    return [literal(each, names) for each in args] + [f"{key}={literal(each, names)}" for key, each in kwargs.items()]


def call_of(name: str, sample: Sample, names: list[str]) -> str:
    name, given = name.partition("/")[0], arguments(sample.args, sample.kwargs, names)
    if isinstance(sample.function, torch.nn.Module):
        return f"self.layer({', '.join(given)})"
    if "." in name or callable(getattr(torch, name, None)):
        prefix = "" if name.startswith("torchvision") else "torch."
        return f"{prefix}{name}({', '.join(given)})".replace("torch.nn.functional.", "F.")
    if not hasattr(torch.Tensor, name):
        return f"{given[0]}.{name}_({', '.join(given[1:])})"
    if callable(getattr(torch.Tensor, name)):
        return f"{given[0]}.{name}({', '.join(given[1:])})"
    return f"{given[0]}.{name}"


def source_of(name: str, sample: Sample) -> str:
    names: list[str] = []
    body = f"return {call_of(name, sample, names)}"
    is_layer = isinstance(sample.function, torch.nn.Module)
    layer = f"{name.partition('/')[0]}({', '.join(arguments(*sample.made, []))})" if is_layer else None
    imports = "import torchvision\n" if name.startswith("torchvision") else ""
    return MODEL.format(imports=imports, layer=layer, parameters="".join(f", {each}" for each in names), body=body)


def built(source: str, sample: Sample) -> torch.nn.Module:
    module = types.ModuleType(f"sample_{next(_numbers)}")
    filename = f"<{module.__name__}>"
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    exec(compile(source, filename, "exec"), vars(module))
    model = module.Model().eval().requires_grad_(False)
    if isinstance(sample.function, torch.nn.Module):
        model.layer.load_state_dict(sample.function.state_dict())
    return model


def seen(values: list[Any]) -> Seen:
    """What the worker would say of an expression that took these values."""
    first = values[0]
    if isinstance(first, torch.Tensor):
        sizes = tuple(
            each[0] if len(set(each)) == 1 else None for each in zip(*(v.shape for v in values), strict=False)
        )
        axes = frozenset(axis for axis, size in enumerate(sizes) if size is None)
        dtypes = frozenset({str(first.dtype).removeprefix("torch.")})
        return Seen(
            frozenset({"tensor"}), ranks=frozenset({first.dim()}), dtypes=dtypes, sizes=sizes, dynamic_axes=axes
        )
    if isinstance(first, torch.nn.Module):
        classes = tuple(f"{base.__module__}.{base.__qualname__}" for base in type(first).__mro__)
        return Seen(frozenset({"module"}), classes=classes)
    if isinstance(first, list | tuple):
        numbers = all(isinstance(item, int | float) for item in first)
        return Seen(frozenset({"sequence"}), values=(tuple(first),) if numbers else ())
    if isinstance(first, bool | int | float):
        return Seen(frozenset({type(first).__name__}), values=(first,))
    return Seen(frozenset({"none" if first is None else "other"}), values=(first,) if isinstance(first, str) else ())


def observed(source: str, sample: Sample) -> FileRun:
    """A run at both sizes whose fault leads to the one call."""
    constructor, forward = ast.parse(source).body[-1].body
    statement, layer = forward.body[0], constructor.body[-1].value
    runs = [
        {
            "torch": torch,
            "F": torch.nn.functional,
            "self": built(source, sample),
            "torchvision": torchvision,
        }
        | {f"x{index}": tensor.clone() for index, tensor in enumerate(tensors)}
        for tensors in (sample.tensors, sample.at_second_size())
    ]
    found = {
        node: seen([eval(ast.unparse(node), run) for run in runs])
        for node in ast.walk(statement)
        if isinstance(node, ast.expr)
    }
    if isinstance(layer, ast.Call):
        found[layer] = seen([sample.function])._replace(called_with=seen([run["x0"] for run in runs]))
    spans = {(n.lineno, n.col_offset, n.end_lineno, n.end_col_offset): each for n, each in found.items()}
    lines = frozenset({statement.lineno})
    return FileRun(spans, functions=frozenset({forward.lineno}), lines=lines, blamed=lines)


def fixes(source: str, sample: Sample, exporter: str, opset: int, error: str) -> list[tuple[Finding, str]]:
    """Each finding that has a fix, with the source after that fix."""
    path = Path("/census/model.py")
    project = Project({path: source.encode()}, {path: source.encode()}, Settings(root=path.parent, cache=False))
    checked = engine.check(project, Observations(exporter, opset, {path: observed(source, sample)}, error))
    applied = [(finding, engine.apply(project, [finding])) for finding in checked.findings if finding.fix]
    if problems := [problem for each in (checked, *(result for _, result in applied)) for problem in each.problems]:
        raise RuntimeError(problems[0].message)
    return [(finding, result.project.content(path).decode()) for finding, result in applied]
