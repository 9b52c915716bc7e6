"""Calls the eager model with its recorded inputs stretched to other sizes, to see which of them it takes."""

from __future__ import annotations

import time
from typing import Collection, Dict, Tuple

import torch

from ...model.call import ExportCall
from ...model.state import Snapshot
from ...probes import inputs, relations
from ...system.isolation import OutOfTime, cpu_limit

Dimension = Tuple[int, int]
"""The number of an input, and of one of its dimensions."""
Moves = Dict[Dimension, int]
"""The sizes that differ from the example's."""


class Trier:
    def __init__(self, model: torch.nn.Module, example: list[torch.Tensor]) -> None:
        """Raises the model's own error if it fails on the example."""
        self._model, self._example = model, example
        self.sizes = {(at, dim): size for at, tensor in enumerate(example) for dim, size in enumerate(tensor.shape)}
        self._call, self._snapshot = self._with_axes(self.sizes), Snapshot(model)
        self._answers: dict[frozenset[tuple[Dimension, int]], bool] = {}
        self._times: dict[frozenset[tuple[Dimension, int]], float] = {}
        self.seconds = 0.0
        """The processor time of the call that the latest answer rests on."""
        self._outputs = self._run(example)
        self._time_limit = 20 + 50 * self.seconds  # only ends a call that hangs

    def inputs_at(self, moves: Moves) -> list[torch.Tensor]:
        return inputs.make_inputs(self._call, self._named(moves), "stretched")

    def elements(self, moves: Moves) -> float:
        """Of the largest input."""
        return inputs.input_elements(self._call, self._named(moves))

    def takes(self, moves: Moves) -> bool:
        key = frozenset({**self.sizes, **moves}.items())
        if key not in self._answers:
            tensors = self.inputs_at(moves)
            self._answers[key] = self._accepts(tensors, moves)
            if not self._answers[key]:
                # Whole numbers that were taken for lengths or positions, and grew with their axis, may be ids.
                pairs = zip(tensors, self._example)
                capped = [new.clamp(max=int(old.max())) if _may_be_ids(old) else new for new, old in pairs]
                if any(_may_be_ids(one) and not one.equal(other) for one, other in zip(tensors, capped)):
                    self._answers[key] = self._accepts(capped, moves)
        self.seconds = self._times.setdefault(key, self.seconds)
        return self._answers[key]

    def _accepts(self, tensors: list[torch.Tensor], moves: Moves) -> bool:
        try:
            with cpu_limit(self._time_limit):
                return self._are_sound(self._run(tensors), moves)
        except (Exception, OutOfTime, SystemExit):
            return False

    def ties(self, dimensions: Collection[Dimension]) -> dict[Dimension, dict[Dimension, int]]:
        """Of these dimensions, each that follows others, with by how much it grows when they grow by one."""
        call, named = self._with_axes(dimensions), {_name(dimension): dimension for dimension in dimensions}
        found = relations.find_ties(call) if relations.may_have_ties(call) else {}
        return {named[name]: {named[term]: factor for term, factor in terms.items()} for name, terms in found.items()}

    def _named(self, moves: Moves) -> dict[str, int]:
        return {_name(dimension): size for dimension, size in {**self.sizes, **moves}.items()}

    def _with_axes(self, dimensions: Collection[Dimension]) -> ExportCall:
        shapes = [
            {dim: _name((at, dim)) for tensor, dim in dimensions if tensor == at} for at in range(len(self._example))
        ]
        given = {"model": self._model, "args": tuple(self._example), "dynamic_shapes": shapes}
        return ExportCall(torch.onnx.export, given, True, [])

    def _run(self, tensors: list[torch.Tensor]) -> list[torch.Tensor]:
        started = time.process_time()
        try:
            return [output for output in self._call.run(tensors)[0] if isinstance(output, torch.Tensor)]
        finally:
            self.seconds = time.process_time() - started
            self._snapshot.restore()

    def _are_sound(self, outputs: list[torch.Tensor], moves: Moves) -> bool:
        """A model may get through a size that it is not meant for."""
        if len(outputs) != len(self._outputs) or (_are_finite(self._outputs) and not _are_finite(outputs)):
            return False
        # `view(-1, 784)` takes a larger image, and turns it into a larger batch.
        first, before, after = self._example[0], self._outputs[0], outputs[0]
        keeps_batch = first.is_floating_point() and first.dim() > 1 and before.shape[:1] == first.shape[:1]
        only_batch_moves = all(dim == 0 or size == self.sizes[at, dim] for (at, dim), size in moves.items())
        return not keeps_batch or only_batch_moves or after.shape[:1] == (moves.get((0, 0), len(first)),)


def _name(dimension: Dimension) -> str:
    return "input_{}_{}".format(*dimension)


def _may_be_ids(tensor: torch.Tensor) -> bool:
    return tensor.dtype in (torch.int32, torch.int64) and tensor.numel() > 0


def _are_finite(outputs: list[torch.Tensor]) -> bool:
    return all(bool(output.isfinite().all()) for output in outputs if output.is_floating_point())
