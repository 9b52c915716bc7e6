"""The files that git tracks though a pattern ignores them. Git applies its patterns only to untracked files."""

from __future__ import annotations

import os
from pathlib import Path

from exportable.config.paths import checkout_of

# A repository's config can name a file monitor, which is a program.
_LISTING = ("git", "-c", "core.fsmonitor=", "ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
_SET_FOR_HOOKS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


class TrackedFiles:
    """Git is asked once for each checkout, and only where something is ignored."""

    def __init__(self) -> None:
        self._by_checkout: dict[Path, set[Path]] = {}

    def lie_at(self, path: Path) -> bool:
        """Whether an ignored path is a tracked file, or a folder with one in it."""
        if (checkout := checkout_of(path.parent)) is None:
            return False
        if checkout not in self._by_checkout:
            files = [checkout / name for name in _listed(checkout)]
            folders = {file.parent for file in files}
            self._by_checkout[checkout] = {*files, *folders, *(above for each in folders for above in each.parents)}
        return path in self._by_checkout[checkout]


def _listed(checkout: Path) -> list[str]:
    """Empty where git is missing, or refuses the checkout."""
    import subprocess

    environment = {name: value for name, value in os.environ.items() if name not in _SET_FOR_HOOKS}
    try:
        done = subprocess.run(_LISTING, cwd=checkout, env=environment, stdin=subprocess.DEVNULL, capture_output=True)
    except OSError:
        return []
    return os.fsdecode(done.stdout).split("\0")[:-1]
