"""The dynamic axes that an export call asks for."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field
from typing import Any, Dict, Iterator, Mapping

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
    named: bool = True
    """The export call gave the name."""

    def nearest(self, size: int) -> int:
        """The allowed size that is closest to `size`, away from the example where it lies between two."""
        steps, rest = divmod(size - self.least, self.step)
        steps += bool(rest) and size > self.example
        return self.least + self.step * max(0, min(steps, (self.most - self.least) // self.step))

    @property
    def is_bounded(self) -> bool:
        return self.most < _UNBOUNDED

    def limit(self) -> str:
        """The axis's range as `--axis` spells it."""
        bounds = f"{self.least}:{self.most if self.is_bounded else ''}"
        return f"{bounds}:{self.step}" if self.step > 1 else bounds


@dataclass
class Sum:
    """One dimension of one input tensor that follows several axes, as a mask spans the past and the new tokens."""

    tensor: int
    dim: int
    terms: dict[str, int]
    """Each axis, with its factor."""
    offset: int = 0

    def at(self, sizes: Sizes) -> int:
        return self.offset + sum(factor * sizes[name] for name, factor in self.terms.items())


class Axes:
    """The axes that move freely, by name, and the dimensions that follow them."""

    def __init__(self, tensors: list[torch.Tensor]) -> None:
        self._shapes = [tensor.shape for tensor in tensors]
        self.free: dict[str, Axis] = {}
        self.sums: list[Sum] = []

    def dimensions(self) -> list[Sum]:
        """Every dynamic dimension of every input."""
        uses = [(name, use) for name, axis in self.free.items() for use in axis.uses]
        return [Sum(use.tensor, use.dim, {name: use.scale}, use.offset) for name, use in uses] + self.sums

    def add(self, tensor: int, spec: Any, label: str) -> None:
        """`spec` is a tensor's entry in `dynamic_shapes`. An axis with no name gets the label and its position."""
        for dim, size in spec.items() if isinstance(spec, Mapping) else enumerate(spec or ()):
            self.add_dim(size, Use(tensor, dim), f"{label}_{dim}")

    def add_dim(self, dim: Any, use: Use, unnamed: str) -> None:
        shape = self._shapes[use.tensor]
        if not is_dynamic(dim) or not -len(shape) <= use.dim < len(shape):
            return
        use.dim %= len(shape)
        if hasattr(dim, "root"):  # such as 2 * other + 1
            use.offset, use.scale = int(dim.fn(0)), int(dim.fn(1) - dim.fn(0))
            dim = dim.root
        name = (dim if isinstance(dim, str) else getattr(dim, "__name__", "")) or unnamed
        size = (shape[use.dim] - use.offset) // use.scale
        if name in self.free and self.free[name].example != size:  # one name for two sizes cannot move as one
            name = f"{name}_{size}"
        axis = self.free.setdefault(name, Axis(name, size, named=name != unnamed))
        axis.uses.append(use)
        axis.optional = _hint(dim) == "AUTO"
        least, most = getattr(dim, "min", None), getattr(dim, "max", None)
        if isinstance(least, int) and least > 1:
            axis.least, axis.limited = least, True
        if isinstance(most, int) and most < _UNBOUNDED:
            axis.most, axis.limited = most, True

    def follow_names(self) -> None:
        """Tie each axis whose name is a formula of others, such as `past + new`, if the example's sizes fit it."""
        formulas = {name: _formula(name) for name in self.free if not name.isidentifier()}
        for name, formula in formulas.items():
            terms = {term: factor for term, factor in formula.items() if term in self.free and term not in formulas}
            offset = self.free[name].example - sum(factor * self.free[term].example for term, factor in terms.items())
            # A term that names no axis, such as a length that is fixed at 1, is a constant.
            unknown = formula.keys() - terms.keys() - {""}
            if terms and (offset >= 0 if unknown else offset == formula.get("", 0)):
                self.tie(name, terms)

    def tie(self, name: str, terms: dict[str, int]) -> None:
        """From here on, the axis grows by each term's factor when that term grows by one."""
        axis = self.free.pop(name)
        offset = axis.example - sum(factor * self.free[term].example for term, factor in terms.items())
        for use in axis.uses:
            scaled = {term: factor * use.scale for term, factor in terms.items()}
            self._follow(Sum(use.tensor, use.dim, scaled, offset * use.scale + use.offset))
        for one in [one for one in self.sums if name in one.terms]:
            factor = one.terms.pop(name)
            one.offset += factor * offset
            one.terms.update({term: one.terms.get(term, 0) + factor * terms[term] for term in terms})
        if len(terms) == 1 and axis.limited and min(terms.values()) > 0:
            ((term, factor),) = terms.items()
            leader = self.free[term]
            leader.least = max(leader.least, -((offset - axis.least) // factor))
            leader.most = min(leader.most, (axis.most - offset) // factor) if axis.is_bounded else leader.most
            leader.limited = True

    def _follow(self, dimension: Sum) -> None:
        (name, factor), *others = dimension.terms.items()
        if others or factor < 1:
            self.sums.append(dimension)
        else:
            self.free[name].uses.append(Use(dimension.tensor, dimension.dim, factor, dimension.offset))


def is_dynamic(dim: Any) -> bool:
    """Whether one size in `dynamic_shapes` is dynamic."""
    return not (dim is None or isinstance(dim, (int, list, tuple, Mapping)) or _hint(dim) == "STATIC")


def _hint(dim: Any) -> str | None:
    return getattr(getattr(dim, "type", dim), "name", None)


def _formula(text: str) -> dict[str, int]:
    """The factor of each name in a linear formula, with the constant under "". Empty for other text."""

    def read(node: ast.AST) -> dict[str, int]:
        if isinstance(node, ast.Name):
            return {node.id: 1}
        if isinstance(node, ast.Constant) and type(node.value) is int:
            return {"": node.value}
        if isinstance(node, ast.BinOp):
            left, right = read(node.left), read(node.right)
            if isinstance(node.op, (ast.Add, ast.Sub)):
                sign = 1 if isinstance(node.op, ast.Add) else -1
                return {name: left.get(name, 0) + sign * right.get(name, 0) for name in {**left, **right}}
            for number, other in ((left, right), (right, left)):
                if isinstance(node.op, ast.Mult) and list(number) == [""]:
                    return {name: number[""] * factor for name, factor in other.items()}
        raise ValueError

    try:
        return read(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, ValueError):
        return {}


def leaf_specs(value: Any, spec: Any) -> Iterator[Any]:
    """The entry of `dynamic_shapes` for each leaf of `value`."""
    if trees.is_leaf(value):
        yield spec
        return
    children = trees.children(value)
    if isinstance(spec, Mapping):
        spec = [spec.get(key) for key in trees.keys(value)]
    for child, entry in zip(children, [*(spec if isinstance(spec, (list, tuple)) else ()), *[None] * len(children)]):
        yield from leaf_specs(child, entry)
