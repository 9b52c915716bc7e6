"""The search for other spellings of an operation that the exporter trips over: where to look, and what was found."""

from __future__ import annotations

from typing import NamedTuple


class Suspect(NamedTuple):
    """A line that a fault leads to, and that no fix has cured."""

    export: int
    line: tuple[str, int]
    traced: frozenset[tuple[int, int, int, int]]
    """Where the numbers are that are tensors while the TorchScript exporter traces."""
    stops_the_export: bool
    """The exporter or the runtime raised an error there, so the line is known to be faulty."""


class Respelling(NamedTuple):
    """Another way to write one operation. It names code by its text, so it stays true while other lines are fixed."""

    path: str
    code: str
    """The operation as the user wrote it."""
    is_statement: bool
    operands: tuple[str, ...]
    """The parts of `code` that `{operand0}`, `{operand1}` and so on stand for."""
    title: str
    lines: tuple[str, ...]
    """Templates. The last takes the operation's place, and any others come before its statement.

    A hole that is neither an operand nor a module of torch is a new local name.
    """
    conditions: tuple[str, ...]
    """Templates for what must hold for it to be the same as the original."""
    assumes: str
    scripts: bool
    """Whether TorchScript is known to compile it."""
    is_shown: bool
    """Exported alone, the operation went wrong and this was right. Otherwise both were right, and this is a guess."""
