"""The note on a slow graph, from given timings."""

from types import SimpleNamespace

import pytest
import torch

from exportable.worker.export.runtime import Outcome
from exportable.worker.faults import slowness
from exportable.worker.model.serving import DEFAULT


@pytest.mark.parametrize(
    ("first", "second", "model", "is_noted"),
    [
        (0.09, 0.1, 0.016, True),
        (0.09, 0.02, 0.016, False),  # it was the machine
        (0.04, 0.04, 0.016, False),
        (0.01, 0.01, 0.0001, False),  # too short to tell
    ],
)
def test_a_graph_is_called_slow_only_where_two_long_runs_show_it(monkeypatch, first, second, model, is_noted):
    evidence = SimpleNamespace(
        call=SimpleNamespace(runtime=DEFAULT, example=[torch.ones(1)]),
        reference=SimpleNamespace(plans=[SimpleNamespace(perturbed=False, sizes={"frames": 20})]),
        outcomes={0: Outcome("right", seconds=first)},
        tolerance=1e-3,
        notes=[],
    )
    monkeypatch.setattr(slowness, "isolated", lambda work: model)
    monkeypatch.setattr(slowness, "run_probes", lambda *_: {0: Outcome("right", seconds=second)})
    slowness.note_slowness(evidence, "model.onnx")
    assert bool(evidence.notes) is is_noted
    assert all("at frames=20 it takes 90 ms" in note and "the model 16 ms" in note for note in evidence.notes)
