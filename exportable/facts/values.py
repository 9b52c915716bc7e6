"""What is known about the value of an expression."""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, fields
from enum import Enum, auto
from functools import reduce
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple

from exportable.facts.links import Links
from exportable.facts.observed import Seen

ARITHMETIC = {
    **{name: name for name in ("int", "float", "bool", "tuple", "list", "abs", "any", "all", "sum")},
    **{spelled: name for name in ("ceil", "floor", "max", "min", "int") for spelled in (name, f"_sym_{name}")},
    "_sym_trunc": "int",
    "_max_size": "max",
    "_min_size": "min",
    "_either": "any",
    "_both": "all",
    "_largest": "max",
    "_smallest": "min",
    **{name: name for name in ("_differ", "_select_size", "_ceil_div", "_exact_div", "_exact_floordiv")},
}
"""The functions of numbers that a size can pass through, each with the operation that it stands for."""


class Kind(Enum):
    UNKNOWN = auto()
    TENSOR = auto()
    ARRAY = auto()
    SHAPE = auto()
    """A `torch.Size`, or a slice of one."""
    INT = auto()
    FLOAT = auto()
    NUMBER = auto()
    """A Python int or float, not known which."""
    BOOL = auto()
    SEQUENCE = auto()
    LAYER = auto()
    OBJECT = auto()
    """An instance of one of the project's classes that is not known to be a model."""
    NONE = auto()
    OTHER = auto()


NUMBERS = (Kind.INT, Kind.FLOAT, Kind.NUMBER)


class Valued(Links, ABC):
    """A file whose expressions have values."""

    @abstractmethod
    def value(self, node: ast.expr) -> Value: ...


class Built(NamedTuple):
    """A call that builds a layer or another object."""

    code: Valued
    call: ast.Call


@dataclass(slots=True)  # never changed, but a frozen one takes six times as long to make
class Value:
    """`kind`, `sized`, `valued` and `axes` are best guesses. `proven`, `rank`, `ones`, `filled`, `floating` and
    `constant` come from the source alone, hold for every caller, and can carry a safe fix.
    """

    kind: Kind = Kind.UNKNOWN
    proven: bool = False
    """The kind is certain."""
    rank: int | None = None
    ones: frozenset[int] = frozenset()
    """Axes of size 1, counted from either end; from both where the rank is known."""
    batched_rank: int | None = None
    """The rank, unless a convolution or pool was given one sample with no batch axis."""
    filled: bool = False
    """No axis but the first can be empty."""
    floating: bool | None = None
    weight: bool = False
    """A parameter or buffer, whose shape does not follow the input's."""
    constant: Any = None
    """A literal number, truth value or string, or a tuple of those."""
    sized: bool = False
    """A Python number, truth value or sequence worked out from a tensor's shape."""
    valued: bool = False
    """A Python number, truth value or sequence worked out from a tensor's elements, as by `.item()`."""
    axes: frozenset[int] = frozenset()
    """For a sized value: the axes that it was worked out from, where the source names them."""
    size_of: tuple[ast.expr, int | None] | None = None
    """It is exactly `tensor.shape[axis]`, or with None the whole shape. Compare tensors with `Code.same_value`."""
    items: tuple[Value, ...] | None = None
    """Of a sequence or shape whose length is known."""
    element: Value | None = None
    """What any item of a sequence is."""
    built: tuple[Built, ...] = ()
    """For a layer or object: each call that may have built it."""
    seen: Seen | None = None
    """What a watched run showed of this very expression."""

    @property
    def is_tensor(self) -> bool:
        return self.kind is Kind.TENSOR

    @property
    def is_number(self) -> bool:
        return self.kind in NUMBERS

    @property
    def dynamic(self) -> bool | None:
        """Whether a number, or a tensor's shape, changes with the input. Without a run only False can be known."""
        if self.seen is not None:
            return self.seen.varies or bool(self.seen.dynamic_axes)
        return False if self.constant is not None or self.weight else None

    @property
    def likely_rank(self) -> int | None:
        """The proven rank, or else the only one that a run showed."""
        if self.rank is None and self.seen and len(self.seen.ranks) == 1:
            return min(self.seen.ranks)
        return self.batched_rank if self.rank is None else self.rank

    def with_rank(self, rank: int | None) -> Value:
        """The value once its rank is known, with each axis of size 1 counted from both ends."""
        if rank is None:
            return self
        ones = {axis % rank for axis in self.ones if -rank <= axis < rank}
        return replace(self, rank=rank, batched_rank=None, ones=frozenset(ones | {axis - rank for axis in ones}))

    def guessed(self) -> Value:
        """The value with its guesses and none of its proofs, for where other code may supply something else."""
        return Value(
            self.kind,
            weight=self.weight,
            sized=self.sized,
            valued=self.valued,
            axes=self.axes,
            items=self.items and tuple(item.guessed() for item in self.items),
            element=self.element and self.element.guessed(),
            built=self.built,
        )

    def before_the_call(self) -> Value:
        """The value as a constructor's: what is worked out before the model is called cannot follow its input."""
        if not (self.sized or self.valued):
            return self
        items = self.items and tuple(item.before_the_call() for item in self.items)
        element = self.element and self.element.before_the_call()
        return replace(self, sized=False, valued=False, axes=frozenset(), size_of=None, items=items, element=element)

    def item(self, index: int | None = None) -> Value:
        """One item of a sequence, shape or tensor; with None, any of them."""
        if self.items is not None and index is not None:
            return self.items[index] if -len(self.items) <= index < len(self.items) else UNKNOWN
        if self.items:
            return join(self.items)
        if self.kind is Kind.SHAPE:
            whole = self.size_of if self.size_of and index is not None else None
            return Value(
                Kind.INT,
                self.proven,
                sized=self.sized,
                axes=frozenset([index]) if whole and index is not None and self.sized else self.axes,
                size_of=whole and (whole[0], index),
            )
        if self.kind in (Kind.TENSOR, Kind.ARRAY):
            return Value(self.kind, self.proven, floating=self.floating, weight=self.weight)
        if self.element is None and (self.sized or self.valued):
            return Value(Kind.NUMBER, sized=self.sized, valued=self.valued, axes=self.axes)
        return self.element or UNKNOWN


