"""What the worker leaves beside a graph: facts for choosing fixes, and for whoever mends a fault by hand."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass
from typing import NamedTuple, Sequence

from .verdicts import Line, Stack

FAILING_INPUT = "failing.npz"
"""In the graph's folder, where the graph fails or is wrong on some probe: the first such probe, by input name."""
_FILE = "details.json"


@dataclass(frozen=True)
class Operand:
    """A variable or attribute that a statement reads, as it was on the example just before the statement ran."""

    name: str
    type: str
    """A tensor's or an array's element type, such as `float32`. For anything else, the name of its class."""
    rank: int | None = None
    """None for what is no tensor or array."""
    sizes: tuple[str, ...] = ()
    """Each size as an expression of the dynamic axes, such as `(height + 1) // 2`, fitted to the probes.

    `?` stands for a size that varies in a way that no such expression fits.
    """
    value: str = ""
    """A number, or a sequence of numbers, as such an expression."""


class Details(NamedTuple):
    awkward_nodes: Sequence[Stack] = ()
    """The lines behind each If and ScatterND node, which many runtimes refuse. Empty where they are unknown."""
    operands: Sequence[tuple[Line, Sequence[Operand]]] = ()
    """For the lines that faults lead to."""

    def save(self, folder: str) -> None:
        with open(os.path.join(folder, _FILE), "w", encoding="utf-8") as file:
            json.dump(self, file, default=vars)

    @staticmethod
    def load(folder: str) -> Details:
        """Reads the details of an export from its folder. Empty where the examination ended before it came to them."""
        if not os.path.exists(os.path.join(folder, _FILE)):
            return Details()
        with open(os.path.join(folder, _FILE), encoding="utf-8") as file:
            stacks, operands = json.load(file)
        return Details(
            [[(path, line) for path, line in stack] for stack in stacks],
            [
                ((path, line), [Operand(**{**one, "sizes": tuple(one["sizes"])}) for one in found])
                for (path, line), found in operands
            ],
        )
