"""What the worker finds out about an export."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, List, Mapping, NamedTuple, Sequence, Tuple

from .terms import Term

Line = Tuple[str, int]
Stack = List[Line]
"""Innermost first."""
Span = Tuple[int, int, int, int]
GUESS = "a guess: "


@dataclass(frozen=True)
class Place:
    """A line that a fault leads to. Line and column count from 1, in the text that was run."""

    path: Path
    line: int
    column: int = 1
    cause: str = ""
    """What happens on this line, in plain words. It starts with `GUESS` where that was not shown to be the cause."""
    code: str = ""
    rule: str = ""
    """The rule that has a finding on this line, if one has."""
    advice: str = ""
    callers: tuple[tuple[Path, int], ...] = ()
    """The user's lines that led here, innermost first."""

    @staticmethod
    def at(stack: Sequence[Line], cause: str) -> Place:
        """An empty stack gives line 0. The worker drops such a place before it reports the fault."""
        (path, line), *callers = [(Path(path), line) for path, line in stack or [("", 0)]]
        return Place(path, line, cause=cause, callers=tuple(callers))

    @property
    def stack(self) -> Stack:
        return [(str(path), line) for path, line in ((self.path, self.line), *self.callers) if line]


@dataclass(frozen=True)
class Fault:
    """One thing that is wrong with an export."""

    kind: str
    """One of cannot-run, export-fails, does-not-load, runtime-error, wrong-output, wrong-inside, pinned-axis,
    wrong-opset, extra-input, lost-write, frozen-value, frozen-size, frozen-branch, carried-state, random-model,
    untested, spoiled-later, script-fails, changed-behaviour, narrowed-axis and target-refuses. Warnings are
    ignored, target-warning, untested-branch, untested-output, untested-file and unknown-axis."""
    message: str
    places: tuple[Place, ...] = ()
    """The likeliest first. Empty where the line is unknown."""
    advice: str = ""


def axis_failing_only_at_one(failing: Sequence[Mapping[str, int]], right: Sequence[Mapping[str, int]]) -> str:
    """The axis that is 1 in all the failing inputs and in none of the right ones. Empty where there is none."""
    for name in failing[0] if failing and right else ():
        if all(sizes[name] == 1 for sizes in failing) and all(sizes[name] != 1 for sizes in right):
            return name
    return ""


@dataclass(frozen=True)
class Probe:
    """One input, and what became of it."""

    sizes: Mapping[str, int]
    values: str
    """How its values were made from the example's: `example`, `redrawn`, `negated`, ..."""
    outcome: str
    """right, wrong, error (ONNX Runtime raised), rejected (by the original), unstable (the original's own output
    changes as much under rounding noise) or skipped (there was no graph to run, a cheaper probe had failed, or an
    ignore comment rules it out)."""
    detail: str = ""
    error: float | None = None
    """The largest difference, as a share of the value plus a typical value."""
    perturbed: bool = False
    """Run with the all-zero weights made non-zero."""

    @property
    def label(self) -> str:
        parts = [" ".join(f"{name}={size}" for name, size in self.sizes.items())]
        parts.append(spelled_values(self.values))
        if self.perturbed:
            parts.append("perturbed weights")
        return ", ".join(filter(None, parts))


def spelled_values(values: str) -> str:
    """A probe's `values` as a noun: `negated values`, `sample 2`, `-100 in input 1`."""
    if values == "example":
        return "the example"
    return values if values.startswith(("sample ", "inputs ")) or " in input " in values else f"{values} values"


@dataclass(frozen=True)
class Export:
    """One `torch.onnx.export` call."""

    call: Place | None
    """None with `--model`."""
    model: str
    exporter: str
    opset: int | None = None
    """The graph's, or the one asked for where there is no graph."""
    operators: Mapping[str, int] = field(default_factory=dict)
    """How many nodes of each type the graph holds. Empty where there is no graph."""
    limits: Mapping[str, str] = field(default_factory=dict)
    """The sizes that the user said an axis takes, as `MIN:MAX[:STEP]`."""
    probes: tuple[Probe, ...] = ()
    faults: tuple[Fault, ...] = ()
    warnings: tuple[Fault, ...] = ()
    """Worth knowing, but no bar to confirmation."""
    notes: tuple[str, ...] = ()
    tolerance: float = 0.0
    format: str = "onnx"
    """Or `pt2`, for a script that ends with `torch.export.export`. Its exporter counts as dynamo."""
    runtime: str = "ONNX Runtime"
    """What ran the probes, as the subject of a sentence."""

    @property
    def confirmed(self) -> bool:
        return not self.faults and any(probe.outcome == "right" for probe in self.probes)


class Seen(NamedTuple):
    """The values of one expression. `exportable.facts.observed` explains these fields, and those of `FileRun`."""

    types: frozenset[str]
    varies: bool
    traced: bool
    values: tuple[object, ...]
    minimum: float | None
    ranks: frozenset[int]
    dtypes: frozenset[str]
    sizes: tuple[int | None, ...] | None
    dynamic_axes: frozenset[int]
    finite: bool
    classes: tuple[str, ...]
    called_with: Seen | None = None
    terms: tuple[tuple[Term | None, ...], ...] = ()


class FileRun(NamedTuple):
    expressions: dict[Span, Seen]
    functions: list[int]
    scripted: list[int]
    lines: list[int]


class EntryAxis(NamedTuple):
    entry: Line  # where the exported model's `forward` starts
    # `taken-for-one` or `unsolved`; `starred`, whose `arguments` name what `*args` takes; or `default`, whose one
    # argument has a default of the type in `name`
    trouble: str
    name: str
    arguments: dict[str, int]


class Numbers(NamedTuple):
    """Where Python's numbers come from. `exportable.facts.observed` explains the fields."""

    constant_reads: Sequence[Line] = ()
    asked_checks: Sequence[tuple[Line, str]] = ()
    may_select: bool = True
    takes_arrays: bool = False
    has_unprobed_sizes: bool = False


class CallEdit(NamedTuple):
    """A change to an export call that may cure a fault. `worker/judging/edits.py` has the kinds and their details."""

    kind: str
    title: str  # to follow "with"
    details: dict[str, Any]
    stack: Stack  # the lines that lead to the call
    packages: dict[str, str]  # the `__package__` of each of their files


class Examined(NamedTuple):
    """One export call: the verdict, and what the search for fixes needs beside it."""

    export: Export
    graph: str
    axes: list[str]
    asked_opset: int | None
    compiled: bool  # the model is TorchScript whose source was not seen
    recorded: bool  # this run became the reference
    change: str  # how eager runs differ from the reference
    exported: bool
    error: str
    files: dict[str, FileRun]
    blamed: list[Line]
    frozen: list[Line]
    doubted: list[Line]
    entry_axes: list[EntryAxis]
    edits: Sequence[CallEdit] = ()
    sets_onnx_flag: bool = True  # `torch.onnx.is_in_onnx_export()` is true during this export
    captured_strictly: bool = False  # the dynamo exporter fell back on its strict capture
    fell_short: bool = False  # the graph missed a needed probe, and the examination ended there
    numbers: Numbers = Numbers()
