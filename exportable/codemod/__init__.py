"""Carries out the edits that rules state.

LibCST lays out what is new, in the file's style. What is old is copied, never regenerated, because LibCST's round
trip drops or re-encodes a few things.
"""


class CannotEdit(Exception):
    """This edit cannot be made at this place. The message says why."""
