import gc
import os
import shutil
import sys

import pytest

from exportable.verify.storage import temporary_path

# The tests run side by side, on tensors too small for threads to help.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# With torch loaded, each full collection visits millions of objects that never die.
gc.set_threshold(50_000, 20, 100)

pytest_plugins = ["support.runs", "support.surfaces"]


@pytest.fixture(autouse=True)
def _distributions_check_their_arguments():
    """torch.compile turns those checks off for the whole process."""
    if torch := sys.modules.get("torch"):
        torch.distributions.Distribution.set_default_validate_args(True)


@pytest.fixture(autouse=True, scope="session")
def _no_failing_inputs_are_left(tmp_path_factory):
    """A run without a cache saves them in the system's temporary folder, under a name that its project gives."""
    yield
    for folder, _, _ in os.walk(tmp_path_factory.getbasetemp()):
        shutil.rmtree(temporary_path(folder, "failing"), ignore_errors=True)
