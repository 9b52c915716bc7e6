"""Calls that the graph need not serve, but which training and other callers may make. A patch must not change them."""

from __future__ import annotations

import inspect
import re
from typing import Iterator, NamedTuple

import torch

from ..model.call import ExportCall
from ..system.isolation import can_fork
from .eager_calls import PLAIN, Mode

_MOST_RESIZED, _MOST_VARIED, _MOST_FLAGS = 12, 3, 4
_BATCH = re.compile(r".*batch.*|b|bs|n", re.IGNORECASE)


class OtherCall(NamedTuple):
    label: str
    """To follow "on"."""
    inputs: list[torch.Tensor]
    mode: Mode = PLAIN


def other_calls(call: ExportCall, ordinary: list[torch.Tensor]) -> Iterator[OtherCall]:
    """Each varies one thing about the `ordinary` inputs, which have the example's sizes."""
    yield from list(_resized(call, ordinary))[:_MOST_RESIZED]
    names = call.argument_names()
    floats = [at for at, tensor in enumerate(ordinary) if tensor.is_floating_point() and tensor.numel() > 1]
    for at in floats[:_MOST_VARIED]:
        masked = ordinary[at].clone(memory_format=torch.contiguous_format)
        masked.view(-1)[-1] = float("-inf")
        whole = (ordinary[at].abs() * 2).clamp(max=255).round()  # as pixels and label maps are
        variants = [("as uint8", whole.byte()), ("as int64", whole.long())]
        if can_fork():  # a kernel may crash on it, and only a fork contains that
            variants.append(("with a value of -inf", masked))
        for how, tensor in variants:
            yield OtherCall(f"{names[at]} {how}", [*ordinary[:at], tensor, *ordinary[at + 1 :]])
    for at, tensor in enumerate(ordinary[:_MOST_VARIED]):  # an arm that is computed and not used may divide by zero
        inputs = [*ordinary[:at], torch.zeros_like(tensor), *ordinary[at + 1 :]]
        yield OtherCall(f"{names[at]} with nothing but zeros", inputs, Mode(gradients=True))
    given = {*call.positional_names(len(call.args)), *call.kwargs}
    flags = [one for one in call.parameters().values() if isinstance(one.default, bool) and one.name not in given]
    for flag in [one for one in flags if one.kind != inspect.Parameter.POSITIONAL_ONLY][:_MOST_FLAGS]:
        yield OtherCall(
            f"a call with {flag.name}={not flag.default}", ordinary, Mode(flag=(flag.name, not flag.default))
        )


def _resized(call: ExportCall, ordinary: list[torch.Tensor]) -> Iterator[OtherCall]:
    """Calls with other sizes along the axes that the export leaves fixed, and an empty list of things.

    Equal axes move as one.
    """
    dynamic = {(one.tensor, one.dim) for one in call.layout.dimensions()}
    # A detector may find no boxes, but nobody runs an empty batch.
    things = [axis for name, axis in call.axes.items() if axis.named and not _BATCH.fullmatch(name)]
    may_be_empty = {use.tensor for axis in things for use in axis.uses if use.dim == 0}
    sharing: dict[tuple[int, int], list[int]] = {}
    for at, tensor in enumerate(ordinary):
        for dim, size in enumerate(tensor.shape if tensor.numel() else ()):
            sharing.setdefault((dim, size), []).append(at)
    for (dim, size), holders in sorted(sharing.items()):
        is_fixed = not any((at, dim) in dynamic for at in holders)
        sizes = [0] if dim == 0 and may_be_empty.intersection(holders) else []
        if is_fixed:
            sizes += [1, size + 1] if dim == 0 else [size - size // 3, 2 * size]
        for other in (other for other in sizes if other != size):
            index = torch.arange(other) % size
            inputs = [one.index_select(dim, index) if at in holders else one for at, one in enumerate(ordinary)]
            yield OtherCall(f"inputs of the shapes {[list(tensor.shape) for tensor in inputs]}", inputs)
