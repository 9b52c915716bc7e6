"""Finds out where a model's noise comes from. Only that of torch's own generator can be given to a graph."""

from __future__ import annotations

import random
from typing import Any, NamedTuple

import numpy as np
import torch

from ..model.call import ExportCall, seed_everything
from ..model.state import Snapshot
from ..protocol.verdicts import Stack
from . import compare
from .draws import Draw, Recorder
from .records import Record

DROPOUT, FOREIGN = "dropout", "foreign"


class Randomness(NamedTuple):
    fault: str = ""
    """`DROPOUT` where that is left on, and `FOREIGN` for noise from anywhere but torch's own generator."""
    stack: Stack = []  # noqa: RUF012
    moves_outputs: bool = False
    sets_shapes: bool = False
    seeded_at: Stack | None = None
    """A draw that the model seeds itself, so that it is the same each time. A graph's Random nodes are not."""


def foreign_state() -> Any:
    """The state of Python's and NumPy's generators, as an array."""
    state: Any = np.random.get_state()
    return np.array([*random.getstate()[1], *state[1], state[2]])


def find_randomness(
    call: ExportCall, record: Record, snapshot: Snapshot, tolerance: float, most_seeds: int
) -> Randomness:
    """`most_seeds` are tried where the model draws from Python or NumPy."""

    def run(seed: int, torch_seed: int) -> tuple[float, list[Draw]]:
        """How far the outputs move, and the draws."""

        def reseeded(*args: Any, **kwargs: Any) -> Any:
            torch.manual_seed(torch_seed)
            return call.model(*args, **kwargs)

        try:
            with Recorder() as recorder:
                outputs = call.run(record.inputs, seed, reseeded)[0]
        except Exception:  # on other noise
            return 0.0, []
        finally:
            snapshot.restore()
        return compare.difference(outputs, record.outputs).error, recorder.draws

    seed_everything(1)
    untouched = foreign_state()
    error, draws = run(1, 1)
    seeded_at = next((draw.stack for draw in draws if draw.seed != 1), None)
    # A rare draw, as in `if random.random() < 0.1`, takes several seeds to show.
    seeds = 1 if np.array_equal(untouched, foreign_state()) else most_seeds
    found = Randomness(moves_outputs=error > tolerance, sets_shapes=not np.isfinite(error), seeded_at=seeded_at)
    if any(run(seed, 0)[0] > tolerance for seed in range(1, seeds + 1)):
        return found._replace(fault=FOREIGN, moves_outputs=True)
    dropouts = [draw for draw in draws if draw.kind == "dropout"]
    if found.moves_outputs and not dropouts and _is_training(call.model):
        call.model.eval()  # which the snapshot undoes
        in_eval = [draw.stack for draw in run(1, 1)[1]]
        dropouts = [draw for draw in draws if draw.stack not in in_eval]
    return found._replace(fault=DROPOUT, stack=dropouts[0].stack) if found.moves_outputs and dropouts else found


def _is_training(model: Any) -> bool:
    is_plain = isinstance(model, torch.nn.Module) and not isinstance(model, torch.jit.ScriptModule)
    return is_plain and any(module.training for module in model.modules())
