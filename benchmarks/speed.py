"""What `check` and `fix --diff` cost, as multiples of a process that only parses the same files.

    python benchmarks/speed.py [--rounds 5] [--large] [--torchfix]

Times are the CPU time of the whole process and its children: the least of several interleaved rounds. POSIX only.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from pinned import copy_of

TIMM, TRANSFORMERS, TORCHFIX = "timm==1.0.32", "transformers==5.27.1", "torchfix==0.7.0"
ONE_FILE = "timm/models/coat.py"
TOOL = [sys.executable, "-c", "from exportable.cli import run; run()"]
PARSER = "import ast, sys\nfor name in sys.argv[1:]: ast.parse(open(name, 'rb').read())"


@dataclass
class Run:
    label: str
    command: list[str]
    baseline: Run | None = None
    limit: float | None = None
    prepare: Callable[[], object] = lambda: None
    seconds: list[float] = field(default_factory=list)
    megabytes: float = 0
    once: bool = False

    def measure(self, folder: Path) -> None:
        if self.once and self.seconds:
            return
        self.prepare()
        # An installed package has its bytecode, so the runs here may write theirs.
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = subprocess.Popen(self.command, cwd=folder, env=environment, **quiet)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in (0, 1):
            sys.exit(f"{self.label}: exit status {process.returncode}")
        self.seconds.append(usage.ru_utime + usage.ru_stime)
        self.megabytes = max(self.megabytes, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))


def report(title: str, folder: Path, runs: list[Run], rounds: int) -> bool:
    files = list(folder.rglob("*.py"))
    lines = sum(path.read_bytes().count(b"\n") for path in files)
    for _ in range(rounds):
        for run in runs:
            run.measure(folder)
    print(f"\n{title}: {len(files)} files, {lines:,} lines\n")
    print("| run | CPU s | times the parse | limit | largest process, MB |\n| --- | --- | --- | --- | --- |")
    within = True
    for run in runs:
        ratio = min(run.seconds) / min((run.baseline or run).seconds)
        within &= run.limit is None or ratio <= run.limit
        print(f"| {run.label} | {min(run.seconds):.2f} | {ratio:.2f} | {run.limit or ''} | {run.megabytes:.0f} |")
    return within


def parse_all(folder: Path) -> Run:
    names = [str(path.relative_to(folder)) for path in folder.rglob("*.py")]
    return Run("`ast.parse` of every file", [sys.executable, "-c", PARSER, *names])


def timm_runs(folder: Path) -> list[Run]:
    def edit() -> None:
        with (folder / ONE_FILE).open("a") as file:
            file.write("# edited\n")

    def warm() -> None:
        subprocess.run([*TOOL, "check", "."], cwd=folder, capture_output=True)

    everything, one = parse_all(folder), Run("`ast.parse` of one file", [sys.executable, "-c", PARSER, ONE_FILE])
    return [
        everything,
        Run("`check . --no-cache`", [*TOOL, "check", ".", "--no-cache"], everything, 4),
        Run("`fix . --diff --no-cache`", [*TOOL, "fix", ".", "--diff", "--no-cache"], everything, 10),
        Run("`check .`, warm", [*TOOL, "check", "."], everything, 1, warm),
        one,
        Run("`check` of that file, warm", [*TOOL, "check", ONE_FILE], one, 6),
        Run("`check` of that file, just edited", [*TOOL, "check", ONE_FILE], one, 6, edit),
    ]


def torchfix_runs(scratch: Path, everything: Run, one: Run) -> list[Run]:
    """In an environment of its own, since it pins an old LibCST."""
    subprocess.run([sys.executable, "-m", "venv", scratch / "peer"], check=True)
    subprocess.run([scratch / "peer/bin/python", "-m", "pip", "install", "--quiet", TORCHFIX], check=True)
    peer = [str(scratch / "peer/bin/torchfix"), "--select", "ALL"]
    return [
        Run("`torchfix` of that file", [*peer, ONE_FILE], one),
        Run("`torchfix .`", [*peer, "."], everything, once=True),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--large", action="store_true", help="also run on transformers")
    parser.add_argument("--torchfix", action="store_true", help="also run torchfix, which takes minutes")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = copy_of(TIMM, Path(name) / "timm")
        runs = timm_runs(folder)
        runs += torchfix_runs(Path(name), runs[0], runs[4]) if arguments.torchfix else []
        within = report(TIMM, folder, runs, arguments.rounds)
        if arguments.large:
            folder = copy_of(TRANSFORMERS, Path(name) / "transformers")
            everything = parse_all(folder)
            cold = Run("`check . --no-cache`", [*TOOL, "check", ".", "--no-cache"], everything)
            report(TRANSFORMERS, folder, [everything, cold], 1)
    return 0 if within else 1


if __name__ == "__main__":
    sys.exit(main())
