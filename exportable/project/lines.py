"""A map from the lines of a fixed file to those of the original."""

import difflib
from collections import Counter
from functools import lru_cache

_MOST_REPEATS = 100


@lru_cache(maxsize=64)
def line_origins(old: bytes, new: bytes) -> list[int]:
    """For each line of `new`, the line of `old` that it stands for. Indenting a line does not make it another."""
    before, after = ([line.strip() for line in text.splitlines()] for text in (old, new))
    origins: list[int] = []
    # Matching takes the square of the number of times that a line recurs, as the rows of a table do.
    counts = Counter(after)
    matcher = difflib.SequenceMatcher(lambda line: counts[line] > _MOST_REPEATS, before, after, False)
    for _, first, stop, new_first, new_stop in matcher.get_opcodes():
        last = min(max(first, stop - 1), max(len(before) - 1, 0))
        origins += [min(first + offset, last) + 1 for offset in range(new_stop - new_first)]
    return origins or [1]
