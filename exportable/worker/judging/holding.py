"""Keeps an export call ready, so that other versions of the source can be tried without starting the script again.

Where the process can fork, a fork waits at the call, and each try is a fork of that. Otherwise, as with a model on a
GPU, the script's own process tries them one after another once the script is over, and takes each change back.
"""

from __future__ import annotations

import contextlib
import os
import time
import traceback
from typing import Any, Iterator, NoReturn

import torch

from ..host.intercept import Intercepted
from ..model.state import Snapshot
from ..probes.reference import Reference, adopt_weights
from ..protocol import folders
from ..protocol.jobs import Hold, Result, ScriptJob
from ..system import blocks, frames, isolation, overlay, processes
from .one_export import OneExport, reproduces_example

_HOLD = "hold.json"


def read_hold(job_folder: str, number: int) -> Hold | None:
    """The hold that `hold_in_fork` has made for an export."""
    hold: Hold | None = folders.read(os.path.join(_hold_folder(job_folder, number), _HOLD))
    return hold


def hold_in_fork(intercepted: Intercepted, job_folder: str, number: int) -> None:
    folder = _hold_folder(job_folder, number)
    os.mkdir(folder)
    # The second fork goes to the server at once, so that a script that waits for its children never meets it.
    if middle := os.fork():
        os.waitpid(middle, 0)
        return
    try:
        if waiter := os.fork():
            hold = Hold(number, folder, folders.orphan_ended(os.path.dirname(job_folder), waiter))
            folders.post(os.path.join(folder, _HOLD), hold)
        else:
            processes.release_pipes()
            isolation.drop_dead_threads()
            for _, request, place in _requests([folder]):
                _try_in_fork(intercepted, request, number, place)
    finally:
        os._exit(0)


class KeptCall:
    """An export call in a process that cannot fork, with what is needed to go back to it."""

    def __init__(self, intercepted: Intercepted, job_folder: str, number: int) -> None:
        self._intercepted = intercepted
        self.hold = Hold(number, _hold_folder(job_folder, number), os.path.join(job_folder, folders.ENDED))
        os.mkdir(self.hold.folder)
        self._model = intercepted.call().model
        self._snapshot, self._layout = Snapshot(self._model), _layout(self._model)
        self._has_gradients, self._is_inferring = torch.is_grad_enabled(), torch.is_inference_mode_enabled()
        self._has_setup = blocks.has_setup(intercepted.stack)

    def can_be_repeated(self, reference: Reference | None, is_current: bool) -> bool:
        """`is_current` if the script is still inside this call. Otherwise it may have changed the model since."""
        if is_current:
            return True
        if reference is None or self._has_setup or _layout(self._model) != self._layout:
            return False
        with self._entered():
            call = self._intercepted.call()
            with call.in_export_mode():
                return not adopt_weights(call, reference) and reproduces_example(call, reference)

    def try_version(self, job_folder: str, place: int) -> None:
        with self._entered():
            _try_version(self._intercepted, job_folder, self.hold.number, place)

    @contextlib.contextmanager
    def _entered(self) -> Iterator[None]:
        self._snapshot.restore()
        frames.outer_lines.update(self._intercepted.stack)
        with torch.inference_mode(self._is_inferring), torch.set_grad_enabled(self._has_gradients):
            yield


def serve_in_place(calls: list[KeptCall]) -> NoReturn:
    by_folder = {call.hold.folder: call for call in calls}
    for folder, request, place in _requests(list(by_folder)):
        by_folder[folder].try_version(request, place)
    raise AssertionError("the requests never end")


def _hold_folder(job_folder: str, number: int) -> str:
    return os.path.join(job_folder, f"hold-{number}")


def _requests(hold_folders: list[str]) -> Iterator[tuple[str, str, int]]:
    """Each as the hold's folder, the job's folder and the export's place. The server ends the waiting with a kill."""
    since = time.monotonic()
    while True:
        for folder in hold_folders:
            path = os.path.join(folder, folders.REQUEST)
            if request := folders.read(path):
                os.remove(path)
                yield folder, request[0], request[1]
                since = time.monotonic()
        folders.pause(time.monotonic() - since)


def _try_in_fork(intercepted: Intercepted, job_folder: str, number: int, place: int) -> None:
    child = os.fork()
    if child == 0:
        try:
            _try_version(intercepted, job_folder, number, place)
        finally:
            os._exit(0)
    status = processes.exit_status(os.waitpid(child, 0)[1])
    if not os.path.exists(folders.export_result(job_folder, number)):
        folders.post(folders.export_result(job_folder, number), Result(crash=status))


def _try_version(intercepted: Intercepted, job_folder: str, number: int, place: int) -> None:
    job: ScriptJob = folders.read(os.path.join(job_folder, folders.JOB))[0]
    try:
        with contextlib.ExitStack() as swapped:
            try:
                swapped.enter_context(overlay.swapped_in(job.setup.sources))
            except Exception:  # `CannotSwap`, or a new import that fails, which a start will report
                result = Result(needs_start=True)
            else:
                result = OneExport(job, job_folder, number, place).result(intercepted.call())
    except Exception:
        result = Result(internal_error=traceback.format_exc())
    result.libraries = isolation.loaded_libraries()
    folders.post(folders.export_result(job_folder, number), result)


def _layout(model: Any) -> list[Any]:
    """Changes when the script converts the model or moves it to another device."""
    weights = model.state_dict(keep_vars=True) if isinstance(model, torch.nn.Module) else {}
    return [(name, one.dtype, one.device, one.shape) for name, one in weights.items() if torch.is_tensor(one)]
