"""The dynamo exporter drops a tiny number from a sum, which only zeros show."""

import pytest
import torch

from support import build

NORM = "norm = x.abs().sum(1, keepdim=True)\n"


@pytest.mark.parametrize(
    "forward",
    [
        NORM + "norm = self.eps + norm\nreturn x / norm",
        NORM + "norm += 1e-10\nreturn x / norm",
    ],
)
def test_a_dropped_epsilon_is_found_and_kept(repo, forward):
    result = repo.script(options="dynamo=True").model(forward, init="self.eps = 1e-12").fix()
    assert [fault.kind for fault in result.before.faults] == ["wrong-output"]
    assert result.confirmed
    assert [finding.rule for finding in result.fixed] == ["tiny-epsilon"]
    with_a_whole_number = result.project.content(repo.root / "model.py").decode().replace("1e-12", "0")
    torch.jit.script(build(with_a_whole_number))


@pytest.mark.parametrize(("epsilon", "options"), [("1e-6", "dynamo=True"), ("1e-8", "dynamo=False")])
def test_an_epsilon_that_the_graph_has_is_left(repo, epsilon, options):
    result = repo.script(options=options).model(NORM + f"return x / (norm + {epsilon})").fix()
    assert result.confirmed
    assert not result.fixed
