"""What the tool asks the worker to do, and how a job ends."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable, Mapping, NamedTuple, Sequence, Union

from .demos import Demo, Rehearsal
from .respellings import Respelling, Suspect
from .revisions import Comparison
from .verdicts import Examined, Stack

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
    constants: Mapping[str, str] = {}  # keyword arguments that are no inputs, each as a Python literal


class Setup(NamedTuple):
    """What to run, and what to judge it by."""

    program: Script | Model
    directory: str
    axes: dict[str, tuple[int, int, int]]  # least, most and step
    tolerance: float | None
    target: str = "onnxruntime"
    sources: Mapping[Path, bytes] = {}  # run in place of what is on disk
    reference: str = ""  # jobs with the same name share one recording of the original
    export_count: int | None = None  # the script is stopped after this many, unless their graphs are right
    hold: bool = False  # keep each export call ready for other versions of the source
    rehearse: bool = False  # make each export in a fork first, since the exporter has crashed the script
    cpu: bool = False
    fix_script: bool = False  # a model that keeps state is also recorded over sequences of calls
    export_seconds: float | None = None  # of processor time
    samples: Sequence[str] = ()  # files, or MODULE:EXPRESSION
    programs: bool = False  # judge each `torch.export.export`, although the code also names an ONNX export
    provider: str | None = None  # of ONNX Runtime, as the user typed it
    optimization: str | None = None  # ONNX Runtime's level; None is its default
    comparison: Comparison | None = None  # for `--against`


class ExamineJob(NamedTuple):
    setup: Setup
    export: bool
    needed: Sequence[frozenset[str]] = ()  # for each export, probes' labels: a graph that misses one is of no interest
    version: str = ""  # the same for jobs that run the same source


class AdviseJob(NamedTuple):
    setup: Setup
    exports: list[int]
    edits_failed: bool = False  # the edits of the call have been tried already


class RespellJob(NamedTuple):
    setup: Setup
    suspects: list[Suspect]


class KeepJob(NamedTuple):
    destinations: dict[str, str]  # by the path of the graph
    marks: Sequence[str] = ()  # for each, why it is not confirmed


class DemoJob(NamedTuple):
    """Run a demo, and record a call of its model."""

    setup: Setup
    shared: str  # the folder that takes the recording
    wanted: str  # the call that the user chose, if any
    root: str  # of the project


class RehearseJob(NamedTuple):
    """Run a draft of the export script up to its export, compare its model with the demo's, and find the axes."""

    setup: Setup
    shared: str
    text: str  # of the file that `setup` runs
    inputs_file: str  # the name under which it loads the recorded inputs


ScriptJob = Union[ExamineJob, AdviseJob, RespellJob]
Job = Union[ScriptJob, KeepJob, DemoJob, RehearseJob]


class Hold(NamedTuple):
    """An export call of a script that has been started, at which a process waits to try other versions."""

    number: int
    folder: str
    """Takes the requests."""
    ended: str
    """The file that appears once that process is gone."""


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
    respellings: list[tuple[int, Respelling]] = field(default_factory=list)  # each with the number of its export
    notes: list[str] = field(default_factory=list)
    held: bool = False  # the script was not started, and its export calls were repeated
    complete: bool = False  # no export call of the script was left out
    holds: list[Hold] = field(default_factory=list)  # one for each export, or none
    needs_start: bool = False  # this version cannot be tried from a held export call
    crash: int | None = None  # the exit status of a held try that gave no answer
    only_programs: bool = False  # the script called `torch.export.export`, and no export was judged
    misfits: dict[str, str] = field(default_factory=dict)  # why each of these samples is not for one export
    bad_request: str = ""
    failure: Failure | None = None
    internal_error: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    libraries: list[str] = field(default_factory=list)  # worth importing before the next job
    demo: Demo | None = None
    rehearsal: Rehearsal | None = None

    def add(self, part: Result) -> None:
        """Takes in the result of one export call."""
        self.examined += part.examined
        self.remedies.update(part.remedies)
        self.respellings += part.respellings
        self.failure = self.failure or part.failure
        self.bad_request = self.bad_request or part.bad_request
        self.internal_error = self.internal_error or part.internal_error
        self.libraries = part.libraries or self.libraries
        self.needs_start |= part.needs_start
        self.crash = part.crash if self.crash is None else self.crash

    @property
    def ends_the_job(self) -> bool:
        """Whether no later export is worth looking at."""
        return bool(self.failure or self.bad_request or self.internal_error)
