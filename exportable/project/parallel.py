"""Gets through many files quickly."""

from __future__ import annotations

import gc
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar

from exportable.project.trees import KEPT_BYTES

if TYPE_CHECKING:
    from exportable.project.files import Project

_Result = TypeVar("_Result")

# Below this one process keeps every tree, and other processes would cost more than they save.
_BYTES_PER_PROCESS = KEPT_BYTES
_RECURSION_LIMIT = 4000
_job: Any = None
_untuned: list[tuple[tuple[int, int, int], int]] = []
_tuning_lock = threading.Lock()


@contextmanager
def tuned_for_trees() -> Iterator[None]:
    """Trees hold no cycles, and the collector's passes over them cost as much as parsing does."""
    with _tuning_lock:
        _untuned.append((gc.get_threshold(), sys.getrecursionlimit()))
        gc.set_threshold(10**9)
        sys.setrecursionlimit(max(sys.getrecursionlimit(), _RECURSION_LIMIT))
    try:
        yield
    finally:
        # Whichever thread leaves last restores what the first one found.
        with _tuning_lock:
            thresholds, limit = _untuned.pop()
            gc.set_threshold(*thresholds)
            sys.setrecursionlimit(limit)


def fit_in_memory(project: Project, paths: Sequence[Path]) -> bool:
    """Whether the trees of all these files can be kept."""
    return _size(project, paths) <= KEPT_BYTES


def _size(project: Project, paths: Sequence[Path]) -> int:
    return sum(len(project.content(path)) for path in paths)


def spread(work: Callable[[Project, Path], _Result], project: Project, paths: Sequence[Path]) -> list[_Result]:
    """`work` for each path, in order; on all cores if there is enough of it."""
    size = _size(project, paths)
    processes = min(_cores(), 1 + size // _BYTES_PER_PROCESS)
    if processes > 1:
        import multiprocessing
        from concurrent.futures import ProcessPoolExecutor
        from concurrent.futures.process import BrokenProcessPool

        context = multiprocessing.get_context("fork" if _can_fork() else "spawn")
        try:
            with ProcessPoolExecutor(processes, context, _adopt, (work, project)) as pool:
                with _main_hidden():
                    results = pool.map(_work_on, paths, chunksize=16)
                return list(results)
        except (OSError, BrokenProcessPool):
            pass  # no semaphores, or too little memory: one process can still do it
    each = work if fit_in_memory(project, paths) else partial(_streamed, work)
    return [each(project, path) for path in paths]


def _streamed(work: Callable[[Project, Path], _Result], project: Project, path: Path) -> _Result:
    result = work(project, path)
    project.release(path)
    return result


def _can_fork() -> bool:
    """A fork shares the project's memory. It is safe only with no second thread, of Python or of a library."""
    try:
        return len(os.listdir("/proc/self/task")) == 1
    except OSError:
        return False


@contextmanager
def _main_hidden() -> Iterator[None]:
    """A spawned process imports the main module, which would run a script that calls the API a second time."""
    main = sys.modules["__main__"]
    sys.modules["__main__"] = ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _adopt(work: Callable[[Project, Path], object], project: Project) -> None:
    global _job
    _job = work, project
    threading.Thread(target=_end_with_parent, daemon=True).start()
    gc.freeze()  # a pass of the collector would write to, and so copy, every page that a fork shares


def _end_with_parent() -> None:
    """A worker whose parent was killed would wait for work for ever."""
    import multiprocessing

    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _work_on(path: Path) -> Any:
    work, project = _job
    with tuned_for_trees():
        return _streamed(work, project, path)
