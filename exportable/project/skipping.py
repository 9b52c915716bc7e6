"""What a run says of a file that it cannot analyse."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from exportable.finding import Problem
from exportable.syntax.source import Unreadable

_SKIPPED = "skipped, as "
_WAY_OUT = ". It may hold a model, so this fails the run. To pass over it, exclude it."
_MENTIONS_TORCH = re.compile(rb"torch|\bnn\.Module\b")


def skipped(path: Path, content: bytes | None, cause: Unreadable) -> Problem:
    """The problem to report for a file that cannot be analysed.

    It fails the run if the file mentions torch, or if there is no `content` to tell from.
    """
    # Without its null bytes, the ASCII in a UTF-16 file can be searched.
    if content is None or _MENTIONS_TORCH.search(content.replace(b"\0", b"")):
        return Problem(path, cause.line, f"{_SKIPPED}{cause}{_WAY_OUT}", fatal=True)
    return Problem(path, cause.line, f"{_SKIPPED}{cause}")


def skipped_folder(error: OSError) -> Problem:
    """The warning for a folder that cannot be listed. That is nearly always another user's, such as a container's."""
    return Problem(Path(error.filename), None, f"{_SKIPPED}it cannot be listed ({error.strerror})")


def is_skip(problem: Problem) -> bool:
    return problem.message.startswith(_SKIPPED)


def with_skips_as_warnings(problems: Iterable[Problem]) -> list[Problem]:
    """Makes skipped files no error, for a run of the export: its verdict covers all the code that ran."""
    return [
        replace(problem, message=problem.message.removesuffix(_WAY_OUT), fatal=False) if is_skip(problem) else problem
        for problem in problems
    ]
