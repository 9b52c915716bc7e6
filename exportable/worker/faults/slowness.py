"""Notes when a right graph takes much longer than the model. That bars no confirmation."""

from __future__ import annotations

import contextlib
import time

from ..export.runtime import DoesNotLoad, run_probes
from ..model.serving import DEFAULT
from ..system.isolation import Crashed, isolated
from .evidence import Evidence

_SHORTEST = 0.02
"""Seconds. A shorter run is mostly overhead, and nobody waits for it."""
_MUCH_SLOWER = 3


def note_slowness(evidence: Evidence, path: str) -> None:
    """Times the model on the cheapest probe that took the graph at `path` long enough to measure."""
    call, reference = evidence.call, evidence.reference
    if call.runtime != DEFAULT or any(tensor.device.type != "cpu" for tensor in call.example):
        return  # the two would not run on the same terms
    timed = [
        (outcome.seconds, number)
        for number, outcome in evidence.outcomes.items()
        if outcome.seconds >= _SHORTEST and not reference.plans[number].perturbed
    ]
    if not timed:
        return
    graph_seconds, number = min(timed)
    with contextlib.suppress(Crashed, DoesNotLoad):
        model_seconds = isolated(lambda: _model_seconds(evidence, number))
        if graph_seconds < _MUCH_SLOWER * model_seconds:
            return
        # One slow run may be the machine's doing.
        again = run_probes(call, path, reference, [number], evidence.tolerance)[number]
        graph_seconds = min(graph_seconds, again.seconds)
        if graph_seconds >= max(_MUCH_SLOWER * model_seconds, _SHORTEST):
            sizes = " ".join(f"{name}={size}" for name, size in reference.plans[number].sizes.items())
            evidence.notes.append(
                f"The graph is much slower than the model: at {sizes or 'the size of the example'} it takes "
                f"{graph_seconds * 1000:.0f} ms of processor time in ONNX Runtime, and the model "
                f"{model_seconds * 1000:.0f} ms in torch."
            )


def _model_seconds(evidence: Evidence, number: int) -> float:
    """The processor time of one eager call. A short one is repeated, since torch sets itself up in the first."""
    inputs, times = evidence.reference.record(number).inputs, []
    for _ in range(2):
        started = time.process_time()
        with contextlib.suppress(Exception):  # the comparison with the record reports a model that fails
            evidence.call.run(inputs)
            times.append(time.process_time() - started)
        if times and times[-1] > 10 * _SHORTEST:
            break
    return min(times, default=float("inf"))
