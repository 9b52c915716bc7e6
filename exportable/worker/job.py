"""One run of the user's script, with each export call in it examined."""

from __future__ import annotations

import base64
import contextlib
import dataclasses
import os
import platform
import traceback
from typing import Any, Callable

import onnxruntime
import torch

from . import builders, cpu, frames, isolation, launch, overlay, scripted
from .advice import find_remedy
from .call import ExportCall, seed_everything
from .examine import Examination
from .faults import Fault, Place
from .intercept import Interceptor
from .keep import keep_graph
from .redirect import ExternalProgram, Redirection
from .reference import CannotRun, Reference


class _Stop(BaseException):
    """Ends the script early, past its own `except Exception`."""


def run_job(job: dict[str, Any], folder: str, progress: Callable[[str], None]) -> dict[str, Any]:
    if "keep" in job:
        try:
            for source, destination in job["keep"]:
                keep_graph(source, destination)
        except OSError as error:
            return {"failure": {"message": str(error), "stack": []}}
        return {}
    return _Job(job, folder, progress).run()


class _Job:
    def __init__(self, job: dict[str, Any], folder: str, progress: Callable[[str], None]) -> None:
        self._job, self._folder, self._progress = job, folder, progress
        self._scratch = os.path.dirname(folder)
        self._result: dict[str, Any] = {"exports": [], "notes": [], "complete": False}

    def run(self) -> dict[str, Any]:
        job, result = self._job, self._result
        os.chdir(job["directory"])
        isolation.hold_threads()
        sources = {path: base64.b64decode(content) for path, content in job["sources"].items()}
        overlay.install(sources, os.path.join(self._scratch, "compiled"))
        redirection = Redirection(self._scratch, os.path.join(self._folder, "written"))
        redirection.install()
        scripted.remember_originals()
        builders.remember_builders()
        interceptor = Interceptor(self._handle, redirection)
        interceptor.install()
        seed_everything(0)
        self._progress("running the script" if "script" in job else "building the model")
        pid = os.getpid()
        with cpu.redirected() if job["cpu"] else contextlib.nullcontext(), contextlib.suppress(_Stop):
            self._launch(interceptor)
        if os.getpid() != pid:  # a fork of the script's own has run to its end
            os._exit(0)
        result["reworked"] = redirection.reworks_a_graph()
        result["libraries"] = isolation.loaded_libraries()
        versions = (platform.python_version(), str(torch.__version__), onnxruntime.__version__)
        result["versions"] = dict(zip(("python", "torch", "onnxruntime"), versions))
        return result

    def _launch(self, interceptor: Interceptor) -> None:
        try:
            if "script" in self._job:
                launch.run_script(self._job["script"])
            else:
                launch.export_model(self._job["model"])
        except ExternalProgram as stop:
            self._result["notes"].append("The script was stopped where it hands the graph to another program.")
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
        self._result["complete"] = True

    def _note_exports_ahead(self, stop: BaseException) -> bool:
        """A script that ended early is not confirmed while it has more to export."""
        judged = [entry for entry in self._result["exports"] if isinstance(entry, dict)]
        line = launch.export_ahead(frames.traceback_stack(stop)) if judged else None
        if line:
            advice = "Export each model in a run of its own, or move the step that stopped the script to its end."
            fault = Fault(
                "untested", "the script ended before a later export", [Place([line], "this did not run")], advice
            )
            judged[-1]["faults"].append(dataclasses.asdict(fault))
        return bool(line)

    def _failed(self, how: str, error: BaseException) -> None:
        stack = frames.traceback_stack(error)
        if all(isinstance(entry, dict) and entry["operators"] for entry in self._result["exports"]):
            self._note_exports_ahead(error)
        self._result["needs_cpu"] = cpu.is_refusal(str(error))
        self._result["failure"] = {
            "message": f"the script {how}",
            "stack": stack,
            "exited": isinstance(error, SystemExit),
        }

    def _handle(self, call: ExportCall) -> str:
        job, exports = self._job, self._result["exports"]
        for name, (least, most, step) in job["axes"].items():
            if name in call.axes:
                axis = call.axes[name]
                axis.least, axis.most, axis.step, axis.limited = least, most, step, True
        folder = os.path.join(self._folder, f"export-{len(exports)}")
        reference_folder = os.path.join(self._scratch, f"reference-{job['reference']}-{len(exports)}")
        try:
            with call.in_export_mode(), builders.paused():
                reference = Reference.load(reference_folder)
                if "advise" not in job:
                    exports.append(Examination(call, job, folder, self._progress).run(reference_folder))
                elif len(exports) in job["advise"] and reference is not None:
                    exports.append(find_remedy(call, reference, job, folder, self._progress))
                else:
                    exports.append("")
        except CannotRun as error:
            self._result["needs_cpu"] = cpu.is_refusal(error.message)
            message = f"the model fails on the script's own example: {error.message}"
            self._result["failure"] = {"message": message, "stack": error.stack, "in_model": True}
            raise _Stop from None
        except Exception:
            self._result["internal_error"] = traceback.format_exc()
            raise _Stop from None
        if len(exports) == job["export_count"]:
            self._result["complete"] = True
            raise _Stop
        self._progress("running the rest of the script")
        return os.path.join(folder, "model.onnx")
