"""Checks that a drafted export script has the demo's model, and finds the axes and the example for its export."""

from __future__ import annotations

import os
import pickle

import torch

from ...protocol import demos
from ...protocol.demos import Rehearsal
from .axes import Axis, find_axes, formulas, join_images, moves_for, name_axes
from .expected import Expected
from .ranges import find_ranges, is_costly, small_sizes
from .trying_sizes import Trier

_LARGE_EXAMPLE = 2**18  # elements; most probes are of about the example's size, so a larger one is made smaller


class OtherModel(Exception):
    """The script's model is not the demo's. The message says how that shows."""


def needs_weights(model: torch.nn.Module, exported: torch.nn.Module, inputs: list[torch.Tensor], shared: str) -> bool:
    """Whether the model is the demo's only with the demo's weights, which it then has. Raises `OtherModel`.

    `exported` is the model or a wrapper around it, and `inputs` are those of the demo's first call.
    """
    with open(os.path.join(shared, demos.EXPECTED), "rb") as file:
        expected: Expected = pickle.load(file)
    has_other_weights = not expected.has_weights_of(model)
    if has_other_weights:
        model.load_state_dict(torch.load(os.path.join(shared, demos.WEIGHTS), map_location="cpu"))
    if difference := expected.difference(model, exported, inputs):
        raise OtherModel(f"on the demo's input, {difference}")
    return has_other_weights


def rehearse(exported: torch.nn.Module, device: torch.device, shared: str, with_weights: bool) -> Rehearsal:
    """Saves the example and the samples."""
    needs_eval = any(module.training for module in exported.modules())
    exported.eval()
    samples: list[dict[str, torch.Tensor]] = torch.load(os.path.join(shared, demos.INPUTS))
    # A first call is often a warm-up, or a prompt of one token.
    example = min(reversed(samples), key=lambda sample: sum(size < 2 for one in sample.values() for size in one.shape))
    trier = Trier(exported, [tensor.to(device) for tensor in example.values()])
    axes = find_axes(trier, [list(sample.values()) for sample in samples])
    joined = join_images(axes, samples)
    base = small_sizes(trier, axes)
    # The exporters take a size of 1 for a constant, or drop it in `squeeze`.
    grown: dict[Axis, int] = {}
    for axis in [axis for axis in axes if axis.example == 1]:
        if trier.takes(moves_for(trier, {**base, **grown, axis: 2})):
            grown[axis] = 2
        else:
            axes.remove(axis)
            del base[axis]
    name_axes(axes, example)
    fitting = [sample for sample in samples if _fits(trier, axes, sample)]
    ranges = find_ranges(trier, base, {axis: {_size(axis, sample) for sample in fitting} for axis in axes})
    moves = moves_for(trier, {**base, **grown} if is_costly(trier, {}, _LARGE_EXAMPLE) else grown)
    if moves and trier.takes(moves) and any(size != trier.sizes[dimension] for dimension, size in moves.items()):
        kept = [dict(zip(example, trier.inputs_at(moves))), *fitting]
    else:
        kept = [example, *(sample for sample in fitting if sample is not example)]
    torch.save(kept, os.path.join(shared, demos.SAMPLES))
    shapes: dict[str, dict[int, str]] = {name: {} for name in example}
    for (at, dim), formula in formulas(trier, axes).items():
        shapes[list(example)[at]][dim] = formula
    notes = []
    if joined:
        notes.append(
            f"The inputs {', '.join(joined)} share their axes, since the demo gives them one size. "
            "The model also runs where they differ. To serve that, give their axes different names in the script."
        )
    if len(fitting) < len(samples):
        notes.append("The demo also gives inputs whose sizes differ in a way that these axes do not cover.")
    named_ranges = {axis.name: found for axis, found in ranges.items()}
    return Rehearsal(with_weights, needs_eval, shapes, named_ranges, notes)


def _size(axis: Axis, sample: dict[str, torch.Tensor]) -> int:
    at, dim = axis.leader
    return int(list(sample.values())[at].shape[dim])


def _fits(trier: Trier, axes: list[Axis], sample: dict[str, torch.Tensor]) -> bool:
    sizes = {**trier.sizes, **moves_for(trier, {axis: _size(axis, sample) for axis in axes})}
    tensors = list(sample.values())
    is_empty = any(_size(axis, sample) == 0 for axis in axes)
    return not is_empty and all(tensors[at].shape[dim] == size for (at, dim), size in sizes.items())
