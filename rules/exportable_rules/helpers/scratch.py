"""Keeps what an export assigns from outliving it."""

from typing import Any


def _scratch(owner: Any) -> Any:
    """A shallow copy, so that what an export assigns is not kept."""
    twin = object.__new__(type(owner))
    vars(twin).update({k: v.copy() if isinstance(v, (dict, list, set)) else v for k, v in vars(owner).items()})
    return twin
