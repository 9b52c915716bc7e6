"""Runs a demo, or a draft of the script that is written from it, with writes contained as for any export script."""

from __future__ import annotations

import contextlib
import functools
import os
import shutil
import sys
import traceback
from typing import Any, Callable, NoReturn

import torch

from ...containment.container import contain
from ...model.call import seed_everything
from ...protocol import demos, folders
from ...protocol.jobs import DemoJob, Failure, RehearseJob, Result, Script
from ...system import frames, overlay, paths
from .. import cpu, launch
from ..steps import Halted, Steps
from . import choosing, rehearsal
from .origins import import_folders
from .spelling import Speller
from .watching import Watch


def run_demo_job(job: DemoJob | RehearseJob, folder: str) -> NoReturn:
    """Posts the result, and ends the process."""
    (_DemoRun(job, folder) if isinstance(job, DemoJob) else _DraftRun(job, folder)).run()


class _Run:
    def __init__(self, job: DemoJob | RehearseJob, folder: str) -> None:
        self._folder, self._setup, self._exit = folder, job.setup, os._exit
        self._progress = functools.partial(folders.tell_progress, folder)
        assert isinstance(job.setup.program, Script)
        scratch, directory = os.path.dirname(folder), job.setup.directory
        container, self._words = contain(
            directory, job.setup.program.words, os.path.join(folder, folders.WRITES), scratch
        )
        folders.post(os.path.join(folder, folders.CONTAINER), tuple(container))
        paths.copy_root = container.copy
        overlay.install({}, scratch)
        self._steps = Steps(container, directory, folder)

    def run(self) -> NoReturn:
        self._steps.install()
        os._exit = lambda status: self._end(lambda: self._conclude(SystemExit(status)), status)
        torch.compile = _uncompiled
        ending: BaseException | None = None
        with cpu.redirected() if self._setup.cpu else contextlib.nullcontext():
            try:
                self._launch()
            except BaseException as error:
                ending = error
            self._end(lambda: self._conclude(ending), 0 if ending is None else 1)

    def _launch(self) -> None:
        raise NotImplementedError

    def _conclude(self, ending: BaseException | None) -> Result:
        raise NotImplementedError

    def _end(self, conclude: Callable[[], Result], status: int = 0) -> NoReturn:
        """At once, since an exception could be caught. A fork of the script's own just exits with `status`."""
        sys.settrace(None)
        if os.getpid() == self._steps.main:
            try:
                result = conclude()
            except BaseException:
                result = Result(internal_error=traceback.format_exc())
            folders.post(os.path.join(self._folder, folders.RESULT), result)
        self._exit(status)


def _uncompiled(model: Any = None, **options: Any) -> Any:
    """For `torch.compile`: compiled code hides its calls, and what is exported is the eager model."""
    return _uncompiled if model is None else model


def _failure(error: BaseException | None) -> Failure | None:
    """Its message follows the name of what was run."""
    if error is None or (isinstance(error, SystemExit) and error.code in (0, None)):
        return None
    stack = frames.traceback_stack(error)
    stack = [line for line in stack if not frames.is_installed(line[0])] or stack
    if isinstance(error, Halted):
        return Failure(f"was stopped where {error}", stack)
    if isinstance(error, SystemExit):
        how = f"status {error.code}" if isinstance(error.code, int) else repr(frames.one_line(str(error.code)))
        return Failure(f"exited with {how}", stack, exited=True, needs_cpu=cpu.is_refusal(str(error.code)))
    return Failure(f"raised {frames.describe(error)}", stack, needs_cpu=cpu.is_refusal(str(error)))


class _DemoRun(_Run):
    def __init__(self, job: DemoJob, folder: str) -> None:
        super().__init__(job, folder)
        self._job, self._known_folders = job, list(sys.path)
        self._speller = Speller(job.setup.directory, job.root, job.setup.cpu)
        self._watch = Watch(self._speller, job.wanted, self._stop)
        self._notes: list[str] = []

    def _launch(self) -> None:
        self._progress("running the demo")
        seed_everything(0)
        with self._watch.installed(self._give_up):
            launch.run_script(self._words)

    def _give_up(self, error: Exception) -> NoReturn:
        text = "".join(traceback.format_exception(type(error), error, error.__traceback__))
        self._end(lambda: Result(internal_error=text))

    def _stop(self, after: str) -> NoReturn:
        self._notes.append(f"The demo was stopped after {after}. --call can name a model that it would call later.")
        self._end(lambda: self._conclude(None))

    def _conclude(self, ending: BaseException | None) -> Result:
        """A failure after the model's call, such as for want of a display, comes with the recording."""
        failure, watch = _failure(ending), self._watch
        if failure and watch.failed:
            return Result(failure=failure._replace(in_model=True))
        try:
            target = choosing.chosen_target(watch, self._job.wanted)
        except choosing.NothingToExport as reason:
            return Result(failure=failure) if failure else Result(bad_request=str(reason))
        needed = import_folders(self._known_folders, self._speller)
        return Result(failure=failure, demo=choosing.record(target, watch, self._job.shared, needed, self._notes))


class _DraftRun(_Run):
    def __init__(self, job: RehearseJob, folder: str) -> None:
        super().__init__(job, folder)
        self._job = job

    def _launch(self) -> None:
        self._progress("checking the export script against the demo")
        seed_everything(1)  # not the demo's, so that random weights do not pass for the same
        with open(self._words[0], "x", encoding="utf-8") as file:  # contained, like the script's own writes
            file.write(self._job.text)
        shutil.copyfile(os.path.join(self._job.shared, demos.INPUTS), self._job.inputs_file)
        plain_export = torch.onnx.export

        def export(*args: Any, **options: Any) -> Any:
            script = sys._getframe(1).f_globals
            if os.path.basename(script.get("__file__", "")) != self._words[0]:  # the demo's own
                return plain_export(*args, **options)
            self._end(lambda: self._rehearse(script["model"], args[0], list(args[1])))

        torch.onnx.export = export
        launch.run_script(self._words)

    def _rehearse(self, model: torch.nn.Module, exported: torch.nn.Module, inputs: list[torch.Tensor]) -> Result:
        try:
            with_weights = rehearsal.needs_weights(model, exported, inputs, self._job.shared)
        except rehearsal.OtherModel as difference:
            return Result(failure=Failure(f"builds another model than the demo's: {difference}", []))
        except Exception as error:
            return Result(failure=_failure(error))
        self._progress("finding the sizes that the model takes")
        return Result(rehearsal=rehearsal.rehearse(exported, inputs[0].device, self._job.shared, with_weights))

    def _conclude(self, ending: BaseException | None) -> Result:
        return Result(failure=_failure(ending) or Failure("ended before its export", []))
