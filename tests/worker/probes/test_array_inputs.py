"""A model that takes only NumPy arrays is held to its tests of sizes, as any other is."""

import pytest

FORWARD = """\
y = x.astype(np.float32) * 2
if {test}:
    y = y + 1
return torch.from_numpy(y)
"""


@pytest.mark.parametrize("test", ["x.shape[1] > 3000", "len(x[0]) > 3000"])
def test_a_threshold_on_an_arrays_size_is_probed(repo, test):
    (export,) = repo.model(FORWARD.format(test=test), above="import numpy as np").verify().exports
    assert 3001 in [probe.sizes["length"] for probe in export.probes]


def test_a_threshold_that_is_too_large_to_probe_is_not_confirmed(repo):
    repo.model(FORWARD.format(test="x.shape[1] > 50_000_000"), above="import numpy as np")
    after = repo.fix(select=("numpy-round-trip",)).after
    assert [fault.kind for fault in after.faults] == ["untested"]
