"""Holds an edited export call to what the script asked for at first, so that no edit can ask for less."""

from __future__ import annotations

import os
import pickle

from ..model.call import ExportCall
from ..model.weights import load_weights
from ..probes.reference import CannotRun
from ..probes.sequences import WRAPPED, load_memory


def as_first_asked(call: ExportCall, folder: str) -> str:
    """Gives the call the first one's axes and bounds. Returns the folder of its recording. Raises `CannotRun`."""
    if hasattr(call.model, "passes_state") and load_memory(folder):
        if change := load_weights(call.model.model, os.path.join(folder, "weights")):
            raise CannotRun(change, [])
        folder += WRAPPED
    path, shapes = folder + "-asked", [tensor.shape for tensor in call.example]
    if not os.path.exists(path):
        with open(path, "wb") as output:
            pickle.dump((shapes, call.layout.free, call.layout.sums), output)
        return folder
    with open(path, "rb") as file:
        first_shapes, free, sums = pickle.load(file)
    if list(map(len, shapes)) != list(map(len, first_shapes)):
        raise CannotRun("the export has other inputs than it had at first", [])
    for axis in free.values():
        use = axis.uses[0]
        axis.example = (shapes[use.tensor][use.dim] - use.offset) // use.scale
    call.layout.free, call.layout.sums = free, sums
    return folder
