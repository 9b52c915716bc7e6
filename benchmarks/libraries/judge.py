"""Says whether a graph gives its model's outputs. It shares no code and no probe with the tool."""

from __future__ import annotations

import contextlib
import inspect
import random
import time
import timeit
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import architectures
import numpy as np
import onnxruntime
import torch
from forks import gist
from population import Member
from torch.utils._pytree import tree_leaves

TOLERANCE = 1e-3
"""Of an output's largest value."""
SWEEP_STEPS, MOST_SWEPT = [1] * 16 + [2, 8, 16, 32] * 4, 16
Recording = list[tuple[list[np.ndarray], list[np.ndarray]]]
"""Inputs and outputs, at each size that is judged."""


class Verdict(NamedTuple):
    outcome: str
    """`right`, `wrong` or `fails`. A graph that loads and then raises or differs is silently wrong."""
    why: str
    seconds: float | None = None
    """That the graph takes at the first size, if it is right there."""


def outputs_of(model: torch.nn.Module, inputs: Sequence[torch.Tensor]) -> list[np.ndarray]:
    with torch.no_grad():
        return [leaf.numpy() for leaf in tree_leaves(model(*(x.clone() for x in inputs))) if torch.is_tensor(leaf)]


def difference(got: Sequence[Any], want: Sequence[Any], share: float = 1) -> str:
    """Empty where they agree within this share of the tolerance."""
    if [one.shape for one in got] != [one.shape for one in want]:
        return f"shapes {[one.shape for one in got]} for {[one.shape for one in want]}"
    for number, (ours, theirs) in enumerate(zip(got, want, strict=True)):
        largest = np.abs(theirs[np.isfinite(theirs)].astype(float)).max(initial=0)
        room = share * TOLERANCE * largest if theirs.dtype.kind == "f" else 0
        if not np.allclose(ours, theirs, rtol=0, atol=room, equal_nan=True):
            error = np.abs(ours.astype(float) - theirs).max()
            return f"output {number} is off by {error:.3g} of {largest:.3g}"
    return ""


def record(member: Member) -> Recording:
    model = architectures.build(member.name, member.example, member.shrunk)
    drawn = [architectures.draw(architectures.blueprint(member.name).inputs, sizes, 1) for sizes in member.judged]
    left_out = list(inspect.signature(model.forward).parameters.values())[len(drawn[0]) :]
    defaults = [np.array(one.default) for one in left_out if isinstance(one.default, (int, float))]
    return [([x.numpy() for x in inputs] + defaults, outputs_of(model, inputs)) for inputs in drawn]


def is_steady(model: torch.nn.Module, inputs: Sequence[torch.Tensor]) -> bool:
    """Whether rounding leaves the outputs well within the tolerance."""
    shaken = [x * (1 + 1e-6 * torch.randn(x.shape)) if x.is_floating_point() else x for x in inputs]
    return not difference(outputs_of(model, inputs), outputs_of(model, shaken), 0.2)


def swept(member: Member) -> Member:
    """With further sizes, between half and twice the example's. A confirmed graph must stand these too."""
    model, lot = architectures.build(member.name, member.example, member.shrunk), random.Random(member.name)
    kept: list[dict[str, int]] = []
    for step in SWEEP_STEPS:
        sizes = dict(member.example)
        for axis in (axis for axis in member.dynamic if axis != "batch"):
            sizes[axis] += step * lot.randint(-(sizes[axis] // 2 // step), sizes[axis] // step)
        with contextlib.suppress(Exception):  # the model does not take them
            if sizes not in (*kept, *member.judged) and len(kept) < MOST_SWEPT:
                inputs = architectures.draw(architectures.blueprint(member.name).inputs, sizes, 1)
                if is_steady(model, inputs):
                    kept.append(sizes)
    return replace(member, judged=kept)


def place_of(name: str) -> int:
    """The tracer makes an input of a number among the defaults, and ends its name with its place."""
    return "xyz".index(name[0]) if name[0] in "xyz" else int(name.rpartition("_")[2])


def judge(graph: Path, member: Member, recording: Recording) -> Verdict:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        session = onnxruntime.InferenceSession(graph, options)
    except Exception as error:
        return Verdict("fails", gist(error))
    seconds = None
    for sizes, (inputs, outputs) in zip(member.judged, recording, strict=True):
        feed = {given.name: inputs[place_of(given.name)] for given in session.get_inputs()}
        try:
            why = difference(session.run(None, feed), outputs)
        except Exception as error:
            why = gist(error)
        if why:
            return Verdict("wrong", f"at {' '.join(f'{axis}={size}' for axis, size in sizes.items())}: {why}", seconds)
        seconds = seconds or min(timeit.repeat(partial(session.run, None, feed), timer=time.thread_time, number=1))
    return Verdict("right", "", seconds)
