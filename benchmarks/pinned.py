"""Pinned PyPI packages, unpacked for the benchmarks to read."""

from __future__ import annotations

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

CACHE = Path(tempfile.gettempdir()) / "exportable-benchmarks"
TIMM, TORCHVISION = "timm==1.0.32", "torchvision==0.29.1"
PACKAGES = (
    TIMM,
    TORCHVISION,
    "kornia==0.9.2",
    "monai==1.6.2",
    "spandrel==0.4.2",
    "mmdet==3.3.0",
    "transformers==5.27.1",
)
"""The corpus: a million lines of model code."""


def fetch(requirement: str, cache: Path = CACHE) -> Path:
    """A folder that holds the package alone, without its dependencies."""
    folder = cache / requirement
    if not folder.exists():
        partial = cache / f"{requirement}.partial"
        options = ["--quiet", "--no-deps", "--no-compile", "--upgrade", "--target", str(partial)]
        subprocess.run([sys.executable, "-m", "pip", "install", *options, requirement], check=True)
        partial.rename(folder)
    return folder


def copy_of(requirement: str, destination: Path) -> Path:
    """The package as a repository of its own, which may be changed."""
    shutil.copytree(fetch(requirement), destination, ignore=shutil.ignore_patterns("bin"))
    (destination / ".git").mkdir()  # the mark of a project's root
    return destination
