"""A choice between a setting and a size that replaces it."""

from .select_size import _select_size


def _override_size(condition: int, new: int, old: int) -> int:
    """`new if condition else old` for an export. Where both are one constant, so is the result."""
    return old if isinstance(new, int) and isinstance(old, int) and new == old else _select_size(condition, new, old)
