"""What a verification found."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from exportable.finding import Finding, Problem
    from exportable.project import Project

Progress = Callable[[str], None]
"""Is told, in a few words, each step as it starts."""


@dataclass(frozen=True)
class Place:
    """A line that a fault leads to. Line and column count from 1, in the text that was run."""

    path: Path
    line: int
    column: int = 1
    cause: str = ""
    """What happens on this line, in plain words."""
    code: str = ""
    rule: str = ""
    """The rule that has a finding on this line, if one has."""
    advice: str = ""
    callers: tuple[tuple[Path, int], ...] = ()
    """The user's lines that led here, innermost first."""


@dataclass(frozen=True)
class Fault:
    """One thing that is wrong with an export."""

    kind: str
    """One of cannot-run, export-fails, does-not-load, runtime-error, wrong-output, pinned-axis, wrong-opset,
    random-model, untested and target-refuses. Warnings are target-warning, untested-branch, untested-output and
    unknown-axis."""
    message: str
    places: tuple[Place, ...] = ()
    """The likeliest first. Empty where the line is unknown."""
    advice: str = ""


@dataclass(frozen=True)
class Probe:
    """One input, and what became of it."""

    sizes: Mapping[str, int]
    values: str
    """How its values were made from the example's: `example`, `redrawn`, `negated`, ..."""
    outcome: str
    """right, wrong, error (ONNX Runtime raised), rejected (by the original), unstable (the original's own output
    changes as much under rounding noise) or skipped (there was no graph to run)."""
    detail: str = ""
    error: float | None = None
    """The largest difference, as a share of the value plus a typical value."""
    perturbed: bool = False
    """Run with the all-zero weights made non-zero."""

    @property
    def label(self) -> str:
        parts = [" ".join(f"{name}={size}" for name, size in self.sizes.items())]
        parts += ["the example" if self.values == "example" else f"{self.values} values"]
        return ", ".join(filter(None, [*parts, "perturbed weights" * self.perturbed]))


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

    @property
    def confirmed(self) -> bool:
        return not self.faults and any(probe.outcome == "right" for probe in self.probes)


@dataclass(frozen=True)
class Verification:
    """One run of the script, with every export in it judged."""

    exports: tuple[Export, ...]
    target: str = "onnxruntime"
    versions: Mapping[str, str] = field(default_factory=dict)
    """Of python, torch and onnxruntime, in the interpreter that ran the model."""
    reference: str = "the original model"
    """What ONNX Runtime's outputs were compared with."""
    notes: tuple[str, ...] = ()
    outputs: tuple[Path, ...] = ()
    """The graphs that `--output` kept."""

    @property
    def confirmed(self) -> bool:
        """Exit status 0."""
        return bool(self.exports) and all(export.confirmed for export in self.exports)

    @property
    def faults(self) -> tuple[Fault, ...]:
        return tuple(fault for export in self.exports for fault in export.faults)


@dataclass(frozen=True)
class Withdrawn:
    """A fix that was tried and taken back."""

    finding: Finding
    reason: str


@dataclass(frozen=True)
class GuidedFix:
    """The outcome of `fix --script`. No source file has been written: `project.changes` holds the new text."""

    project: Project
    before: Verification
    after: Verification
    fixed: tuple[Finding, ...] = ()
    """Their lines are those of the original text."""
    withdrawn: tuple[Withdrawn, ...] = ()
    remaining: tuple[Finding, ...] = ()
    """Findings left in code that ran, at their lines in the new text. They do not set the exit status."""
    problems: tuple[Problem, ...] = ()

    @property
    def confirmed(self) -> bool:
        """Exit status 0, unless `--diff` printed a patch."""
        return self.after.confirmed
