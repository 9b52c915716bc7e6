"""A small tensor or array of sizes, as the Python that works out each of its elements."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from exportable.authoring import Fresh, Hole, Template

_VARIABLES = "nmkjpq"


@dataclass(frozen=True, eq=False)
class Source:
    """A Python sequence of numbers."""

    text: str
    code: Hole
    items: tuple[Hole, ...] | None = None
    """Where it is written out."""
    is_list: bool = False

    def item(self, index: int | Hole) -> Hole:
        if self.items and isinstance(index, int) and -len(self.items) <= index < len(self.items):
            return self.items[index]
        return Template("{items}[{index}]", items=self.code, index=index)


Formula = Callable[[Mapping[str, Hole]], Hole]
"""Gives an element, from the items in the same place of the sources. Those are keyed by their text."""


@dataclass(frozen=True)
class Vector:
    """With no sources it is a single number."""

    sources: tuple[Source, ...]
    formula: Formula
    is_whole: bool
    """Python's elements are ints."""
    is_floating: bool
    """The tensor's or array's are not."""
    in_torch: bool = False
    ratio: tuple[Vector, Vector] | None = None
    """The two whole numbers that it is the quotient of."""
    is_as_written: bool = False
    """The original code gives it, once the variables in that hold lists."""

    @staticmethod
    def number(code: Hole, is_whole: bool) -> Vector:
        return Vector((), lambda _: code, is_whole, not is_whole, is_as_written=True)

    @staticmethod
    def of(source: Source, is_whole: bool) -> Vector:
        return Vector((source,), lambda items: items[source.text], is_whole, not is_whole)

    def like(self, other: Vector) -> Vector:
        """These numbers, as a tensor or array of the other's type."""
        return replace(self, is_floating=other.is_floating, in_torch=other.in_torch)

    def item(self, index: int | Hole) -> Vector:
        element = self.formula({source.text: source.item(index) for source in self.sources})
        return replace(Vector.number(element, self.is_whole).like(self), is_as_written=self.is_as_written)

    def python(self) -> Hole:
        """The number, or a list of the numbers."""
        if not self.sources:
            return self.formula({})
        if length := max(len(source.items or ()) for source in self.sources):
            return Template("[{items}]", items=[self.item(at).python() for at in range(length)])
        variables = {source.text: Fresh(name) for source, name in zip(self.sources, _VARIABLES, strict=False)}
        element, (first, *others) = self.formula(variables), self.sources
        if element is variables[first.text]:
            return first.code if first.is_list else Template("list({items})", items=first.code)
        text = "[{element} for {names} in zip({sources})]" if others else "[{element} for {names} in {sources}]"
        sources = [source.code for source in self.sources]
        return Template(text, element=element, names=list(variables.values()), sources=sources)


def elementwise(text: str, *operands: Vector, is_whole: bool, is_floating: bool) -> Vector:
    """`text` is a template in `{a}` and `{b}`."""

    def formula(items: Mapping[str, Hole]) -> Hole:
        return Template(text, **{name: each.formula(items) for name, each in zip("ab", operands, strict=False)})

    sources = {source.text: source for each in operands for source in each.sources}
    return Vector(tuple(sources.values()), formula, is_whole, is_floating, any(each.in_torch for each in operands))
