"""Remembers which module a traced module or an exported program was made from, and how.

What was captured is as frozen as the graph, so the module behind it is the reference.
"""

from __future__ import annotations

import hashlib
import os
from dataclasses import dataclass, replace
from typing import Any, Callable

import torch

from ..export.exporting import Symptoms


@dataclass(frozen=True)
class Capture:
    """One call of `torch.export.export`, `torch.jit.trace` or their like, and the steps from there to some result."""

    function: Callable[..., Any]
    given: dict[str, Any]
    """Its arguments by name, the model first."""
    symptoms: Symptoms
    is_repeatable: bool
    """Whether `repeat` gives what the script made. It cannot, once the script has changed that by hand."""
    steps: tuple[Callable[[Any], Any], ...] = ()
    number: int | None = None
    """That of the export, if the capture was judged as one."""

    @property
    def model(self) -> Any:
        return next(iter(self.given.values()))

    @property
    def is_traced(self) -> bool:
        return self.function.__name__.startswith("trace")

    def repeat(self) -> Any:
        """Captures the model as it now is."""
        result = self.function(**self.given)
        for step in self.steps:
            result = step(result)
        return result


class Captures:
    def __init__(self) -> None:
        self._known: dict[int, tuple[Any, str, Capture | None]] = {}
        """By id: what the script was given, its fingerprint then, and where it came from."""
        self._saved: dict[object, Capture | None] = {}

    def add(self, result: Any, capture: Capture | None) -> None:
        """Remembers which capture a result comes from.

        With no capture, the result is known to come from outside the script.
        """
        self._known[id(result)] = (result, _fingerprint(result), capture)

    def add_step(self, source: Any, step: Callable[[Any], Any], result: Any) -> None:
        capture = self.behind(source)
        self.add(result, capture and replace(capture, steps=(*capture.steps, step)))

    def add_saved(self, program: Any, file: Any) -> None:
        self._saved[_file_key(file)] = self.behind(program)

    def add_loaded(self, program: Any, file: Any) -> None:
        capture = self._saved.get(_file_key(file))
        self.add(program, capture and replace(capture, is_repeatable=False))

    def behind(self, value: Any) -> Capture | None:
        """The capture that a program, a module or an error came from."""
        if id(value) in self._known:
            _, fingerprint, capture = self._known[id(value)]
            if capture and fingerprint != _fingerprint(value):
                return replace(capture, is_repeatable=False)
            return capture
        # A copy, or the result of a pass that is not known here, has the inputs of the program that it came from.
        for earlier, _, capture in reversed(self._known.values()):
            if is_program(value) and is_program(earlier) and _inputs(earlier) == _inputs(value):
                return capture and replace(capture, is_repeatable=False)
        return None


def is_program(value: Any) -> bool:
    return type(value).__name__ == "ExportedProgram"


def is_quantised(value: Any) -> bool:
    """Whether a module has been quantised. Such a module is meant to differ from the one that it came from."""
    graph = value.graph if isinstance(value, torch.fx.GraphModule) else None
    return graph is not None and any("quantize" in str(node.target) for node in graph.nodes)


def own_arguments(program: Any) -> dict[str, Any]:
    """The module, example and axes of a program whose source was not seen, as arguments of an export call."""
    from torch.utils import _pytree

    if program.example_inputs is None:
        raise TypeError("this ExportedProgram holds no example inputs to probe it with; export the module instead")
    args, kwargs = program.example_inputs
    dims: dict[Any, Any] = {}

    def dim(size: Any) -> Any:
        symbol = size.node.expr
        bounds = program.range_constraints.get(symbol)
        if not symbol.is_Symbol or bounds is None:
            return torch.export.Dim.DYNAMIC
        most = int(bounds.upper) if bounds.upper < 2**62 else None
        return dims.setdefault(symbol, torch.export.Dim(str(symbol), min=int(bounds.lower), max=most))

    def axes(value: Any) -> Any:
        sizes = enumerate(value.shape) if isinstance(value, torch.Tensor) else None
        return sizes and {at: dim(size) for at, size in sizes if not str(size).isdecimal()}

    kinds = [spec.kind.name for spec in program.graph_signature.input_specs]
    values = [node.meta.get("val") for node, kind in zip(program.graph.nodes, kinds) if kind == "USER_INPUT"]
    by_position, by_name = _pytree.tree_unflatten(list(map(axes, values)), program.call_spec.in_spec)
    shapes = [*by_position, *by_name.values()]
    return {"model": program.module(), "args": args, "kwargs": kwargs, "dynamic_shapes": shapes}


def _fingerprint(value: Any) -> str:
    """Changes when a pass changes the nodes of a program or of its module, or puts other weights into it."""
    module = value.graph_module if is_program(value) else value
    if not isinstance(module, torch.fx.GraphModule):
        return ""
    graphs = [str(inner.graph) for inner in module.modules() if isinstance(inner, torch.fx.GraphModule)]
    weights = {**value.state_dict, **value.constants} if is_program(value) else module.state_dict(keep_vars=True)
    return hashlib.sha256(repr([graphs, [(name, id(weight)) for name, weight in weights.items()]]).encode()).hexdigest()


def _inputs(program: Any) -> list[str]:
    names = program.graph_signature.user_inputs
    return [f"{node.name} {node.meta.get('val')}" for node in program.graph.nodes if node.name in names]


def _file_key(file: Any) -> object:
    name = file if isinstance(file, (str, os.PathLike)) else getattr(file, "name", None)
    return os.path.realpath(name) if isinstance(name, (str, os.PathLike)) else id(file)
