"""Gets through many files quickly."""

from __future__ import annotations

import gc
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from exportable.errors import ExportableError

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_BYTES_PER_PROCESS = 6 * 2**20
"""Of source. For less, another process costs more than it saves."""
_IDLE_SECONDS = 5
"""A worker ends after this long without work, so none outlives a tool that was killed."""
_RECURSION_LIMIT = 4000
_work: Any = None
_untuned: list[tuple[tuple[int, int, int], int]] = []
_tuning_lock = threading.Lock()


@contextmanager
def tuned_for_trees() -> Iterator[None]:
    """In the block the collector is off, and deep recursion is allowed.

    Trees hold no cycles, and the collector's passes over them cost as much as parsing does.
    """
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


def spread(work: Callable[[_Item], _Result], items: Sequence[_Item], size: int) -> list[_Result]:
    """`work` for each item, in order; on all cores if `size`, their bytes of source, is large."""
    if size >= _BYTES_PER_PROCESS:
        import loky  # Its workers are safe beside threads, and do not run the caller's script again.

        if (processes := min(loky.cpu_count(), 1 + size // _BYTES_PER_PROCESS)) > 1:
            try:
                with loky.ProcessPoolExecutor(
                    processes, timeout=_IDLE_SECONDS, initializer=_adopt, initargs=(work,)
                ) as pool:
                    return list(pool.map(_work_on, items, chunksize=16))
            except loky.BrokenProcessPool as error:
                raise ExportableError(f"a worker process was lost, perhaps for lack of memory: {error}") from None
    with tuned_for_trees():
        return [work(item) for item in items]


def _adopt(work: Callable[[Any], object]) -> None:
    global _work
    _work = work
    gc.freeze()  # loky collects between tasks, and would walk the whole index each time


def _work_on(item: object) -> Any:
    with tuned_for_trees():
        return _work(item)
