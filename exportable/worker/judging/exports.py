"""Deals with each export call, in whichever of the script's processes makes it. What comes of it goes to a file."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import tempfile
from typing import Any, Callable, Iterator, NoReturn

from ..export.exporting import Attempt, attempt_export
from ..host import cpu
from ..host.events import Event
from ..host.intercept import Intercepted, Interceptor
from ..host.real_call import RealCall
from ..host.steps import Halted, Steps, graph_stamp
from ..model import builders, scripted
from ..model.call import ExportCall, seed_everything
from ..probes.reference import Reference
from ..protocol import folders
from ..protocol.jobs import ExamineJob, Hold, Result, ScriptJob
from ..protocol.verdicts import Fault, Place, Stack
from ..system import blocks, isolation
from ..system.frames import describe, distinct
from ..system.paths import is_within, real_path
from ..system.wording import uncontained_write
from . import holding
from .ending import judge_saved_program, with_fault
from .one_export import OneExport, reference_folder


class Exports:
    def __init__(self, job: ScriptJob, folder: str, steps: Steps, end_job: Callable[[], NoReturn] | None) -> None:
        """`end_job` is for the script's main process: it ends the job from inside an export call."""
        self._job, self._folder, self._steps, self._end_job = job, folder, steps, end_job
        self.interceptor = Interceptor(self, steps, job.setup, folder)
        self._kept: dict[int, holding.KeptCall] = {}
        self._programs: dict[int, ExportCall] = {}
        self._current: int | None = None
        """The export call that the script is in."""

    @contextlib.contextmanager
    def intercepted(self) -> Iterator[None]:
        isolation.hold_threads()
        scripted.remember_originals()
        builders.remember_builders()
        self.interceptor.install()
        seed_everything(0)
        with cpu.redirected() if self._job.setup.cpu else contextlib.nullcontext():
            yield

    def results(self) -> dict[int, Result | None]:
        """The results of every process, by the export's number. None for one that has not ended.

        An export that raised is left out if the script caught that, and exported the same model to the same file anew.
        """
        started = self._steps.events.read("started")
        found = {event.export: folders.read(folders.export_result(self._folder, event.export)) for event in started}
        names = {number: [entry.export.model for entry in part.examined] for number, part in found.items() if part}
        for caught in self._steps.events.read("caught"):
            same = [one.export for one in started if one.export > caught.export and one.path in (caught.path, "")]
            if any(names.get(number) == names.get(caught.export) for number in same):
                del found[caught.export]
        return dict(sorted(found.items()))

    def holds(self) -> tuple[list[Hold], list[holding.KeptCall]]:
        """One for each export, or none. With them, the calls that this process has to serve itself."""
        holds, kept = [], []
        for number in self.results():
            hold = holding.read_hold(self._folder, number)
            if hold is None and number in self._kept:
                reference = Reference.load(reference_folder(self._job, self._folder, number))
                if self._kept[number].can_be_repeated(reference, is_current=number == self._current):
                    hold = self._kept[number].hold
                    kept.append(self._kept[number])
            if hold is None:
                return [], []
            holds.append(hold)
        return holds, kept

    def handle(self, intercepted: Intercepted) -> int:
        call, real = intercepted.call(), intercepted.real
        is_contained = real is None or not real.destination or self._steps.writes.prepare(real.destination)
        destination = os.path.realpath(real.destination) if real and real.destination and is_contained else ""
        self._current = number = self._number(call, destination)
        self._steps.events.add(Event("started", destination, export=number))
        self._hold(intercepted, number)
        if real and is_contained and isinstance(self._job, ExamineJob) and self._job.export:
            call.scripts_export = functools.partial(self._export_for_script, call, real)
        export = OneExport(self._job, self._folder, number, list(self.results()).index(number))
        result = export.result(call, real.leave_model_as_the_call_did) if real else export.result(call)
        folders.post(folders.export_result(self._folder, number), result)
        if call.is_program:
            self._programs[number] = call
        is_caught = bool(real and real.error and blocks.has_handler(intercepted.stack))
        if self._end_job and os.getpid() == self._steps.main and not is_caught and self._is_enough(call):
            self._end_job()
        self._current = None
        folders.tell_progress(self._folder, "running the rest of the script")
        if real and not is_contained:
            reason = uncontained_write(real_path(real.destination))
            self._steps.events.add(Event("blocked", reason, intercepted.stack))
            raise (Halted if os.getpid() == self._steps.main else PermissionError)(reason)
        if real:
            self._go_on(intercepted, real, result, Event("exported", destination, export=number))
        return number

    def handle_saved(self, saved: Any, number: int | None, stack: Stack) -> None:
        known = number if number in self._programs else max(self._programs)
        assert known is not None
        path = folders.export_result(self._folder, known)
        result: Result = folders.read(path)
        if result.examined and result.examined[0].export.confirmed:
            call = self._programs[known] if known == number else None
            recording = reference_folder(self._job, self._folder, known)
            result.examined[0] = judge_saved_program(saved, call, result.examined[0], recording, stack)
            folders.post(path, result)

    def _hold(self, intercepted: Intercepted, number: int) -> None:
        if not self._job.setup.hold or not intercepted.is_repeatable:
            return
        if isolation.can_fork():
            holding.hold_in_fork(intercepted, self._folder, number)
        elif os.getpid() == self._steps.main:
            self._kept[number] = holding.KeptCall(intercepted, self._folder, number)

    def _export_for_script(self, call: ExportCall, real: RealCall, path: str, seconds: float | None) -> Attempt:
        call.scripts_export = None
        if self._job.setup.rehearse and (rehearsal := attempt_export(call, path, call.options, seconds)).error:
            real.is_made = True  # and never will be
            return rehearsal
        return real.attempt(call, path, seconds)

    def _go_on(self, intercepted: Intercepted, real: RealCall, result: Result, exported: Event) -> None:
        """Lets the script have what its call gives."""
        if not real.is_made:
            real.make()
        if real.error is None:
            if os.path.isfile(exported.path):
                # Clocks are coarse, and a change that follows at once must show in the time.
                os.utime(exported.path, ns=(self._steps.begun,) * 2)
            self._steps.events.add(exported._replace(stamp=graph_stamp(exported.path)))
        elif blocks.has_handler(intercepted.stack) and isinstance(real.error, Exception):
            self._steps.events.add(exported._replace(kind="caught"))
            if result.examined and result.examined[0].export.confirmed:
                message = f"the model exports, but the script's call raised {describe(real.error)}, which it catches"
                fault = Fault("script-fails", message, distinct([Place.at(intercepted.stack, "it fails here")]))
                result.examined[0] = with_fault(result.examined[0], fault)
                folders.post(folders.export_result(self._folder, exported.export), result)
            raise real.error
        elif result.examined and result.examined[0].export.operators:  # the model exports, and the call does not
            raise real.error
        # Otherwise the script would die of a fault that is known. It goes on, to show its later exports.

    def _is_enough(self, call: ExportCall) -> bool:
        """Later steps matter only once the graphs that they start from are right."""
        results = [result for result in self.results().values() if result]
        if any(result.ends_the_job for result in results):
            return True
        count = self._job.setup.export_count
        if isinstance(self._job, ExamineJob) and self._job.export:
            are_right = all(result.examined[0].export.confirmed for result in results)
            return len(results) == count and not are_right
        return len(results) == count if count else not blocks.export_ahead(call.stack)

    def _number(self, call: ExportCall, destination: str) -> int:
        """The same in every job, although processes that run side by side come to their exports in any order."""
        key = "main"
        if os.getpid() != self._steps.main:
            is_in_project = is_within(real_path(destination), os.path.realpath(self._job.setup.directory))
            is_lasting = is_in_project or not is_within(destination, os.path.realpath(tempfile.gettempdir()))
            name = real_path(destination) if destination and is_lasting else ""
            traits = call.name, call.dynamo, [one.shape for one in call.example], name
            key = hashlib.sha256(repr(traits).encode()).hexdigest()
        turn = 0
        while True:
            with contextlib.suppress(FileExistsError):
                os.mkdir(os.path.join(self._folder, f"{key}-{turn}"))
                break
            turn += 1
        order = os.path.join(os.path.dirname(self._folder), f"order-{self._job.setup.reference}")
        with open(order, "a+b", buffering=0) as file:
            file.write(f"{key}-{turn}\n".encode())
            file.seek(0)
            return list(dict.fromkeys(file.read().decode().split())).index(f"{key}-{turn}")
