"""Probes with what real inputs hold and noise does not: silence, padding, special ids and confident logits.

Each is aimed: at an operator whose graph is known to differ there, or at a number that an input is compared with.
"""

from __future__ import annotations

import contextlib
import math
from typing import Iterator

import torch

from ..watch.steps import Step, Steps
from . import inputs
from .edge_operators import EDGES
from .pool import Pool

_EQUALITIES = ("eq", "ne", "isin", "contains")
_ORDERS = ("lt", "le", "gt", "ge", "less", "greater")
_SAME_VALUES = frozenset(
    "clone to view reshape flatten squeeze unsqueeze getitem contiguous transpose permute long float expand".split()
)
_CURVES = ("sigmoid", "softmax", "tanh")
_LOGARITHMS = ("log", "log2", "log10", "log1p", "logit")
_BUILT_FROM = {"angle": "atan2"}
"""The census has no complex samples."""
_WHOLE = (torch.int32, torch.int64)
_CONFIDENT = 64.0
_MOST_FACTOR = 4096
_MOST_CONSTANTS = 6


def try_edges(pool: Pool) -> None:
    steps = _steps_of_example(pool)
    exporter = "dynamo" if pool.call.dynamo else "torchscript"
    for values in dict.fromkeys([*_for_operators(pool, steps, exporter), *_for_constants(pool, steps)]):
        pool.try_values(pool.fit(pool.example), values, listed=False)


def _steps_of_example(pool: Pool) -> list[Step]:
    saturating = {name for (_, edge), names in EDGES.items() if edge == "large" for name in names}
    steps = Steps(pool.call.example, peaks_of={*saturating, *_CURVES})
    with contextlib.suppress(Exception), steps:  # the steps so far still count
        pool.watcher.run(pool.call.example, exporting=False, values=False)
    return steps.steps


def _for_operators(pool: Pool, steps: list[Step], exporter: str) -> Iterator[str]:
    def sensitive_to(edge: str) -> list[Step]:
        names = () if pool.call.is_program else EDGES.get((exporter, edge), ())
        return [step for step in steps if _BUILT_FROM.get(step.operator, step.operator) in names and step.from_input]

    example = pool.call.example
    needs_zeros = bool(sensitive_to("zeros")) or (exporter == "dynamo" and any(map(_adds_an_epsilon, steps)))
    if needs_zeros:
        yield inputs.ZERO_PADDED
    is_masked = bool(sensitive_to("masked")) and _has_mask(steps, example)
    if is_masked or needs_zeros or any(map(_is_whole, sensitive_to("whole zeros"))):
        yield inputs.ALL_PADDING
    if is_masked:
        for index, tensor in enumerate(example):
            if tensor.dtype == torch.bool:  # true may stand for padding
                yield inputs.special(True, index, whole_row=True)
            elif tensor.is_floating_point() and tensor.numel() and float(tensor.detach().min()) < -1e3:
                yield inputs.special(float(tensor.detach().min()), index, whole_row=True)
        for index, number in _compared(steps, len(example), _EQUALITIES)[:2]:
            yield inputs.special(number, index, whole_row=True)
    if any(map(_is_whole, sensitive_to("negative"))):
        # A length or a mask is never negative. An id may be, as padding.
        ids = [at for at, x in enumerate(example) if x.dtype in _WHOLE and x.dim() > 1 and bool((x > 1).any())]
        yield from (inputs.special(-1, index) for index in ids[:2])
    peaks = [step.peak for step in sensitive_to("large") + _curves_under_logarithms(steps) if step.peak]
    if peaks and any(tensor.is_floating_point() for tensor in example):
        factor = min(max(2 ** math.ceil(math.log2(_CONFIDENT / min(peaks))), 4), _MOST_FACTOR)
        yield from (inputs.scaled(factor), inputs.scaled(-factor))


def _adds_an_epsilon(step: Step) -> bool:
    """Whether a step adds a number so small that the dynamo exporter's optimiser takes it for 0."""
    return step.operator == "add" and step.from_input and any(0 < abs(one) <= 1e-8 for one in step.constants)


def _is_whole(step: Step) -> bool:
    return step.dtype in _WHOLE


def _has_mask(steps: list[Step], example: list[torch.Tensor]) -> bool:
    """Whether an input is a mask, or the model makes one from its inputs."""
    if any(step.dtype == torch.bool and step.from_input for step in steps):
        return True
    return any(
        tensor.numel() and bool(((tensor == 0) | (tensor == 1) | (tensor < -1e3)).all())
        for tensor in example
        if not tensor.is_complex()
    )


def _curves_under_logarithms(steps: list[Step]) -> list[Step]:
    """A runtime's sigmoid is right to the last place of 1, so the logarithm of a tiny one is far off."""
    found = []
    for step in (step for step in steps if step.operator in _LOGARITHMS):
        near = list(step.parents)
        for _ in range(2):
            near += [parent for number in near for parent in steps[number].parents]
        found += [steps[number] for number in near if steps[number].operator in _CURVES]
    return found


def _for_constants(pool: Pool, steps: list[Step]) -> list[str]:
    """Each number that an input is compared with, unless the example has values on both sides or at it."""
    example, found = pool.call.example, []
    for index, number in _compared(steps, len(example), _EQUALITIES):
        if _fits(example[index], number) and not (example[index] == number).any():
            found.append(inputs.special(number, index))
    for index, number in _compared(steps, len(example), _ORDERS):
        tensor = example[index].detach()
        if _fits(tensor, number) and not tensor.min() < number < tensor.max():
            gap = max(abs(number), 1.0) / 2 if tensor.is_floating_point() else 1
            beyond = number + gap if number >= tensor.max() else number - gap
            found += [inputs.special(one, index) for one in (number, beyond) if _fits(tensor, one)]
    return list(dict.fromkeys(found))[:_MOST_CONSTANTS]


def _compared(steps: list[Step], count: int, operators: tuple[str, ...]) -> list[tuple[int, float]]:
    """The inputs that these operators compare with a number, and that number. The first `count` steps are inputs."""
    found = []
    for step in (step for step in steps if step.operator in operators):
        for number in step.parents:
            while number >= count and steps[number].operator in _SAME_VALUES and steps[number].parents:
                number = steps[number].parents[0]
            if number < count:
                found += [(number, constant) for constant in step.constants if math.isfinite(constant)]
    return list(dict.fromkeys(found))


def _fits(tensor: torch.Tensor, number: float) -> bool:
    if not tensor.numel() or tensor.dtype == torch.bool or tensor.is_complex():
        return False
    if tensor.is_floating_point():
        return abs(number) <= torch.finfo(tensor.dtype).max
    limits = torch.iinfo(tensor.dtype)
    return number == int(number) and limits.min <= number <= limits.max
