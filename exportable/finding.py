"""What a check reports."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from enum import Enum
from pathlib import Path

from exportable.syntax.edits import Edit

EXPORTERS = ("torchscript", "dynamo")


class Harm(str, Enum):
    FAILS = "fails"
    WRONG = "wrong"
    NOT_PORTABLE = "not-portable"

    @property
    def words(self) -> str:
        return {
            Harm.FAILS: "the export fails",
            Harm.WRONG: "the graph is wrong at other inputs",
            Harm.NOT_PORTABLE: "the graph is not portable",
        }[self]


@dataclass(frozen=True)
class Fix:
    title: str
    """What it does, as an order: "Reshape instead"."""
    assumes: str | None = None
    edits: tuple[Edit, ...] = field(default=(), compare=False, repr=False)
    """Empty in a finding that comes from the cache or a large project; the engine works them out again."""
    beyond_onnx_flag: bool = field(default=False, compare=False, repr=False)
    """The run showed that `torch.onnx.is_in_onnx_export()` is false in this export, so the guard must test more."""

    @property
    def safe(self) -> bool:
        return self.assumes is None


@dataclass(frozen=True)
class Finding:
    """Lines and columns count from 1, columns in characters, and `end_column` is just past the end."""

    rule: str
    path: Path
    line: int
    column: int
    end_line: int
    end_column: int
    message: str
    harm: Harm
    exporters: tuple[str, ...] = EXPORTERS
    advice: str | None = None
    hint: bool = False
    """The source only hints at the fault. It does not set the exit status, and plain `fix` leaves it."""
    fix: Fix | None = None
    fallbacks: tuple[Fix, ...] = ()
    """Fixes to try, in order, if a run refutes `fix`."""
    key: str = ""
    """Stays the same while other parts of the file are fixed."""
    cell: int | None = None
    """In a notebook, the cell that the lines are counted in. Cells of every kind count, from 1."""
    last_resort: bool = False
    """A search tries its fix only when no other finding has one left."""

    @property
    def position(self) -> tuple[Path, int, int, int]:
        """What findings are listed by."""
        return self.path, self.cell or 0, self.line, self.column

    def without_edits(self) -> Finding:
        fallbacks = tuple(replace(fix, edits=()) for fix in self.fallbacks)
        return replace(self, fix=self.fix and replace(self.fix, edits=()), fallbacks=fallbacks)

    def fallback(self) -> Finding | None:
        """The same finding with its next fix."""
        if not self.fallbacks:
            return None
        return replace(self, fix=self.fallbacks[0], fallbacks=self.fallbacks[1:])

    def choices(self) -> list[Finding]:
        """This finding, and then the same with each of its fallbacks."""
        following = self.fallback()
        return [self, *(following.choices() if following else ())]


@dataclass(frozen=True)
class Problem:
    """Something that kept the tool from part of its work. A fatal one makes the exit status 2."""

    path: Path
    line: int | None
    message: str
    fatal: bool = False
    cell: int | None = None


@dataclass
class Checked:
    findings: list[Finding] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
