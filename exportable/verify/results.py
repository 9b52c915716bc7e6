"""What a verification found."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from exportable.worker.protocol.details import Operand as Operand
from exportable.worker.protocol.jobs import Progress as Progress
from exportable.worker.protocol.verdicts import Export as Export
from exportable.worker.protocol.verdicts import Fault as Fault
from exportable.worker.protocol.verdicts import Place as Place
from exportable.worker.protocol.verdicts import Probe as Probe

if TYPE_CHECKING:
    from exportable.finding import Finding, Problem
    from exportable.project import Project

EXPORT_CALL_RULE = "export-call"
"""The name under which an edit of the export script is reported. That rule's page describes these edits."""


@dataclass(frozen=True)
class Cure:
    """A worked example of how a fault of some kind is mended. It is not made from the user's code."""

    title: str
    diff: str


@dataclass(frozen=True)
class Handover:
    """What a person or a coding assistant needs in order to mend one fault by hand."""

    statement: str = ""
    """The whole statement at the fault's first place."""
    operands: tuple[Operand, ...] = ()
    """What that statement reads."""
    hunk: str = ""
    """With `--against`: the part of the patch at the fault's first place, as a diff."""
    failing_input: Path | None = None
    """An .npz file, with an array for each input."""
    replay: str = ""
    """The command that runs the export again, with that input among the probes."""
    tried: tuple[str, ...] = ()
    """The fixes at the fault's lines that were tried and taken back, each with the reason."""
    cure: Cure | None = None


@dataclass(frozen=True)
class Verification:
    """One run of the script, with every export in it judged."""

    exports: tuple[Export, ...]
    target: str = "onnxruntime"
    versions: Mapping[str, str] = field(default_factory=dict)
    """Of python, torch and onnxruntime, in the interpreter that ran the model."""
    reference: str = "the model as it is now"
    """What ONNX Runtime's outputs were compared with."""
    notes: tuple[str, ...] = ()
    outputs: tuple[Path, ...] = ()
    """The graphs that `--output` kept."""
    script_changes: tuple[str, ...] = ()
    """How `--fix-script` changed the export, each to follow "with"."""
    stopped: str = ""
    """Why the runs ended early: the budget, a timeout or Ctrl-C. The result is then the best up to there."""
    handovers: tuple[Handover, ...] = ()
    """One for each of `faults`."""
    uncommitted: tuple[Path, ...] = ()
    """Without `--against`: the files of the model that differ from git's HEAD, whose edits no reference has checked."""

    @property
    def confirmed(self) -> bool:
        """Whether there was an export, and each was confirmed. The exit status is then 0."""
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
