"""Does a job for one export call, whether the script has just come to it or is held there."""

from __future__ import annotations

import hashlib
import os
import pickle
import shutil
import traceback
from typing import Callable

from ..export.exporting import Attempt
from ..export.keep import digest
from ..faults.respelling.search import find_respellings
from ..host import cpu
from ..host.real_call import AS_WRITTEN
from ..model import builders
from ..model.call import ExportCall
from ..model.guard import prepare_guard
from ..model.state import Snapshot
from ..probes import compare
from ..probes.reference import CannotRun, Reference, adopt_weights
from ..probes.sequences import WRAPPED
from ..protocol import folders
from ..protocol.jobs import AdviseJob, ExamineJob, Failure, RespellJob, Result, ScriptJob
from ..protocol.verdicts import Examined
from ..system.isolation import Crashed, isolated
from .advice import find_remedy
from .asked import as_first_asked
from .preparation import BadSamples, prepare, with_samples_checked
from .version import examine_version


def reference_folder(job: ScriptJob, job_folder: str, number: int) -> str:
    """Where the original's record for this export is."""
    folder = os.path.join(os.path.dirname(job_folder), f"reference-{job.setup.reference}-{number}")
    return folder + WRAPPED if os.path.exists(folders.export_folder(job_folder, number) + WRAPPED) else folder


def reproduces_example(call: ExportCall, reference: Reference) -> bool:
    """Whether the model, as it now is, gives the recorded outputs on the example."""

    def compared() -> bool:
        snapshot, record = Snapshot(call.model), reference.record(0)
        try:
            difference = compare.difference(call.run(record.inputs)[0], record.outputs)
        except Exception:
            return False
        finally:
            snapshot.restore()
        return difference.error <= reference.tolerance * compare.EAGER_SHARE

    try:
        return isolated(compared)
    except Crashed:
        return False


class OneExport:
    def __init__(self, job: ScriptJob, job_folder: str, number: int, place: int) -> None:
        """`place` is the export's among those that count, which leave out any that the script caught and replaced."""
        self._job, self._job_folder, self._number, self._place = job, job_folder, number, place
        self._folder = folders.export_folder(job_folder, number)
        self._graph = os.path.join(self._folder, "model.onnx")

    def result(self, call: ExportCall, afterwards: Callable[[], None] = lambda: None) -> Result:
        """`afterwards` runs while the model is still in the mode that the exporter gives it."""
        result = Result()
        try:
            with call.in_export_mode(), builders.paused():
                self._judge(call, result)
                afterwards()
        except CannotRun as error:
            message = f"the model fails on the script's own example: {error.message}"
            result.failure = Failure(message, error.stack, in_model=True, needs_cpu=cpu.is_refusal(error.message))
        except BadSamples as error:
            result.bad_request = str(error)
        except Exception:
            result.internal_error = traceback.format_exc()
        return result

    def _progress(self, step: str) -> None:
        folders.tell_progress(self._job_folder, step)

    def _judge(self, call: ExportCall, result: Result) -> None:
        job = self._job
        if isinstance(job, AdviseJob) and self._place not in job.exports:
            return
        recording = as_first_asked(call, reference_folder(job, self._job_folder, self._number))
        setup = job.setup
        if recording.endswith(WRAPPED):
            os.mkdir(self._folder + WRAPPED)  # so that every process finds the wrapper's recording
            setup = setup._replace(samples=())
        result.misfits = prepare(call, setup, recording)
        if isinstance(job, ExamineJob):
            result.examined.append(self._examined(call, job, recording))
            with open(os.path.join(self._folder, "feed"), "wb") as file:
                pickle.dump(call.feed, file)
        elif isinstance(job, RespellJob):
            suspects = [one for one in job.suspects if one.export == self._place]
            if suspects and (reference := Reference.load(recording)):
                prepare_guard(call)
                for suspect in suspects:
                    self._progress(f"line {suspect.line[1]} of {os.path.basename(suspect.line[0])}")
                    found = find_respellings(call, reference, suspect, self._folder)
                    result.respellings += [(self._place, one) for one in found]
        elif reference := Reference.load(recording):
            remedy = find_remedy(call, reference, job, self._folder, self._progress)
            if remedy:
                result.remedies[self._place] = remedy

    def _examined(self, call: ExportCall, job: ExamineJob, recording: str) -> Examined:
        is_scripts_own = call.scripts_export is not None
        known = self._confirmed_before(call, job, recording)
        if known is None:
            needed = job.needed[self._place] if self._place < len(job.needed) else frozenset()
            examined = examine_version(call, job, self._folder, recording, self._progress, needed, self._number)
            known = with_samples_checked(examined)
        if not is_scripts_own and known.export.confirmed and not call.is_program:
            folders.post(self._verdict_file(job), (isolated(lambda: digest(self._graph)), known))
        written = os.path.join(self._folder, AS_WRITTEN)
        return known._replace(graph=written if os.path.exists(written) else self._graph)

    def _confirmed_before(self, call: ExportCall, job: ExamineJob, recording: str) -> Examined | None:
        """The verdict of a try from the held call, if the script now makes the very same graph from the same source."""
        remembered, reference = folders.read(self._verdict_file(job)), Reference.load(recording)
        if remembered is None or reference is None or call.scripts_export is None:
            return None
        if adopt_weights(call, reference) or not reproduces_example(call, reference):
            return None
        self._progress("exporting")
        early = self._folder + "-early"
        os.mkdir(early)
        graph = os.path.join(early, "model.onnx")
        attempt = call.scripts_export(graph, job.setup.export_seconds)
        if not attempt.error and isolated(lambda: digest(graph)) == remembered[0]:
            os.rename(early, self._folder)
            examined: Examined = remembered[1]
            return examined

        def made_already(path: str, seconds: float | None) -> Attempt:
            for name in os.listdir(early):
                shutil.move(os.path.join(early, name), os.path.dirname(path))
            return attempt  # type: ignore[no-any-return]

        call.scripts_export = made_already
        return None

    def _verdict_file(self, job: ExamineJob) -> str:
        """The same for two jobs that run the same source, and judge it in the same way."""
        setup = job.setup._replace(export_count=None, hold=False, rehearse=False, sources={})
        asked = repr([setup, job.version, self._number])
        return os.path.join(
            os.path.dirname(self._job_folder), "confirmed-" + hashlib.sha256(asked.encode()).hexdigest()
        )
