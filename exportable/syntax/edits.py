"""The vocabulary in which a rule states its fix. The codemod layer carries it out.

A template is Python with `{holes}`, indented by four spaces. A hole is filled with one of:

- an `ast` expression: its own text, in parentheses where it needs them;
- an `ast` statement or a list of neighbouring ones: their text and comments (alone on its template line);
- a list of expressions: their texts with commas between;
- a string or number: code as it is written;
- `Template`, `Edited`, `Fresh`, `Import` or `Helper`.

`{torch}`, `{F}`, `{nn}`, `{math}` and `{exporting}` need no value. Write `{{` for a brace.
"""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True)
class Import:
    """A dotted name, spelled as the file can reach it. An import is added if there is none."""

    name: str


@dataclass(frozen=True)
class Helper:
    """A function or class of `exportable_rules/helpers/<module>.py`, copied into each file that needs it."""

    module: str
    name: str


@dataclass(frozen=True)
class Fresh:
    """A local name like this one that nothing else uses. Equal ones in one fix are the same name."""

    name: str


class Template:
    def __init__(self, text: str, /, **holes: Hole) -> None:
        self.text = text
        self.holes = holes


class Edited:
    """A copy of an expression or of statements, with edits made inside it."""

    def __init__(self, original: Target, *edits: Replace) -> None:
        self.original = original
        self.edits = edits


Target: TypeAlias = ast.expr | ast.stmt | Sequence[ast.stmt]
Hole: TypeAlias = Target | Sequence["Hole"] | str | int | float | Template | Edited | Fresh | Import | Helper

GUARD = Helper("guard", "_exporting")
STANDARD_HOLES: dict[str, Hole] = {
    "torch": Import("torch"),
    "F": Import("torch.nn.functional"),
    "nn": Import("torch.nn"),
    "math": Import("math"),
    "exporting": GUARD,
}


class Edit:
    def __init__(self, target: Target, text: str, /, **holes: Hole) -> None:
        self.target = target
        self.template = Template(text, **holes)


class Replace(Edit):
    """Put a template in place of an expression, a statement or neighbouring statements. Their comments are kept."""


class Before(Edit):
    """Insert statements before the statement that holds the target."""


class After(Edit):
    """Insert statements after the statement that holds the target. Start with an empty line to add a method."""


def delete(statements: ast.stmt | Sequence[ast.stmt]) -> Replace:
    """Remove statements. A block that this empties gets a `pass`."""
    return Replace(statements, "")


def outside_export(statements: ast.stmt | Sequence[ast.stmt]) -> Replace:
    """Skip statements during export."""
    return Replace(statements, "if not {exporting}():\n    {body}", body=statements)
