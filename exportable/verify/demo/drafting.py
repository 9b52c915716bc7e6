"""Runs the demo, drafts an export script, and keeps the first draft that proves to have the demo's model."""

from __future__ import annotations

import contextlib
import itertools
import os
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from exportable.config.adding import with_keys
from exportable.config.discovery import resolved
from exportable.config.paths import relative_path
from exportable.config.settings import Settings
from exportable.errors import ExportableError
from exportable.index import entry_points
from exportable.project import Project
from exportable.verify.budget import Budget
from exportable.verify.demo.saving import save
from exportable.verify.demo.script import Files, Script, by_running
from exportable.verify.demo.slicing import Building, CannotSlice, sliced
from exportable.verify.process import Died, Worker
from exportable.verify.request import DEFAULT_TIMEOUT, Request, command_line, interpreter, script_words
from exportable.verify.results import Progress
from exportable.worker.protocol import demos, jobs
from exportable.worker.protocol.demos import Demo, Range, Rehearsal
from exportable.worker.protocol.jobs import DemoJob, Failure, RehearseJob, Result, Setup

_Job = TypeVar("_Job", DemoJob, RehearseJob)
_CPU_NOTE = "There is no GPU here, so what the demo puts on CUDA was run on the CPU."


@dataclass(frozen=True)
class Initialised:
    """What `init` saw, and what it wrote."""

    call: str
    """The method that the script exports, as `Class.method`."""
    inputs: Mapping[str, Mapping[int, str]]
    """For each input, the name of each dynamic dimension."""
    others: tuple[str, ...]
    """The demo's other calls, each as its name and a few words."""
    script: Path
    files: tuple[Path, ...]
    """All that were added: the script, its inputs, and perhaps its weights and the config."""
    config: Path | None
    """The file that now names the script. None where the config names another, and was left as it is."""
    request: Request
    """Runs the script with its axes and samples, from the project's root."""
    notes: tuple[str, ...]


def initialise(demo: Request, wanted: str, settings: Settings, progress: Progress) -> Initialised:
    """`demo` has the command as its `script`, and `wanted` is `--call`. Nothing is written unless all goes well."""
    words, directory = script_words(demo.script or "", demo.directory, "--run"), resolved(demo.directory)
    if demo.timeout is not None and not demo.timeout > 0:
        raise ExportableError(f"--timeout must be a positive number, not {demo.timeout:g}")
    if demo.exporter not in (None, "torchscript", "dynamo"):
        raise ExportableError(f"the exporter is torchscript or dynamo, not {demo.exporter!r}")
    python = interpreter(replace(demo, python=demo.python or settings.interpreter))
    with Worker(python, demo.timeout or DEFAULT_TIMEOUT, progress) as worker:
        shared = Path(tempfile.mkdtemp(dir=worker.scratch))
        job = DemoJob(Setup(jobs.Script(words), str(directory), {}, None), str(shared), wanted, str(settings.root))
        seen, on_cpu = _watched(worker, job)
        exporter = demo.exporter or seen.exporters[0]
        if exporter not in seen.exporters:
            raise ExportableError(f"--exporter dynamo needs torch 2.5 or later, and onnxscript, in {python}")
        files = _free_names(directory)
        drafts = (
            Script(seen, words, building, files, exporter, demo.opset, changes_folder=directory != settings.root)
            for building in _buildings(seen, words, on_cpu)
        )
        script, rehearsal = _first_that_passes(worker, job, drafts)

        path = directory / files.script
        request = Request(
            script=command_line([_from_root(path, settings)]),
            axes=tuple(_axis(name, sizes) for name, sizes in rehearsal.ranges.items() if sizes != (1, None, 1)),
            samples=(_from_root(directory / files.inputs, settings),),
            python=python if demo.python or settings.python else None,
            directory=settings.root,
        )
        added: dict[Path, bytes | Path] = {path: script.text(rehearsal).encode()}
        added[directory / files.inputs] = shared / demos.SAMPLES
        notes = [*seen.notes, *rehearsal.notes]
        if rehearsal.needs_weights:
            added[directory / files.weights] = shared / demos.WEIGHTS
            notes.append(
                f"The demo's weights are random, trained or changed as it runs, so they were saved in {files.weights}."
            )
        config = _config(request, seen, settings)
        written = save(added, config)
    return Initialised(
        seen.call.name, rehearsal.shapes, tuple(seen.others), path, written, config and config[0], request, tuple(notes)
    )


