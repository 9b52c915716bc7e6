"""Models that are written for NumPy arrays. An export can only pass tensors, on which they fail."""

from __future__ import annotations

import contextlib

from ..system.isolation import Crashed, isolated
from .call import ExportCall
from .state import Snapshot


def inputs_taken_as_arrays(call: ExportCall) -> frozenset[int]:
    """For a model that fails on the example: the tensors that it runs with as arrays. Empty if that does not help."""
    tensors = [at for at in range(len(call.example)) if at not in call.lengths]

    def runs_with(arrays: frozenset[int]) -> bool:
        snapshot, call.arrays = Snapshot(call.model), arrays
        try:
            call.run(call.example)
        except Exception:
            return False
        finally:
            snapshot.restore()
        return True

    def search() -> frozenset[int]:
        whole_numbers = [at for at in tensors if not call.example[at].is_floating_point()]
        choices = dict.fromkeys(map(frozenset, (tensors, whole_numbers, *([at] for at in tensors))))
        return next((arrays for arrays in choices if arrays and runs_with(arrays)), frozenset())

    with contextlib.suppress(Crashed):
        return isolated(search)
    return frozenset()