_fields_of = attrgetter(*(field.name for field in fields(Value)))

if TYPE_CHECKING:
    from dataclasses import replace as replace
else:

    def replace(value, **changes):
        """`dataclasses.replace` for a `Value`, at a fifth of the cost."""
        copy = Value(*_fields_of(value))
        for name, new in changes.items():
            setattr(copy, name, new)
        return copy


UNKNOWN = Value()
TENSOR = Value(Kind.TENSOR, proven=True)
LIKELY_TENSOR = Value(Kind.TENSOR)


def derived(kind: Kind, sources: Iterable[Value], proven: bool = False) -> Value:
    """A Python value that is worked out from others."""
    sized = valued = False
    axes: frozenset[int] = frozenset()
    for source in sources:
        sized, valued, axes = sized or source.sized, valued or source.valued, axes | source.axes
    return Value(kind, proven, sized=sized, valued=valued, axes=axes)


def sequence(items: Iterable[Value]) -> Value:
    items = tuple(items)
    constants = tuple(item.constant for item in items)
    return replace(derived(Kind.SEQUENCE, items, True), items=items, constant=None if None in constants else constants)


def sequence_of(element: Value, proven: bool = True) -> Value:
    return replace(derived(Kind.SEQUENCE, [element], proven), element=element)


def join(values: Iterable[Value]) -> Value:
    """What is true of a value that may be any of these."""
    values = list(values)
    return reduce(_join, values) if values else UNKNOWN


def _join(a: Value, b: Value) -> Value:
    if a is b:
        return a
    for vague, other in ((a, b), (b, a)):
        if vague.kind is not other.kind and vague.kind in (Kind.UNKNOWN, Kind.NONE):
            return other.guessed() if other.kind is not Kind.NONE else UNKNOWN
    if a.kind is not b.kind:
        kinds = {a.kind, b.kind}
        if kinds <= {*NUMBERS, Kind.BOOL}:
            return derived(Kind.NUMBER, (a, b), a.proven and b.proven)
        if kinds == {Kind.SHAPE, Kind.SEQUENCE}:
            return derived(Kind.SEQUENCE, (a, b), a.proven and b.proven)
        return derived(Kind.UNKNOWN, (a, b))

    def agreed(first: Any, second: Any) -> Any:
        return first if type(first) is type(second) and first == second else None

    items = tuple(map(_join, a.items, b.items)) if a.items and b.items and len(a.items) == len(b.items) else None
    elements = [value.item() for value in (a, b) if value.items != ()] if a.kind is Kind.SEQUENCE else []
    return replace(
        derived(a.kind, (a, b), a.proven and b.proven),
        rank=agreed(a.rank, b.rank),
        ones=a.ones & b.ones,
        batched_rank=None
        if a.rank == b.rank is not None
        else agreed(a.batched_rank or a.rank, b.batched_rank or b.rank),
        filled=a.filled and b.filled,
        floating=agreed(a.floating, b.floating),
        weight=a.weight and b.weight,
        constant=agreed(a.constant, b.constant),
        size_of=agreed(a.size_of, b.size_of),
        items=items,
        element=join(elements) if elements and items is None else None,
        built=tuple(dict.fromkeys(a.built + b.built)),
    )


_SEEN_KINDS = {
    frozenset({"tensor"}): Kind.TENSOR,
    frozenset({"array"}): Kind.ARRAY,
    frozenset({"shape"}): Kind.SHAPE,
    frozenset({"int"}): Kind.INT,
    frozenset({"float"}): Kind.FLOAT,
    frozenset({"int", "float"}): Kind.NUMBER,
    frozenset({"bool"}): Kind.BOOL,
    frozenset({"sequence"}): Kind.SEQUENCE,
    frozenset({"shape", "sequence"}): Kind.SEQUENCE,
    frozenset({"module"}): Kind.LAYER,
    frozenset({"none"}): Kind.NONE,
    frozenset({"other"}): Kind.OTHER,
}


def observed(value: Value, seen: Seen) -> Value:
    """A value with what a run showed of it. That corrects the guesses, and proves nothing."""
    kind = _SEEN_KINDS.get(seen.types) or _SEEN_KINDS.get(seen.types - {"none"}, Kind.UNKNOWN)
    if kind is not value.kind and (kind, value.kind) != (Kind.OTHER, Kind.OBJECT):
        narrowed = kind in NUMBERS and value.kind in NUMBERS
        value = replace(value if narrowed else value.guessed(), kind=kind)
    if kind in (Kind.TENSOR, Kind.LAYER):
        return replace(value, seen=seen, sized=False, valued=False)
    follows_input = seen.varies or seen.traced
    return replace(value, seen=seen, sized=value.sized or (follows_input and not value.valued))
