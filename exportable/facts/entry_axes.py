"""Dynamic axes and defaults that a watched export had trouble with, as the exported model's `forward` gets them."""

from collections.abc import Mapping

from exportable.facts.code import Code
from exportable.syntax.nodes import Function, first_line

Axes = dict[str, Mapping[str, int]]
"""By each axis's name, where it is in each parameter. That is empty unless each of those is a plain tensor."""


def taken_for_one(code: Code, function: Function) -> Axes:
    """They are 1 in the example, and the exporter has kept that."""
    return _with_trouble(code, function, "taken-for-one")


def unsolved(code: Code, function: Function) -> Axes:
    """The exporter's solver gave up on an equation in them."""
    return _with_trouble(code, function, "unsolved")


def starred_inputs(code: Code, function: Function) -> list[str]:
    """A name for each input that `*args` takes, where the exporter could not match `dynamic_axes` to those."""
    return [name for names in _with_trouble(code, function, "starred").values() for name in names]


def traced_defaults(code: Code, function: Function) -> dict[str, str]:
    """The parameters whose defaults the exporter made inputs of, each with `int`, `float`, `bool` or their plural."""
    wanted = first_line(function), "default"
    return {
        name: kind for line, trouble, kind, names in code.run.entry_axes if (line, trouble) == wanted for name in names
    }


def _with_trouble(code: Code, function: Function, trouble: str) -> Axes:
    wanted = first_line(function), trouble
    return {name: arguments for line, kind, name, arguments in code.run.entry_axes if (line, kind) == wanted}