def _run(worker: Worker, job: _Job) -> tuple[Result, bool]:
    """Runs it again with CUDA redirected to the CPU if it fails for want of a GPU, and says whether it did."""
    result = worker.run(job, Budget(), str)
    if result.failure and result.failure.needs_cpu:
        return worker.run(job._replace(setup=job.setup._replace(cpu=True)), Budget(), str), True
    return result, False


def _watched(worker: Worker, job: DemoJob) -> tuple[Demo, bool]:
    """What the demo did, and whether it had to be kept from a GPU."""
    try:
        result, on_cpu = _run(worker, job)
    except Died as error:
        raise ExportableError(str(error).replace("the script", "the demo", 1)) from None
    failure = result.failure
    if result.demo is None:
        assert failure is not None
        if failure.needs_cpu:
            raise ExportableError(
                f"the demo needs a GPU, and there is none here. With CUDA redirected to the CPU it still "
                f"{_told(failure, worker)}. Give it its own option for the CPU, or run this on a machine with a GPU"
            )
        raise ExportableError(f"the demo {_told(failure, worker)}")
    if on_cpu:
        result.demo.notes.append(_CPU_NOTE)
    if failure:
        told = _told(failure, worker)
        result.demo.notes.append(f"After it had called the model, the demo {told}. Any later call was not seen.")
    return result.demo, on_cpu


def _told(failure: Failure, worker: Worker) -> str:
    where = f" (at {relative_path(failure.stack[0][0])}:{failure.stack[0][1]})" if failure.stack else ""
    return failure.message + where + (worker.last_words() if failure.exited else "")


def _buildings(demo: Demo, words: list[str], on_cpu: bool) -> Iterator[Building]:
    """The ways to come by the model, the most readable first."""
    if demo.origin:
        with contextlib.suppress(CannotSlice):
            yield sliced(demo.origin, on_cpu=on_cpu)
    yield by_running(words, demo.call)


def _first_that_passes(worker: Worker, job: DemoJob, drafts: Iterator[Script]) -> tuple[Script, Rehearsal]:
    why = ""
    for draft in drafts:
        setup = job.setup._replace(program=jobs.Script([draft.files.script]))
        try:
            result, _ = _run(worker, RehearseJob(setup, job.shared, draft.text(), draft.files.inputs))
        except Died:
            why = "crashed the interpreter"
            continue
        if result.rehearsal:
            return draft, result.rehearsal
        assert result.failure is not None
        why = _told(result.failure, worker)
    raise ExportableError(
        f"no script was written, since none repeats the demo's call of {draft.demo.call.name}. "
        f"Even one that takes the model from a run of the demo {why}"
    )


def _free_names(directory: Path) -> Files:
    """Such that nothing is overwritten, now or when the script is run, and no package is hidden from an import."""
    for suffix in itertools.chain([""], (f"_{number}" for number in itertools.count(2))):
        stem = f"export{suffix}"
        files = Files(f"{stem}.py", f"{stem}_inputs.pt", f"{stem}_weights.pt", f"model{suffix}.onnx")
        names = (stem, files.script, files.inputs, files.weights, files.graph, f"{files.graph}.data")
        if not any(os.path.lexists(directory / name) for name in names):
            break
    return files


def _from_root(path: Path, settings: Settings) -> str:
    return Path(relative_path(path, settings.root)).as_posix()


def _axis(name: str, sizes: Range) -> str:
    text = f"{name}={sizes.least}:{sizes.most or ''}"
    return f"{text}:{sizes.step}" if sizes.step > 1 else text


def _python_setting(python: str, settings: Settings) -> str:
    return _from_root(Path(python), settings) if Path(python).is_relative_to(settings.root) else python


def _config(request: Request, demo: Demo, settings: Settings) -> tuple[Path, bytes] | None:
    """The config file and its new content. None where it already says what `--verify` runs."""
    keys: dict[str, str | list[str]] = {"script": request.script or "", "samples": list(request.samples)}
    if request.axes:
        keys["axes"] = list(request.axes)
    if entry := _entry_point(demo, settings):
        keys["entry-points"] = [entry]
    if request.python:
        keys["python"] = _python_setting(request.python, settings)
    return with_keys(settings.root, keys, unless=("script", "model", "inputs", "axes", "samples"))


def _entry_point(demo: Demo, settings: Settings) -> str:
    """Empty where `check` would not find it, as for an installed package's class."""
    path, name = Path(demo.call.definition[0]), demo.call.definition[1]
    if not path.is_relative_to(settings.root):
        return ""
    entry = f"{_from_root(path, settings)}:{name}"
    try:
        project = Project.load([path], replace(settings, cache=False, entry_points=()))
        entry_points.named(project.index.names, [entry])
    except ExportableError:
        return ""
    return entry
