"""One call of `torch.onnx.export` or `torch.export.export`, in a form that can be repeated and run eagerly."""

from __future__ import annotations

import contextlib
import copy
import functools
import inspect
import itertools
import random
from typing import Any, Callable, Iterator, Mapping, NamedTuple

import numpy as np
import torch

from ..protocol.verdicts import Stack
from . import trees
from .axes import Axes, Axis, Sizes, Sum, Use, is_dynamic, leaf_specs
from .scripted import plain_version
from .serving import DEFAULT, PROGRAM, Runtime


class ExportCall:
    guard: Any = None
    """The `Guard` that is installed, if one is."""

    def __init__(
        self,
        export: Callable[..., Any],
        given: dict[str, Any],
        dynamo: bool,
        stack: Stack,
        runtime: Runtime = DEFAULT,
    ) -> None:
        """`given` holds the arguments by name, and `stack` the script's lines that lead to the call."""
        self.export, self.dynamo, self.stack, self.runtime = export, dynamo, stack, runtime
        self.where = stack[0] if stack else None
        self.packages: dict[str, str] = {}
        """The `__package__` of each file in the stack."""
        self.scripts_export: Callable[[str, float | None], Any] | None = None
        """Makes the script's own call, in place of the next export with these options. See `attempt_export`."""
        self.is_loaded_program = False
        self.is_program = runtime.target == PROGRAM
        """It ends with `torch.export.export`, and `export` saves a .pt2."""
        self.options = dict(given)
        self.model = self.options.pop("model")
        self.file: Any = self.options.pop("f", None)
        self.notes: list[str] = []
        if isinstance(self.model, (torch.nn.DataParallel, torch.nn.parallel.DistributedDataParallel)):
            self.notes.append(f"{type(self.model).__name__} was unwrapped. Export `model.module` in the script too.")
            self.model = self.model.module
        self.given_args = self.options.pop("args", ())
        args = tuple(self.given_args) if isinstance(self.given_args, (tuple, list)) else (self.given_args,)
        kwargs = self.options.get("kwargs")
        if not kwargs and args and isinstance(args[-1], dict) and not self.is_program:
            args, kwargs = args[:-1], args[-1]
        shapes: Any = self.options.get("dynamic_shapes")
        if hasattr(shapes, "dynamic_shapes"):  # ShapesCollection or AdditionalInputs
            shapes = shapes.dynamic_shapes(self.model, args, kwargs or {})
        kwargs = dict(kwargs or {})
        if not dynamo or (shapes is None and self.options.get("dynamic_axes") is not None):
            kwargs = {**{name: kwargs[name] for name in self.parameters() if name in kwargs}, **kwargs}
        specs = list(leaf_specs((args, kwargs), self._argument_specs(args, kwargs, shapes)))
        self.lengths: set[int] = set()
        """Which tensors of the example stand for a dynamic Python int. The shape [0, n] makes it an axis."""
        self._numbers: set[int] = set()
        """Which stand for another Python number that is an input of the graph. Probes vary it as a tensor."""
        self.arrays: frozenset[int] = frozenset()
        """Which the model takes only as NumPy arrays. Code that runs as during export is given the tensors."""
        self.args, self.kwargs = self._with_stand_ins(args, kwargs, specs)
        self.example = trees.tensors((self.args, self.kwargs))
        self.samples: dict[str, tuple[Sizes, list[torch.Tensor]]] = {}
        """The user's own inputs, by the name of their probe."""
        self._relabelled = self._mislabelled_keywords()
        self.layout = Axes(self.example)
        self._read_axes(None if shapes is None else specs)

    def with_options(self, options: dict[str, Any]) -> ExportCall:
        """The same model, example and axes, exported with other options or by the other exporter."""
        other = copy.copy(self)
        other.options, other.dynamo = options, options.get("dynamo", self.dynamo)
        vars(other).pop("feed", None)
        return other

    @property
    def axes(self) -> dict[str, Axis]:
        """The dynamic axes that are tied to no other."""
        return self.layout.free

    @property
    def sums(self) -> list[Sum]:
        return self.layout.sums

    def size_of(self, tensor: int, dim: int) -> tuple[dict[str, int], int] | None:
        """An input's dimension, as the factor of each axis and an offset. None where it is fixed."""
        found = (one for one in self.layout.dimensions() if (one.tensor, one.dim) == (tensor, dim))
        return next(((one.terms, one.offset) for one in found), None)

    @property
    def name(self) -> str:
        model = plain_version(self.model)
        return str(getattr(model, "__name__", type(model).__name__))

    @property
    def is_compiled(self) -> bool:
        """A TorchScript module or a program whose source was not seen. What was frozen is then part of the model."""
        return self.is_loaded_program or isinstance(plain_version(self.model), torch.jit.ScriptModule)

    @property
    def example_sizes(self) -> Sizes:
        return {name: axis.example for name, axis in self.axes.items()}

    def arguments(self, tensors: list[torch.Tensor]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return self._filled([tensor.to(old.device) for tensor, old in zip(tensors, self.example)])

    def _filled(self, values: list[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        supply = iter(values)
        args, kwargs = trees.map_tensors((self.args, self.kwargs), lambda _: next(supply))
        return args, kwargs

    def _as_given(self, index: int, tensor: torch.Tensor) -> Any:
        if index in self.lengths:
            return tensor.shape[1]
        if index in self.arrays and not (self.guard and self.guard.on):
            return tensor.detach().cpu().numpy()
        return tensor.item() if index in self._numbers else tensor.to(self.example[index].device)

    def fresh_args(self) -> Any:
        """The script's `args`, with copies of the tensors: a model may write to its input."""
        copies: dict[int, torch.Tensor] = {}
        return trees.map_tensors(
            self.given_args, lambda x: copies.setdefault(id(x), x.detach().clone().requires_grad_(x.requires_grad))
        )

    def run(
        self, tensors: list[torch.Tensor], seed: int = 0, model: Any = None
    ) -> tuple[list[Any], list[torch.Tensor]]:
        """The flattened outputs, and the inputs as the call left them. `model` is called in place of the script's."""
        tensors = [tensor.clone() for tensor in tensors]
        args, kwargs = self._filled([self._as_given(index, tensor) for index, tensor in enumerate(tensors)])
        seed_everything(seed)
        with torch.no_grad():
            output = (self.model if model is None else model)(*args, **kwargs)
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
        return self.feed.values(tensors)

    @functools.cached_property
    def feed(self) -> Feed:
        marks = [torch.tensor(index) for index in range(len(self.example))]
        args, kwargs = self._filled(marks)
        rest = list(self.parameters().values())[len(args) :]
        # The tracer also takes each number, and the defaults of the parameters that were left out.
        leaves = marks if self.dynamo else trees.leaves((args, [kwargs.get(one.name, one.default) for one in rest]))
        indices = {id(mark): self._relabelled.get(index, index) for index, mark in enumerate(marks)}
        sources = [(indices.get(id(leaf)), leaf) for leaf in leaves]
        return Feed(list(self.options.get("input_names") or ()), sources, self.lengths, self.runtime)

    def parameters(self) -> Mapping[str, inspect.Parameter]:
        model = plain_version(self.model)
        with contextlib.suppress(TypeError, ValueError):
            return inspect.signature(getattr(model, "forward", model)).parameters
        return {}

    def argument_names(self) -> list[str]:
        """The name of each tensor of the example."""
        named = [*zip(self.positional_names(len(self.args)), self.args), *self.kwargs.items()]
        pairs = [pair for name, value in named for pair in zip(trees.leaf_names(value, name), trees.leaves(value))]
        return [name for name, leaf in pairs if torch.is_tensor(leaf)]

    def positional_names(self, count: int) -> list[str]:
        parameters = self.parameters().values()
        names = [one.name for one in parameters if one.kind < one.VAR_POSITIONAL]
        rest = next((one.name for one in parameters if one.kind == one.VAR_POSITIONAL), "input")
        return [*names, *(f"{rest}_{at}" for at in range(count))][:count]

    def _argument_specs(self, args: tuple[Any, ...], kwargs: dict[str, Any], shapes: Any) -> tuple[Any, Any]:
        """`dynamic_shapes` follows the signature. This follows the call."""
        parameters = self.parameters()
        if shapes is None or not parameters:
            return shapes, shapes
        positional = [name for name, one in parameters.items() if one.kind < one.VAR_POSITIONAL][: len(args)]
        stars = {one.kind: name for name, one in parameters.items()}
        more_args = [stars.get(inspect.Parameter.VAR_POSITIONAL)] if len(args) > len(positional) else []
        more_kwargs = stars.get(inspect.Parameter.VAR_KEYWORD)
        if not isinstance(shapes, Mapping):
            keywords = [name for name in parameters if name in kwargs]
            shapes = dict(zip([*positional, *more_args, *keywords, more_kwargs], shapes))
        further = [spec for name in more_args for spec in shapes.get(name) or ()]
        nested = shapes.get(more_kwargs)
        return [*map(shapes.get, positional), *further], {**shapes, **(nested if isinstance(nested, Mapping) else {})}

    def _with_stand_ins(self, args: tuple[Any, ...], kwargs: dict[str, Any], specs: list[Any]) -> Any:
        """The arguments, with a tensor for each Python number that is an input of the graph."""
        numbered, tensors = iter(enumerate(specs)), itertools.count()
        names = len(self.options.get("input_names") or ())

        def stand_in(leaf: Any) -> Any:
            at, spec = next(numbered)
            if torch.is_tensor(leaf):
                next(tensors)
            elif type(leaf) is int and leaf >= 0 and is_dynamic(spec):
                self.lengths.add(next(tensors))
                return torch.empty(0, leaf)
            elif type(leaf) in (int, float) and (is_dynamic(spec) if self.dynamo else at < names):
                self._numbers.add(next(tensors))
                return torch.tensor(leaf, dtype=torch.int64 if type(leaf) is int else torch.float64)
            return leaf

        return trees.map_leaves((args, kwargs), stand_in)

    def _mislabelled_keywords(self) -> dict[int, int]:
        """Where `input_names` gives keywords each other's names, whoever serves the graph goes by the names."""
        own, given = self.argument_names(), self.options.get("input_names") or ()
        if len(list(trees.leaves((self.args, self.kwargs)))) > len(own) and not self.dynamo:
            return {}  # numbers take names too
        moved = {at: name for at, name in enumerate(given[: len(own)]) if name != own[at] and name in self.kwargs}
        if not moved or sorted(moved.values()) != sorted(own[at] for at in moved):
            return {}
        self.notes.append(
            f"input_names calls the argument {own[min(moved)]} {moved[min(moved)]}, and the graph was fed by name. "
            f"The exporter takes the inputs in this order: {', '.join(own)}."
        )
        return {at: own.index(name) for at, name in moved.items()}

    def _read_axes(self, specs: list[Any] | None) -> None:
        given = {index: name for name, (index, _) in zip(self.feed.names, self.feed.sources) if index is not None}
        labels = [given.get(index, name) for index, name in enumerate(self.argument_names())]
        if specs is None:
            dynamic_axes = self.options.get("dynamic_axes") or {}
            for index, label in enumerate(labels):
                dims = dynamic_axes.get(label) if index in given or self.dynamo else None
                self.layout.add(index, dims if isinstance(dims, Mapping) else dict.fromkeys(dims or (), ""), label)
        else:
            leaves = trees.leaves((self.args, self.kwargs))
            for index, spec in enumerate(spec for spec, leaf in zip(specs, leaves) if torch.is_tensor(leaf)):
                if index in self.lengths:
                    self.layout.add_dim(spec, Use(index, 1), labels[index])
                elif index not in self._numbers:
                    self.layout.add(index, spec, labels[index])
        self.layout.follow_names()


class Feed(NamedTuple):
    """Makes the graph's inputs from a probe's tensors, also where the model is no longer at hand."""

    names: list[str]
    sources: list[tuple[int | None, Any]]
    """The number of a tensor, or else a constant."""
    lengths: set[int]
    runtime: Runtime

    def values(self, tensors: list[torch.Tensor]) -> list[Any]:
        return [
            constant if index is None else tensors[index].shape[1] if index in self.lengths else tensors[index]
            for index, constant in self.sources
        ]


def seed_everything(seed: int) -> None:
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed_all(seed)
    np.random.seed(seed)
    random.seed(seed)
