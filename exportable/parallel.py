"""Gets through many files quickly."""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from exportable.project import Project

_Result = TypeVar("_Result")

# Below this one process keeps every tree, and other processes would cost more than they save. A tree takes about
# forty times its source.
_BYTES_PER_PROCESS = 6 * 2**20
_RECURSION_LIMIT = 4000
_worker_project: Any = None


@contextmanager
def tuned_for_trees() -> Iterator[None]:
    """Trees hold no cycles, and the collector's passes over them cost as much as parsing does."""
    thresholds, limit = gc.get_threshold(), sys.getrecursionlimit()
    gc.set_threshold(10**9)
    sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        sys.setrecursionlimit(limit)


def kept_source_bytes() -> int:
    """How much source one process keeps parsed. A tree too large to keep whole is read in order, so little will do."""
    return _BYTES_PER_PROCESS if _worker_project is None else 3 * 2**20


def spread(work: Callable[[Project, Path], _Result], project: Project, paths: Sequence[Path]) -> list[_Result]:
    """`work` for each path, in order; on all cores if there is enough of it."""
    size = sum(len(project.content(path)) for path in paths)
    processes = min(_cores(), 1 + size // _BYTES_PER_PROCESS)
    if processes > 1:
        import multiprocessing
        from concurrent.futures import ProcessPoolExecutor
        from concurrent.futures.process import BrokenProcessPool

        try:
            with ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"), _adopt, (project,)) as pool:
                with _main_hidden():
                    results = pool.map(_work_on, [work] * len(paths), paths, chunksize=16)
                return list(results)
        except (OSError, BrokenProcessPool):
            pass  # no semaphores, or too little memory: one process can still do it
    return [work(project, path) for path in paths]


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


def _adopt(project: Project) -> None:
    global _worker_project
    _worker_project = project


def _work_on(work: Callable[[Project, Path], _Result], path: Path) -> _Result:
    with tuned_for_trees():
        return work(_worker_project, path)
