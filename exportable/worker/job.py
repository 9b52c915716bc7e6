"""One start of the user's script, with each export call in it examined, and then the files that it ends with."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import platform
import subprocess
import sys
import traceback
from typing import NoReturn

import onnxruntime
import torch

from .containment.container import contain
from .export import availability
from .export.keep import keep_graph
from .host import cpu, launch
from .host.demo.jobs import run_demo_job
from .host.events import Event
from .host.named_model import export_model
from .host.steps import Steps
from .judging import holding
from .judging.ending import judge_files, with_fault
from .judging.exports import Exports
from .judging.one_export import reference_folder
from .protocol import folders
from .protocol.jobs import DemoJob, ExamineJob, Failure, Job, KeepJob, RehearseJob, Result, Script, ScriptJob
from .protocol.verdicts import Fault, Place
from .system import blocks, frames, isolation, overlay, paths

_PATIENCE = 30  # seconds for a Python that the script left running to come to an export


class _SeenEnough(BaseException):
    """Stands for the end of a script whose remaining steps do not matter."""


class _CaptureFailed(_SeenEnough):
    """The script died in its own `torch.export.export`, which was judged as its export."""


def run_job(job: Job, folder: str) -> None:
    """Posts the result. A process that holds export calls does not return."""
    if isinstance(job, KeepJob):
        result = _keep(job)
    elif isinstance(job, (DemoJob, RehearseJob)):
        run_demo_job(job, folder)
    elif why := availability.why_unavailable(job.setup):
        result = Result(bad_request=why)
    else:
        _ScriptRun(job, folder).run()
    folders.post(os.path.join(folder, folders.RESULT), result)


def _keep(job: KeepJob) -> Result:
    try:
        for (source, destination), mark in itertools.zip_longest(job.destinations.items(), job.marks):
            keep_graph(source, destination, mark or "")
    except OSError as error:
        return Result(failure=Failure(str(error), []))
    return Result()


class _ScriptRun:
    def __init__(self, job: ScriptJob, folder: str) -> None:
        self._job, self._folder, self._result = job, folder, Result()
        self._progress = functools.partial(folders.tell_progress, folder)
        self._exit = os._exit
        setup, scratch = job.setup, os.path.dirname(folder)
        words = setup.program.words if isinstance(setup.program, Script) else []
        container, self._words = contain(setup.directory, words, os.path.join(folder, folders.WRITES), scratch)
        folders.post(os.path.join(folder, folders.CONTAINER), tuple(container))
        paths.copy_root = container.copy
        self._steps = Steps(container, setup.directory, folder)
        self._exports = Exports(job, folder, self._steps, lambda: self._end(_SeenEnough()))
        overlay.install(setup.sources, scratch)
        for path, content in setup.sources.items():  # for whatever reads them as files
            self._steps.writes.substitute(str(path), content)

    def run(self) -> NoReturn:
        self._steps.install()
        os._exit = self._exit_early
        first = "running the script" if self._words else "building the model"
        self._progress(f"{first} (step 1 of 4)" if isinstance(self._job, ExamineJob) and self._job.export else first)
        with self._exports.intercepted():
            self._end(self._launch())

    def _launch(self) -> BaseException | None:
        """Returns what ended the script early."""
        program = self._job.setup.program
        try:
            try:
                launch.run_script(self._words) if isinstance(program, Script) else export_model(program)
            except Exception as error:
                if not self._exports.interceptor.handle_failed_capture(error):
                    raise
                return _CaptureFailed()
        except BaseException as error:
            return None if isinstance(error, SystemExit) and error.code in (0, None) else error
        return None

    def _exit_early(self, status: int) -> NoReturn:
        """Some scripts end with `os._exit`, to get away from their threads."""
        if os.getpid() != self._steps.main:
            self._exit(status)
        self._end(SystemExit(status) if status else None, waits=False)

    def _end(self, ending: BaseException | None, waits: bool = True) -> NoReturn:
        """Posts the result, and then serves the export calls that only this process can."""
        os._exit = self._exit
        if os.getpid() != self._steps.main:  # a fork of the script's own has run to its end
            os._exit(0 if ending is None else 1)
        try:
            self._end_processes(wait=waits and ending is None)
            sys.settrace(None)
            with self._exports.interceptor.not_intercepting([]):
                kept = self._conclude(ending)
                folders.post(os.path.join(self._folder, folders.RESULT), self._result)
                if kept:
                    holding.serve_in_place(kept)
        except BaseException:
            folders.post(os.path.join(self._folder, folders.RESULT), Result(internal_error=traceback.format_exc()))
        os._exit(0)

    def _end_processes(self, wait: bool) -> None:
        launch.end_children(wait)
        for python in self._steps.pythons:
            if getattr(python, "pid", None) is None:  # it could not be started
                continue
            may_export = wait
            while may_export and python.poll() is None:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    python.wait(_PATIENCE)
                may_export = None in self._exports.results().values()
            python.kill()
        launch.flush_files()

    def _conclude(self, ending: BaseException | None) -> list[holding.KeptCall]:
        result, parts = self._result, self._exports.results()
        for part in filter(None, parts.values()):
            result.add(part)
        versions = (platform.python_version(), str(torch.__version__), onnxruntime.__version__)
        result.versions = dict(zip(("python", "torch", "onnxruntime"), versions))
        result.versions.update(availability.versions(self._job.setup))
        result.libraries = isolation.loaded_libraries()
        result.only_programs = not parts and self._exports.interceptor.passed_over_programs
        if None in parts.values() and not result.failure:
            result.failure = Failure("a process of the script's ended in the middle of an export", [], in_model=True)
        if result.ends_the_job:
            return []
        are_right = bool(result.examined) and all(entry.export.confirmed for entry in result.examined)
        if are_right and not isinstance(ending, _SeenEnough):
            recordings = {number: reference_folder(self._job, self._folder, number) for number in parts}
            judge_files(result.examined, recordings, self._steps, self._progress)
        self._judge_ending(ending, are_right)
        misfits = [part.misfits for part in parts.values() if part and part.examined]
        for name, why in misfits[0].items() if misfits and not result.failure else ():
            if all(name in others for others in misfits):
                result.bad_request = result.bad_request or f"--samples: {name} does not fit the export: {why}"
        # A try from a held call would not meet what is wrong with the script's later steps.
        is_spoiled = are_right and not all(entry.export.confirmed for entry in result.examined)
        has_failed = any(fault.kind == "script-fails" for entry in result.examined for fault in entry.export.faults)
        if result.ends_the_job or is_spoiled or has_failed:
            return []
        result.holds, kept = self._exports.holds()
        return kept

    def _judge_ending(self, ending: BaseException | None, are_right: bool) -> None:
        result, stops = self._result, self._steps.events.read("handed over", "blocked", "blocked graph")
        result.complete = ending is None or type(ending) is _SeenEnough
        if stops and result.examined:
            result.notes.append(f"The script was stopped where {stops[0].path}.")
            result.complete = not self._note_what_did_not_run(stops[0], ran_on=ending is None)
        elif stops:
            result.failure = Failure(f"the script was stopped where {stops[0].path}", list(stops[0].stack))
        elif ending is not None and not isinstance(ending, _SeenEnough):
            stack, message = frames.traceback_stack(ending), f"the script {_describe_ending(ending)}"
            if not result.examined or len(result.examined) < (self._job.setup.export_count or 0):
                exited = isinstance(ending, (SystemExit, subprocess.CalledProcessError))
                result.failure = Failure(message, stack, exited, needs_cpu=cpu.is_refusal(str(ending)))
            elif are_right and cpu.is_refusal(str(ending)) and not self._job.setup.cpu:
                result.failure = Failure(message, stack, needs_cpu=True)
            elif are_right:
                places = frames.distinct([Place.at(stack, "it fails here")])
                fault = Fault("script-fails", f"the graph is right, but {message}", places)
                result.examined[-1] = with_fault(result.examined[-1], fault)

    def _note_what_did_not_run(self, stop: Event, ran_on: bool) -> bool:
        """A stop bars confirmation if the script might have gone on to make or change a graph. Returns whether so."""
        stack = list(stop.stack)
        if stop.kind == "blocked graph":
            line = stack[0] if stack else ("", 0)
        elif ran_on:
            return False
        elif ahead := blocks.export_ahead(stack) if stop.kind == "handed over" else blocks.work_ahead(stack):
            line = ahead
        else:
            return False
        if stop.kind == "handed over":
            advice = "Export each model in a run of its own, or move the step that stopped the script to its end."
        else:
            advice = "Have the script write to a relative path, or to one that its command line gives."
        places = frames.distinct([Place.at([line], "this did not run")])
        fault = Fault(
            "untested", "the script was stopped before a step that may make or change a graph", places, advice
        )
        self._result.examined[-1] = with_fault(self._result.examined[-1], fault)
        return True


def _describe_ending(error: BaseException) -> str:
    if not isinstance(error, SystemExit):
        return f"raised {frames.describe(error)}"
    if isinstance(error.code, int):
        return f"exited with status {error.code}"
    return f"exited with {frames.one_line(str(error.code))!r}"
