"""Dynamic axes that a watched export took for always 1, because they are 1 in its example."""

from collections.abc import Mapping

from exportable.facts.code import Code
from exportable.syntax.nodes import Function, first_line


def taken_for_one(code: Code, function: Function) -> dict[str, Mapping[str, int]]:
    """For the exported model's own `forward`: by each axis's name, where it is in each parameter."""
    return {name: arguments for line, name, arguments in code.run.unit_axes if line == first_line(function)}
