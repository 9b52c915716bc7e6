"""All that passes between the tool and the worker. Both import it, so it needs only the standard library."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass, field, is_dataclass
from pathlib import Path
from typing import Any, Callable, List, Mapping, NamedTuple, Sequence, Tuple, Union

Line = Tuple[str, int]
Stack = List[Line]
"""Innermost first."""
Span = Tuple[int, int, int, int]
Progress = Callable[[str], None]
"""Is told, in a few words, each step as it starts."""


class Script(NamedTuple):
    words: list[str]


class Input(NamedTuple):
    name: str
    dtype: str
    sizes: list[tuple[str | None, int]]  # with the names of the dynamic ones


class Model(NamedTuple):
    module: str
    expression: str
    inputs: list[Input]
    exporter: str | None
    opset: int | None


class Setup(NamedTuple):
    """What to run, and what to judge it by."""

    program: Script | Model
    directory: str
    axes: dict[str, tuple[int, int, int]]  # least, most and step
    tolerance: float | None
    target: str = "onnxruntime"
    sources: Mapping[Path, bytes] = {}  # run in place of what is on disk
    reference: str = ""  # jobs with the same name share one recording of the original
    export_count: int | None = None  # the script is stopped after this many
    has_later_steps: bool = True  # unless that is known to be false, right graphs let the script run on
    cpu: bool = False
    fix_script: bool = False  # a model that keeps state is also recorded over sequences of calls
    export_seconds: float | None = None  # of processor time
    samples: Sequence[str] = ()  # files, or MODULE:EXPRESSION
    programs: bool = False  # judge each `torch.export.export`, although the code also names an ONNX export
    provider: str | None = None  # of ONNX Runtime, as the user typed it
    optimization: str | None = None  # ONNX Runtime's level; None is its default


class ExamineJob(NamedTuple):
    setup: Setup
    export: bool
    needed: Sequence[frozenset[str]] = ()  # for each export, probes' labels: a graph that misses one is of no interest


class AdviseJob(NamedTuple):
    setup: Setup
    exports: list[int]
    edits_failed: bool = False  # the edits of the call have been tried already


class KeepJob(NamedTuple):
    destinations: dict[str, str]  # by the path of the graph
    marks: Sequence[str] = ()  # for each, why it is not confirmed


ScriptJob = Union[ExamineJob, AdviseJob]
Job = Union[ScriptJob, KeepJob]
JOURNAL = "journal"


def undo_folder(directory: str, scratch: str) -> str:
    """Where the user's files wait while a script runs: on their own disk, and where the next run will look."""
    return os.path.join(os.path.realpath(directory if os.access(directory, os.W_OK) else scratch), ".exportable-undo")


class Step(NamedTuple):
    text: str


class Missing(NamedTuple):
    module: str
    why: str


class Ended(NamedTuple):
    status: int


Message = Union[Step, Missing, Ended]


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
    """One of cannot-run, export-fails, does-not-load, runtime-error, wrong-output, pinned-axis, wrong-opset,
    lost-write, frozen-value, carried-state, random-model, untested, spoiled-later and target-refuses. Warnings are
    target-warning, untested-branch, untested-output, untested-file and unknown-axis."""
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
        is_sample = self.values.startswith("sample ")
        parts += ["the example" if self.values == "example" else self.values + " values" * (not is_sample)]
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


class FileRun(NamedTuple):
    expressions: dict[Span, Seen]
    functions: list[int]
    scripted: list[int]
    lines: list[int]


class EntryAxis(NamedTuple):
    entry: Line  # where the exported model's `forward` starts
    trouble: str  # `taken-for-one` or `unsolved`
    name: str
    arguments: dict[str, int]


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
    fell_short: bool = False  # the graph missed a needed probe, and the examination ended there


class Failure(NamedTuple):
    message: str
    stack: Stack
    exited: bool = False
    in_model: bool = False
    needs_cpu: bool = False


@dataclass
class Result:
    examined: list[Examined] = field(default_factory=list)
    remedies: dict[int, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    complete: bool = False  # no export call of the script was left out
    has_later_steps: bool | None = None  # the script ends with graphs that no exporter wrote; None if unknown
    only_programs: bool = False  # the script called `torch.export.export`, and no export was judged
    misfits: dict[str, str] = field(default_factory=dict)  # why each of these samples is not for one export
    bad_request: str = ""
    failure: Failure | None = None
    internal_error: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    libraries: list[str] = field(default_factory=list)  # worth importing before the next job


def to_json(value: object) -> str:
    """One line. A value that JSON lacks becomes `{"its type": content}`, so reading needs no annotations."""
    return json.dumps(_tagged(value))


def _tagged(value: Any) -> Any:
    if value is None or isinstance(value, (int, float, str)):
        return value
    if is_dataclass(value) or hasattr(value, "_fields"):
        return {type(value).__name__: _tagged(list(value if isinstance(value, tuple) else vars(value).values()))}
    if isinstance(value, (tuple, frozenset, dict)):
        return {type(value).__name__: _tagged(list(value.items() if isinstance(value, dict) else value))}
    if isinstance(value, (Path, bytes)):
        return {"bytes": value.hex()} if isinstance(value, bytes) else {"Path": [str(value)]}
    return [_tagged(item) for item in value] if isinstance(value, list) else value


def from_json(text: str | bytes) -> Any:
    """Raises `ValueError` for what `to_json` did not write."""
    try:
        return json.loads(text, object_hook=lambda tagged: _built(*tagged.popitem()))
    except (KeyError, TypeError) as error:
        raise ValueError(f"not of this protocol: {error}") from None


def _built(name: str, content: Any) -> Any:
    plain: Any = {"tuple": tuple, "frozenset": frozenset, "dict": dict, "bytes": bytes.fromhex}.get(name)
    return plain(content) if plain else _RECORDS[name](*content)


_RECORDS = {name: value for name, value in list(globals().items()) if isinstance(value, type)}
