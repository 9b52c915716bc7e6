"""Keeps what an export assigns from outliving it."""

from typing import Any


def _scratch(owner: Any) -> Any:
    """A copy that shares the tensors and layers of `owner`, so that what is assigned to it is not kept."""
    twin = object.__new__(type(owner))
    vars(twin).update({k: v.copy() if isinstance(v, (dict, list, set)) else v for k, v in vars(owner).items()})
    return twin
