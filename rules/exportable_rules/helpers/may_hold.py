"""A test of sizes that an export takes for true unless it is false at every size."""

import torch

from .guard import _exporting


def _may_hold(test: bool) -> bool:
    """The test itself. During export, true wherever it depends on the input."""
    if not torch.jit.is_scripting() and _exporting():  # type: ignore[attr-defined]
        return not isinstance(test, bool) or test
    return test
