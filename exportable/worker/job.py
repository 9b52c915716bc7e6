"""One run of the user's script, with each export call in it examined."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import platform
import traceback

import onnxruntime
import torch

from .advice import find_remedy
from .examine import examine
from .export.keep import keep_graph
from .host import cpu, launch
from .host.intercept import Interceptor
from .host.redirect import ExternalProgram, Redirection
from .model import builders, scripted
from .model.call import ExportCall, seed_everything
from .probes.reference import CannotRun, Reference
from .protocol import AdviseJob, ExamineJob, Failure, Fault, Job, KeepJob, Place, Progress, Result, Script
from .system import frames, isolation, overlay


class _Stop(BaseException):
    """Ends the script early, past its own `except Exception`."""


def run_job(job: Job, folder: str, progress: Progress) -> Result:
    if not isinstance(job, KeepJob):
        return _ScriptRun(job, folder, progress).run()
    try:
        for source, destination in job.destinations.items():
            keep_graph(source, destination)
    except OSError as error:
        return Result(failure=Failure(str(error), []))
    return Result()


class _ScriptRun:
    def __init__(self, job: ExamineJob | AdviseJob, folder: str, progress: Progress) -> None:
        self._job, self._folder, self._progress = job, folder, progress
        self._scratch = os.path.dirname(folder)
        self._result = Result()
        self._calls = 0

    def run(self) -> Result:
        setup, result = self._job.setup, self._result
        os.chdir(setup.directory)
        isolation.hold_threads()
        sources = {str(path): content for path, content in setup.sources.items()}
        overlay.install(sources, os.path.join(self._scratch, "compiled"))
        redirection = Redirection(self._scratch, os.path.join(self._folder, "written"))
        redirection.install()
        scripted.remember_originals()
        builders.remember_builders()
        interceptor = Interceptor(self._handle, redirection)
        interceptor.install()
        seed_everything(0)
        self._progress("running the script" if isinstance(setup.program, Script) else "building the model")
        pid = os.getpid()
        with cpu.redirected() if setup.cpu else contextlib.nullcontext(), contextlib.suppress(_Stop):
            self._launch(interceptor)
        if os.getpid() != pid:  # a fork of the script's own has run to its end
            os._exit(0)
        result.reworked = redirection.reworks_a_graph()
        result.libraries = isolation.loaded_libraries()
        versions = (platform.python_version(), str(torch.__version__), onnxruntime.__version__)
        result.versions = dict(zip(("python", "torch", "onnxruntime"), versions))
        return result

    def _launch(self, interceptor: Interceptor) -> None:
        program = self._job.setup.program
        try:
            if isinstance(program, Script):
                launch.run_script(program.words)
            else:
                launch.export_model(program)
        except ExternalProgram as stop:
            self._result.notes.append("The script was stopped where it hands the graph to another program.")
            if self._note_exports_ahead(stop):
                return
        except SystemExit as stop:
            if stop.code not in (0, None):
                status = f"status {stop.code}" if isinstance(stop.code, int) else repr(frames.one_line(str(stop.code)))
                self._failed(f"exited with {status}", stop)
                return
        except Exception as error:
            if not interceptor.handle_failed_capture(error):
                self._failed(f"raised {frames.describe(error)}", error)
            return
        self._result.complete = True

    def _note_exports_ahead(self, stop: BaseException) -> bool:
        """A script that ended early is not confirmed while it has more to export."""
        judged = self._result.examined
        line = launch.export_ahead(frames.traceback_stack(stop)) if judged else None
        if line:
            advice = "Export each model in a run of its own, or move the step that stopped the script to its end."
            fault = Fault(
                "untested", "the script ended before a later export", (Place.at([line], "this did not run"),), advice
            )
            export = judged[-1].export
            judged[-1] = judged[-1]._replace(export=dataclasses.replace(export, faults=(*export.faults, fault)))
        return bool(line)

    def _failed(self, how: str, error: BaseException) -> None:
        if all(entry.export.operators for entry in self._result.examined):
            self._note_exports_ahead(error)
        stack, exited = frames.traceback_stack(error), isinstance(error, SystemExit)
        self._result.failure = Failure(f"the script {how}", stack, exited, needs_cpu=cpu.is_refusal(str(error)))

    def _handle(self, call: ExportCall) -> str:
        job, setup, number = self._job, self._job.setup, self._calls
        for name, (least, most, step) in setup.axes.items():
            if name in call.axes:
                axis = call.axes[name]
                axis.least, axis.most, axis.step, axis.limited = least, most, step, True
        folder = os.path.join(self._folder, f"export-{number}")
        reference_folder = os.path.join(self._scratch, f"reference-{setup.reference}-{number}")
        try:
            with call.in_export_mode(), builders.paused():
                if isinstance(job, ExamineJob):
                    self._result.examined.append(examine(call, job, folder, reference_folder, self._progress))
                elif number in job.exports and (reference := Reference.load(reference_folder)):
                    remedy = find_remedy(call, reference, setup, folder, self._progress)
                    self._result.remedies.update({number: remedy} if remedy else {})
        except CannotRun as error:
            message = f"the model fails on the script's own example: {error.message}"
            self._result.failure = Failure(message, error.stack, in_model=True, needs_cpu=cpu.is_refusal(error.message))
            raise _Stop from None
        except Exception:
            self._result.internal_error = traceback.format_exc()
            raise _Stop from None
        self._calls += 1
        if self._calls == setup.export_count:
            self._result.complete = True
            raise _Stop
        self._progress("running the rest of the script")
        return os.path.join(folder, "model.onnx")
