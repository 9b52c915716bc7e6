"""The dynamic axes that an export call asks for."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Callable, Dict, Iterator, Mapping

import torch

from . import trees

Sizes = Dict[str, int]
_UNBOUNDED = 2**31


@dataclass
class Use:
    """One dimension of one input tensor that follows an axis."""

    tensor: int
    dim: int
    scale: int = 1
    offset: int = 0


@dataclass
class Axis:
    name: str
    example: int
    uses: list[Use] = field(default_factory=list)
    least: int = 1
    most: int = _UNBOUNDED
    step: int = 1
    limited: bool = False
    """The user gave the bounds."""
    optional: bool = False
    """`Dim.AUTO`: the exporter may pin it."""

    def nearest(self, size: int) -> int:
        """The allowed size that is closest to `size`, away from the example where it lies between two."""
        steps, rest = divmod(size - self.least, self.step)
        steps += bool(rest) and size > self.example
        return self.least + self.step * max(0, min(steps, (self.most - self.least) // self.step))

    @property
    def is_bounded(self) -> bool:
        return self.most < _UNBOUNDED

    def limit(self) -> str:
        return f"{self.least}:{self.most if self.is_bounded else ''}" + f":{self.step}" * (self.step > 1)


class AxisCollector:
    """Gathers axes by name, so that the dimensions that share one move together."""

    def __init__(self, tensors: list[torch.Tensor]) -> None:
        self._tensors = tensors
        self.axes: dict[str, Axis] = {}

    def add_dynamic_axes(self, dynamic_axes: Mapping[str, Any], names: dict[str, int]) -> None:
        for name, index in names.items():
            dims = dynamic_axes.get(name, {})
            for dim in dims:
                self._add(dims[dim] if isinstance(dims, Mapping) else f"{name}_{dim}", Use(index, dim))

    def add_dynamic_shapes(self, arguments: Any, shapes: Any, label: Callable[[int], str]) -> None:
        for index, spec in enumerate(_specs(arguments, shapes)):
            for dim, size in spec.items() if isinstance(spec, Mapping) else enumerate(spec or ()):
                self._add_dim(size, Use(index, dim), f"{label(index)}_{dim}")

    def _add_dim(self, dim: Any, use: Use, unnamed: str) -> None:
        hint = getattr(getattr(dim, "type", dim), "name", None)
        if dim is None or isinstance(dim, int) or hint == "STATIC":
            return
        if hasattr(dim, "root"):  # such as 2 * other + 1
            use.offset, use.scale = int(dim.fn(0)), int(dim.fn(1) - dim.fn(0))
            dim = dim.root
        axis = self._add(dim if isinstance(dim, str) else getattr(dim, "__name__", unnamed), use)
        if axis is None:
            return
        axis.optional = hint == "AUTO"
        least, most = getattr(dim, "min", None), getattr(dim, "max", None)
        if isinstance(least, int) and least > 1:
            axis.least, axis.limited = least, True
        if isinstance(most, int) and most < _UNBOUNDED:
            axis.most, axis.limited = most, True

    def _add(self, name: str, use: Use) -> Axis | None:
        shape = self._tensors[use.tensor].shape
        if not -len(shape) <= use.dim < len(shape):
            return None
        use.dim %= len(shape)
        size = (shape[use.dim] - use.offset) // use.scale
        if name in self.axes and self.axes[name].example != size:  # one name for two sizes cannot move as one
            name = f"{name}_{use.tensor}_{use.dim}"
        axis = self.axes.setdefault(name, Axis(name, size))
        axis.uses.append(use)
        return axis


def _specs(value: Any, spec: Any) -> Iterator[Any]:
    """The entry of `dynamic_shapes` for each tensor in `value`."""
    if isinstance(value, torch.Tensor):
        yield spec
    elif isinstance(value, Mapping) and isinstance(spec, Mapping):
        for key, child in value.items():
            yield from _specs(child, spec.get(key))
    elif isinstance(spec, (list, tuple)):
        children = trees.children(value)
        for child, entry in zip(children, [*spec, *[None] * len(children)]):
            yield from _specs(child, entry)
    else:
        yield from [None] * len(trees.tensors(value))
