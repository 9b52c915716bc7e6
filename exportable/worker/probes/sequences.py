"""Records a model that keeps state over sequences of calls, and finds which tensors that state is."""

from __future__ import annotations

import contextlib
import os
import pickle
import re
from typing import Any, Collection, Dict, Iterator, List, NamedTuple

import torch

from ..model import trees
from ..model.axes import Sizes
from ..model.call import ExportCall
from ..model.kept import ABSENT, kept_by
from ..model.state import Snapshot
from ..system.isolation import Crashed, isolated
from . import compare
from .inputs import make_inputs
from .reference import Reference

WRAPPED = "-with-state"
"""Ends the name of the folder in which a wrapper that passes the state in and out has its own recording."""
_STEPS = 4
_MOST_SEQUENCES = 3
Inputs = List[torch.Tensor]
Shapes = Dict[str, List[List[int]]]


class Calls(NamedTuple):
    """A first call and those that follow it, with nothing put back in between."""

    sizes: Sizes
    inputs: list[Inputs]
    outputs: list[list[Any]]


class Memory(NamedTuple):
    places: list[str]
    tensors: dict[str, dict[int, str]]
    """A name for each tensor in those places, with its dynamic axes."""
    warm_up: int
    """After this many calls on the example, the state is fit to be an example itself."""
    sequences: list[Calls]


def record_memory(call: ExportCall, reference: Reference) -> None:
    if reference.changes_state and not reference.randomness.moves_outputs and isinstance(call.model, torch.nn.Module):
        with contextlib.suppress(Crashed):
            if memory := isolated(lambda: _Recorder(call, reference).memory()):
                with open(os.path.join(reference.folder, "memory"), "wb") as file:
                    pickle.dump(memory, file, protocol=4)


def load_memory(folder: str) -> Memory | None:
    with contextlib.suppress(FileNotFoundError), open(os.path.join(folder, "memory"), "rb") as file:
        memory: Memory = pickle.load(file)
        return memory
    return None


