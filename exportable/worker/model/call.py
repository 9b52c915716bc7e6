"""One `torch.onnx.export` call, in a form that can be repeated and run eagerly."""

from __future__ import annotations

import contextlib
import inspect
import random
from typing import Any, Callable, Iterator, Mapping

import numpy as np
import torch

from ..protocol import Line
from . import trees
from .axes import Axis, AxisCollector, Sizes
from .scripted import plain_version


class ExportCall:
    def __init__(self, export: Callable[..., Any], given: dict[str, Any], dynamo: bool, where: Line | None) -> None:
        """`given` holds the arguments by name, without the file."""
        self.export, self.dynamo, self.where = export, dynamo, where
        self.options = dict(given)
        self.model = self.options.pop("model")
        self.notes: list[str] = []
        if isinstance(self.model, (torch.nn.DataParallel, torch.nn.parallel.DistributedDataParallel)):
            self.notes.append(f"{type(self.model).__name__} was unwrapped. Export `model.module` in the script too.")
            self.model = self.model.module
        self.given_args = self.options.pop("args", ())
        args = tuple(self.given_args) if isinstance(self.given_args, (tuple, list)) else (self.given_args,)
        kwargs = self.options.get("kwargs")
        if not kwargs and args and isinstance(args[-1], dict):
            args, kwargs = args[:-1], args[-1]
        self._numbers = {} if dynamo else _named_numbers(args, len(self.options.get("input_names") or ()))
        """By position, the Python numbers that are named inputs of the graph. Probes vary them as tensors."""
        self.args: tuple[Any, ...] = tuple(self._numbers.get(at, value) for at, value in enumerate(args))
        self.kwargs = self._in_signature_order(kwargs or {})
        self.example = trees.tensors((self.args, self.kwargs))
        self.axes = self._read_axes()

    @property
    def name(self) -> str:
        model = plain_version(self.model)
        return str(getattr(model, "__name__", type(model).__name__))

    @property
    def is_compiled(self) -> bool:
        """A TorchScript module whose source was not seen. What an earlier trace froze is then part of the model."""
        return isinstance(plain_version(self.model), torch.jit.ScriptModule)

    @property
    def example_sizes(self) -> Sizes:
        return {name: axis.example for name, axis in self.axes.items()}

    def arguments(self, tensors: list[torch.Tensor]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        supply = iter(tensors)
        args, kwargs = trees.map_tensors((self.args, self.kwargs), lambda old: next(supply).to(old.device))
        return args, kwargs

    def fresh_args(self) -> Any:
        """The script's `args`, with copies of the tensors: a model may write to its input."""
        copies: dict[int, torch.Tensor] = {}
        return trees.map_tensors(
            self.given_args, lambda x: copies.setdefault(id(x), x.detach().clone().requires_grad_(x.requires_grad))
        )

    def run(self, tensors: list[torch.Tensor], seed: int = 0) -> tuple[list[Any], list[torch.Tensor]]:
        """The flattened outputs, and the inputs as the call left them."""
        tensors = [tensor.clone() for tensor in tensors]
        args, kwargs = self.arguments(tensors)
        args = tuple(value.item() if at in self._numbers else value for at, value in enumerate(args))
        seed_everything(seed)
        with torch.no_grad():
            output = self.model(*args, **kwargs)
        found = [leaf.detach().cpu().clone() if torch.is_tensor(leaf) else leaf for leaf in trees.leaves(output)]
        return found, tensors

    @contextlib.contextmanager
    def in_export_mode(self) -> Iterator[None]:
        """The TorchScript exporter sets the model's mode itself."""
        modules = list(self.model.modules()) if isinstance(self.model, torch.nn.Module) else []
        modules = [module for module in modules if hasattr(module, "training")]  # a frozen one has no mode
        before = [module.training for module in modules]
        mode = getattr(self.options.get("training"), "name", "EVAL")
        if modules and not self.dynamo and mode != "PRESERVE":
            self.model.train(mode == "TRAINING")
        yield
        for module, training in zip(modules, before):
            module.training = training

    def graph_inputs(self, tensors: list[torch.Tensor]) -> list[Any]:
        """What may become an input of the graph, in the order in which `input_names` names it."""
        args, kwargs = self.arguments(tensors)
        if self.dynamo:
            return list(trees.tensors((args, kwargs)))
        rest = list(self._parameters().values())[len(args) :]
        return list(trees.leaves((args, [kwargs.get(one.name, one.default) for one in rest])))

    def _parameters(self) -> Mapping[str, inspect.Parameter]:
        model = plain_version(self.model)
        with contextlib.suppress(TypeError, ValueError):
            return inspect.signature(getattr(model, "forward", model)).parameters
        return {}

    def _in_signature_order(self, kwargs: dict[str, Any]) -> dict[str, Any]:
        return {**{name: kwargs[name] for name in self._parameters() if name in kwargs}, **kwargs}

    def _read_axes(self) -> dict[str, Axis]:
        marked = [tensor.new_empty(0) for tensor in self.example]
        args, kwargs = self.arguments(marked)
        position = {id(tensor): index for index, tensor in enumerate(trees.tensors((args, kwargs)))}
        given_names = self.options.get("input_names") or ()
        flat = self.graph_inputs(marked)
        names = {name: position[id(leaf)] for name, leaf in zip(given_names, flat) if id(leaf) in position}
        collector = AxisCollector(self.example)
        shapes: Any = self.options.get("dynamic_shapes")
        if hasattr(shapes, "dynamic_shapes"):  # ShapesCollection or AdditionalInputs
            shapes = shapes.dynamic_shapes(self.model, self.args, self.kwargs)
        if shapes is not None:
            labels = {index: name for name, index in names.items()}
            collector.add_dynamic_shapes(self._by_parameter(), shapes, lambda index: labels.get(index, f"input{index}"))
        else:
            if self.dynamo:  # an input with no name of its own has its parameter's
                own = dict(zip(self._parameters(), args))
                for name, value in {**own, **kwargs}.items():
                    if id(value) in position and position[id(value)] not in names.values():
                        names.setdefault(name, position[id(value)])
            collector.add_dynamic_axes(self.options.get("dynamic_axes") or {}, names)
        return collector.axes

    def _by_parameter(self) -> dict[str, Any]:
        """The arguments as `dynamic_shapes` describes them."""
        model = self.model
        with contextlib.suppress(TypeError, ValueError):
            return dict(inspect.signature(getattr(model, "forward", model)).bind(*self.args, **self.kwargs).arguments)
        return {**{str(index): value for index, value in enumerate(self.args)}, **self.kwargs}


def _named_numbers(args: tuple[Any, ...], names: int) -> dict[int, torch.Tensor]:
    return {
        at: torch.tensor(value, dtype=torch.int64 if type(value) is int else torch.float64)
        for at, value in enumerate(args)
        if type(value) in (int, float) and len(list(trees.leaves(args[:at]))) < names
    }


def seed_everything(seed: int) -> None:
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed_all(seed)
    np.random.seed(seed)
    random.seed(seed)
