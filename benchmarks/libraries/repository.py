"""A library as a repository of its own, with an ordinary export script for one of its models."""

from __future__ import annotations

import os
import resource
import runpy
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import NamedTuple

import architectures
import quick_models
from population import QUICK, Member, imported_packages, packages_of

from pinned import fetch  # isort: skip

SCRIPT = """\
import torch

from architectures import build, draw

sizes = {sizes}
model = build({name!r}, sizes, shrunk={shrunk})
torch.onnx.export(
    model,
    draw({inputs!r}, sizes),
    "model.onnx",
    input_names={names},
    dynamic_axes={axes},
    opset_version=18,
    dynamo={dynamo},
)
"""


class Ran(NamedTuple):
    status: int
    out: bytes
    err: str
    seconds: float
    """Of processor time."""


class Repository:
    """Laid out once, since the tool's index of a large library is worth keeping."""

    def __init__(self, folder: Path, member: Member) -> None:
        packages = packages_of(member.name)
        self.root = root = folder / packages[0]
        self.graph = root / "model.onnx"
        if not (root / ".git").exists():
            for package in packages:
                shutil.copytree(fetch(package), root, dirs_exist_ok=True, ignore=shutil.ignore_patterns("bin"))
            self._git("init")
            self._git("add", "--all", "--force")

    def set_up(self, member: Member, exporter: str) -> None:
        self._git("checkout", ".")
        self._git("clean", "--force", "-d", "-x", "--exclude=.exportable_cache", "--exclude=__pycache__")
        for module in (architectures, quick_models) if member.library == QUICK else (architectures,):
            shutil.copy(module.__file__, self.root)
        inputs = architectures.blueprint(member.name).inputs
        axes = {
            name: {position: axis for position, axis in enumerate(axes) if axis in member.dynamic}
            for name, axes in zip("xyz", architectures.axes_of(inputs), strict=False)
        }
        given = {"name": member.name, "shrunk": member.shrunk, "sizes": member.example, "inputs": inputs}
        script = SCRIPT.format(**given, names=list(axes), axes=axes, dynamo=exporter == "dynamo")
        (self.root / "export.py").write_text(script)

    def apply(self, patch: bytes) -> None:
        subprocess.run(["git", "apply", "--whitespace=nowarn"], input=patch, cwd=self.root, check=True)

    def enter(self) -> None:
        """Makes this process one that the script could run in."""
        os.chdir(self.root)
        sys.path[:0] = [str(self.root), str(imported_packages())]

    def python(self, *arguments: str, seconds: int = resource.RLIM_INFINITY) -> Ran:
        def spent() -> float:
            return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

        path = os.pathsep.join(filter(None, [str(imported_packages()), os.environ.get("PYTHONPATH")]))
        start, environment = spent(), {**os.environ, "OMP_NUM_THREADS": "1", "PYTHONPATH": path}
        limit = partial(resource.setrlimit, resource.RLIMIT_CPU, (seconds, seconds))
        command = [sys.executable, *arguments]
        done = subprocess.run(command, cwd=self.root, env=environment, capture_output=True, preexec_fn=limit)
        return Ran(done.returncode, done.stdout, done.stderr.decode(errors="replace"), spent() - start)

    def _git(self, *words: str) -> None:
        subprocess.run(["git", *words], cwd=self.root, check=True, capture_output=True)


def run_script() -> None:
    """In a process that has entered the repository."""
    runpy.run_path("export.py", run_name="__main__")
