"""A model that is one operation and no more. It is given the recorded operands, with the same sizes dynamic."""

from __future__ import annotations

from typing import Any, Callable, Collection, Iterator, Sequence

import torch

from ...export.sessions import open_session
from ...model import trees
from ...model.call import ExportCall
from ...probes import compare
from .recording import Sample, Samples

_MODULES = {"torch": torch, "F": torch.nn.functional, "nn": torch.nn}
_STEPS_IN_ONE = 1024
"""A float that varies is made from a size, in steps of one over this."""


class _AsNames(dict):  # type: ignore[type-arg]
    """Fills each hole of a template with its own name."""

    def __missing__(self, name: str) -> str:
        return name


def _scope(sample: Sample) -> dict[str, Any]:
    return {**_MODULES, **{f"operand{at}": value for at, value in enumerate(sample)}}


def evaluate(text: str, sample: Sample) -> Any:
    """The value of a template that is an expression."""
    return eval(text.format_map(_AsNames()), _scope(sample))


def execute(lines: Sequence[str], is_statement: bool, sample: Sample) -> list[Any]:
    """The tensors that an operation gives. The last of the lines is the operation, and the others prepare it."""
    scope = _scope(sample)
    *steps, last = (line.format_map(_AsNames()) for line in lines)
    exec("\n".join([*steps, last if is_statement else f"operand0 = {last}"]), scope)
    return trees.tensors(scope["operand0"])


class Miniature:
    def __init__(self, call: ExportCall, samples: Samples, traced: Collection[int], is_statement: bool) -> None:
        """`traced` are the holes whose numbers are tensors while the TorchScript exporter traces."""
        self._call, self._example, self._is_statement = call, samples[0], is_statement
        is_module = isinstance(call.model, torch.nn.Module)
        self._layers = {id(layer) for layer in call.model.modules()} if is_module else set()
        self._weights = {id(one) for one in call.model.state_dict(keep_vars=True).values()} if is_module else set()
        self._inputs: list[list[torch.Tensor]] = []
        """Each input of the model, on each probe."""
        columns = [
            (at, list(values))
            for at in range(len(samples[0]))
            for values in zip(*(trees.leaves(sample[at]) for sample in samples))
        ]
        # Tensors come first, so that a number can be found among their sizes.
        readers = {id(values): self._tensor(values) for _, values in columns if torch.is_tensor(values[0])}
        self._readers = [readers.get(id(values)) or self._number(values, at in traced) for at, values in columns]

    def results(self, lines: Sequence[str]) -> list[list[Any]]:
        """What an operation gives on each probe, when it is run eagerly."""
        with torch.no_grad():
            return [self._run(lines, inputs) for inputs in self._probes()]

    def exports_right(self, lines: Sequence[str], expected: list[list[Any]], path: str) -> bool:
        """Whether an operation's graph gives the expected results on every probe."""
        names = [f"input{at}" for at in range(len(self._inputs))]
        try:
            self._export(lines, names, path)
            session = open_session(path, self._call.runtime)
            for inputs, outputs in zip(self._probes(), expected):
                arrays = dict(zip(names, map(compare.as_array, inputs)))
                results = session.run(None, {one.name: arrays[one.name] for one in session.get_inputs()})
                if compare.difference(results, outputs).error > compare.default_tolerance(outputs):
                    return False
        except Exception:
            return False
        return True

    def _probes(self) -> Iterator[tuple[torch.Tensor, ...]]:
        return zip(*self._inputs) if self._inputs else iter([()])

    def _run(self, lines: Sequence[str], inputs: Sequence[torch.Tensor]) -> list[Any]:
        readers = iter(self._readers)
        return execute(lines, self._is_statement, trees.map_leaves(self._example, lambda _: next(readers)(inputs)))

    def _export(self, lines: Sequence[str], names: list[str], path: str) -> None:
        # `forward` names each parameter, since the dynamo exporter matches dynamic axes to the signature.
        scope: dict[str, Any] = {"run": lambda *inputs: tuple(self._run(lines, inputs))}
        exec(f"def forward(self, {', '.join(names)}): return run({', '.join(names)})", scope)
        model = type("Miniature", (torch.nn.Module,), {"forward": scope["forward"]})()
        model.layers = torch.nn.ModuleList(value for value in self._example if id(value) in self._layers)
        model.training = model.layers.training = False
        axes = [[at for at in range(one[0].dim()) if len({each.shape[at] for each in one}) > 1] for one in self._inputs]
        kept = ("dynamo", "opset_version", "do_constant_folding", "optimize", "custom_translation_table")
        options = {name: value for name, value in self._call.options.items() if name in kept}
        if self._call.dynamo:
            options["dynamic_shapes"] = tuple(dict.fromkeys(one, torch.export.Dim.AUTO) for one in axes)
        else:
            options["dynamic_axes"] = dict(zip(names, axes))
        # The dynamo exporter takes a size of 1 for fixed, so the example is the probe with the fewest of those.
        example = min(self._probes(), key=lambda inputs: sum(size < 2 for one in inputs for size in one.shape))
        self._call.export(model, tuple(one.clone() for one in example), path, input_names=names, **options)

    # Each of these gives a function that makes one leaf of an operand from the model's inputs.

    def _tensor(self, values: list[torch.Tensor]) -> Callable[[Sequence[Any]], Any]:
        first = values[0]
        is_constant = len(values) > 1 and all(value is first for value in values)
        if is_constant and id(first) not in self._weights and not self._is_statement:
            return lambda inputs: first
        at = self._add_input([value.detach() for value in values])
        return lambda inputs: inputs[at].clone()  # the operation may write to it

    def _number(self, values: list[Any], is_traced: bool) -> Callable[[Sequence[Any]], Any]:
        first = values[0]
        if isinstance(first, bool):
            return lambda inputs: torch.tensor(first) if is_traced and torch._C._get_tracing_state() else first
        if len(set(values)) == 1 and not is_traced:
            return lambda inputs: first
        if isinstance(first, float):
            steps = self._size([round(value * _STEPS_IN_ONE) for value in values])
            return lambda inputs: steps(inputs) / _STEPS_IN_ONE
        return self._size(values)

    def _size(self, values: list[int]) -> Callable[[Sequence[Any]], Any]:
        """The size of a tensor operand that is this number on every probe, or else of an input that is added for it."""
        for at, tensors in enumerate(self._inputs):
            for axis, sizes in enumerate(zip(*(tensor.shape for tensor in tensors))):
                if list(sizes) == values:
                    return lambda inputs, at=at, axis=axis: inputs[at].shape[axis]  # type: ignore[misc]
        shift = max(0, 2 - min(values))
        added = self._add_input([torch.zeros(value + shift, dtype=torch.bool) for value in values])
        return lambda inputs: inputs[added].shape[0] - shift if shift else inputs[added].shape[0]

    def _add_input(self, tensors: list[torch.Tensor]) -> int:
        self._inputs.append(tensors)
        return len(self._inputs) - 1


def are_equal(results: list[list[Any]], expected: list[list[Any]]) -> bool:
    """Whether two eager results agree on every probe, in type too."""
    for got, want in zip(results, expected):
        if [one.dtype for one in got] != [one.dtype for one in want]:
            return False
        if compare.difference(got, want).error > compare.default_tolerance(want) * compare.EAGER_SHARE:
            return False
    return True