def large_then_smaller(call: ExportCall, reference: Reference, held: Collection[str] = ()) -> list[Inputs]:
    """A table that grew for one call may still be in use for the next. The `held` axes keep the example's sizes."""
    example, plans = call.example_sizes, reference.plans
    numbers = [n for n in reference.accepted() if all(plans[n].sizes[name] == example[name] for name in held)]
    calls = []
    for name in [name for name in example if name not in held][:_MOST_SEQUENCES]:
        number = max(numbers, key=lambda n: plans[n].sizes[name])
        sizes = plans[number].sizes
        smaller = {**sizes, name: call.axes[name].nearest((example[name] + 3 * sizes[name]) // 4)}
        if smaller[name] < sizes[name]:
            calls += [reference.record(number).inputs, make_inputs(call, smaller, "redrawn")]
    return calls


class _Recorder:
    def __init__(self, call: ExportCall, reference: Reference) -> None:
        self._call, self._reference = call, reference
        self._snapshot = Snapshot(call.model)
        self._example = reference.record(0).inputs
        kept = kept_by(call.model)
        self._marks = {path: one.mark() for path, one in kept.items()}
        self._first = {path: one.read() for path, one in kept.items()}
        self._changed: dict[str, None] = {}
        self._latest: Shapes = {}

    def memory(self) -> Memory | None:
        """The state that the model carries from call to call.

        None where no attribute that a call changes has a say in a later call's outputs.
        """
        try:
            once, twice = self._shapes_after(self._example), self._shapes_after(self._example, self._example)
            moved = dict(self._shapes_by_axis())
            axes = _axes_of_state(self._call.example_sizes, once, twice or once, moved)
            followed = {
                name.rpartition("*")[2] for tensors in axes.values() for one in tensors for name in one.values()
            }
            followed &= self._call.axes.keys()
            sequences = [self._sequence(number, followed) for number in self._first_calls(followed)]
            sequences += [calls for calls in [self._up_and_down(followed)] if len(calls.inputs) > 2]
            for (
                path,
                shapes,
            ) in self._latest.items():  # what only a later call changes, such as a table that is outgrown
                axes.setdefault(path, [{} for _ in shapes])
            places = [path for path in list(self._changed) if axes.get(path) and self._matters(path, sequences)]
        finally:
            self._snapshot.restore()
        if not places:
            return None
        taken = {*self._call.argument_names(), *(self._call.options.get("input_names") or ())}
        tensors = {}
        for path in places:
            name = re.sub(r"\W", "_", path).strip("_")
            name = f"state_{name}" if name in taken else name
            for at, one in enumerate(axes[path]):
                tensors[f"{name}_{at}" if len(axes[path]) > 1 else name] = one
        is_fit = all(
            len(once.get(path) or list(trees.leaves(self._first.get(path)))) == len(axes[path])
            and all(
                shape[dim] > 1 for shape, one in zip(once.get(path, ()), axes[path]) for dim in one if _is_own(one[dim])
            )
            for path in places
        )
        return Memory(places, tensors, 1 if is_fit else 2, sequences)

    def _run(self, inputs: Inputs) -> list[Any] | None:
        try:
            return self._call.run(inputs)[0]
        except Exception:  # such as a cache that is full
            return None

    def _shapes_after(self, *history: Inputs) -> Shapes:
        """The shapes, after some calls, of the tensors in each place that has changed.

        Empty where the model rejects a call.
        """
        self._snapshot.restore()
        if any(self._run(inputs) is None for inputs in history):
            return {}
        return self._shapes()

    def _shapes(self) -> Shapes:
        kept = kept_by(self._call.model)
        self._changed.update({path: None for path, one in kept.items() if one.mark() != self._marks.get(path, [])})
        leaves = {path: list(trees.leaves(kept[path].read())) for path in self._changed if path in kept}
        return {path: [list(getattr(leaf, "shape", ())) for leaf in found] for path, found in leaves.items()}

    def _shapes_by_axis(self) -> Iterator[tuple[tuple[str, int], Shapes]]:
        """The shapes of the state after one call with a single axis moved."""
        example = self._call.example_sizes
        for name in example:
            for number in self._reference.accepted():
                sizes = self._reference.plans[number].sizes
                if sizes != example and sizes == {**example, name: sizes[name]}:
                    yield (name, sizes[name]), self._shapes_after(self._reference.record(number).inputs)
                    break

    def _first_calls(self, followed: set[str]) -> list[int]:
        """The example, then other sizes: first those that give the state another shape, the smallest first."""
        example, plans = self._call.example_sizes, self._reference.plans
        by_sizes = {tuple(plans[n].sizes.values()): n for n in reversed(self._reference.accepted())}

        def rank(number: int) -> tuple[int, int]:
            sizes = plans[number].sizes
            return -sum((sizes[name] != example[name]) * (1 + (name in followed)) for name in sizes), sum(
                sizes.values()
            )

        return [0, *sorted(set(by_sizes.values()) - {0}, key=rank)][:_MOST_SEQUENCES]

    def _sequence(self, number: int, followed: set[str]) -> Calls:
        """A prefill, single steps, and a call of the first size again, as far as the model takes them."""
        call, sizes = self._call, self._reference.plans[number].sizes
        single = {name: size if name in followed else call.axes[name].nearest(1) for name, size in sizes.items()}
        first = self._reference.record(number)
        calls = Calls(sizes, [first.inputs], [first.outputs])
        self._replay(calls)
        for step, wanted in enumerate([*[single] * _STEPS, sizes], 1):
            drawn = [self._drawn(sizes, each, step) for each in (wanted, sizes)]
            for inputs in (*(self._at_next_positions(each, calls.inputs[-1]) for each in drawn), *drawn):
                if (outputs := self._run(inputs)) is not None:
                    calls.inputs.append(inputs)
                    calls.outputs.append(outputs)
                    break
                self._replay(calls)
        return calls

    def _up_and_down(self, followed: set[str]) -> Calls:
        calls = Calls(self._call.example_sizes, [], [])
        self._snapshot.restore()
        for inputs in [self._example, *large_then_smaller(self._call, self._reference, followed), self._example]:
            if (outputs := self._run(inputs)) is None:
                break
            calls.inputs.append(inputs)
            calls.outputs.append(outputs)
            self._latest = {**self._shapes(), **self._latest}
        return calls

    def _replay(self, calls: Calls) -> None:
        self._shapes_after(*calls.inputs)

    def _drawn(self, sizes: Sizes, wanted: Sizes, step: int) -> Inputs:
        """Another part of the inputs for each step."""
        tensors = make_inputs(self._call, sizes, ("redrawn", "shuffled")[step % 2])
        for one in self._call.layout.dimensions():
            length = min(one.at(wanted), tensors[one.tensor].shape[one.dim])
            tensors[one.tensor] = tensors[one.tensor].roll(step, one.dim).narrow(one.dim, 0, length).contiguous()
        return tensors

    def _at_next_positions(self, inputs: Inputs, previous: Inputs) -> Inputs:
        """Whole numbers that count up in the example are taken for positions, and go on where the last call ended."""
        inputs = list(inputs)
        for at, example in enumerate(self._example):
            is_whole = example.dtype in (torch.int32, torch.int64) and example.numel() and previous[at].numel()
            if is_whole and (not example.dim() or bool((example.diff() == 1).all())):
                start = int(previous[at].max()) + 1
                if example.dim():
                    row = torch.arange(start, start + inputs[at].shape[-1], dtype=example.dtype)
                    inputs[at] = row.expand_as(inputs[at]).clone()
                else:  # the position of the first of the call's items
                    lengths = (previous[use.tensor].shape[use.dim] for use in self._call.layout.dimensions())
                    inputs[at] = torch.tensor(start - 1 + max(lengths, default=1), dtype=example.dtype)
        return inputs

    def _matters(self, path: str, sequences: list[Calls]) -> bool:
        return any(self._changes_outputs(path, calls) for calls in (sequences[0], sequences[-1]))

    def _changes_outputs(self, path: str, calls: Calls) -> bool:
        """Whether the outputs change when this place alone is put back before each call."""
        self._snapshot.restore()
        first = trees.map_tensors(self._first.get(path, ABSENT), torch.clone)
        for inputs, recorded in zip(calls.inputs, calls.outputs):
            if kept := kept_by(self._call.model).get(path):
                kept.write(first)
            outputs = self._run(inputs)
            if outputs is None or compare.difference(outputs, recorded).error > 1e-6:
                return True
        return False


def _axes_of_state(
    example: Sizes, once: Shapes, twice: Shapes, moved: dict[tuple[str, int], Shapes]
) -> dict[str, list[dict[int, str]]]:
    """For each tensor of each place: the dimensions that follow an input's axis, and those that vary otherwise."""
    own: dict[tuple[int, ...], str] = {}
    axes: dict[str, list[dict[int, str]]] = {}
    for path, shapes in twice.items():
        ranks = list(map(len, shapes))
        if not shapes or (once.get(path) and list(map(len, once[path])) != ranks):
            axes[path] = []  # such as a list that gets longer, which no graph can take
            continue
        first = once.get(path) or shapes
        others = {key: found[path] for key, found in moved.items() if list(map(len, found.get(path, ()))) == ranks}
        axes[path] = [{} for _ in shapes]
        for at, dim in ((at, dim) for at, rank in enumerate(ranks) for dim in range(rank)):
            size, later = first[at][dim], shapes[at][dim]
            changes = {key: found[at][dim] for key, found in others.items() if found[at][dim] != size}
            ((name, other), new), *more = changes.items() or [(("", 0), 0)]
            if size == later and changes and not more and size * other == new * example[name] and not new % other:
                axes[path][at][dim] = f"{new // other}*{name}" if new != other else name
            elif size != later or changes:
                history = (size, later, *changes.values())
                axes[path][at][dim] = own.setdefault(history, f"kept_{len(own) + 1}" if own else "kept")
    return axes


def _is_own(axis: str) -> bool:
    return re.fullmatch(r"kept(_\d+)?", axis) is not None
