"""What `check` and `fix --diff` cost, as multiples of a process that only parses the same files.

    python benchmarks/speed.py [--rounds 5] [--large] [--torchfix]

Times are of the whole process and its children: the median of several interleaved rounds. Memory is the most that they
held together, with shared pages counted once. POSIX only, and memory only on Linux.
"""

from __future__ import annotations

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from pinned import copy_of

TIMM, TRANSFORMERS, TORCHFIX = "timm==1.0.32", "transformers==5.27.1", "torchfix==0.7.0"
ONE_FILE = "timm/models/coat.py"
TOOL = [sys.executable, "-c", "from exportable.cli import run; run()"]
PARSER = "import ast, sys\nfor name in sys.argv[1:]: ast.parse(open(name, 'rb').read())"
COLD = ["check", ".", "--no-cache"]
MAX_MEGABYTES = 500
REACHED = """
from pathlib import Path
from exportable.facts.tree import Tree
from exportable.project import Project
from exportable.config.settings import Settings
from exportable.syntax.source import Source

project, lines = Project.load([Path.cwd()], Settings(root=Path.cwd(), cache=False)), 0
for path, names in project.index.reached.items():
    tree = Tree(Source(path, project.content(path)))
    lines += sum(each.end_lineno - each.lineno + 1 for name in names for each in tree.defined(name))
print(lines)
"""


@dataclass
class Run:
    label: str
    command: list[str]
    folder: Path
    baseline: Run | None = None
    limit: float | None = None
    prepare: Callable[[], object] = lambda: None
    once: bool = False
    cpu: list[float] = field(default_factory=list)
    elapsed: list[float] = field(default_factory=list)
    megabytes: float = 0

    def measure(self) -> None:
        if self.once and self.cpu:
            return
        self.prepare()
        # An installed package has its bytecode, so the runs here may write theirs.
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        start, ended = time.perf_counter(), threading.Event()
        process = subprocess.Popen(self.command, cwd=self.folder, env=environment, **quiet)
        threading.Thread(target=self._watch_memory, args=(process.pid, ended)).start()
        _, status, usage = os.wait4(process.pid, 0)
        ended.set()
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in (0, 1):
            sys.exit(f"{self.label}: exit status {process.returncode}")
        self.elapsed.append(time.perf_counter() - start)
        self.cpu.append(usage.ru_utime + usage.ru_stime)
        self.megabytes = max(self.megabytes, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))

    def _watch_memory(self, pid: int, ended: threading.Event) -> None:
        while not ended.wait(0.5):
            self.megabytes = max(self.megabytes, held_megabytes(pid))


def held_megabytes(pid: int | str) -> float:
    folder = Path(f"/proc/{pid}")
    try:
        own = sum(map(int, re.findall(r"^Pss: +(\d+)", (folder / "smaps_rollup").read_text(), re.MULTILINE))) / 2**10
        children = [child for file in folder.glob("task/*/children") for child in file.read_text().split()]
    except OSError:
        return 0
    return own + sum(map(held_megabytes, children))


def measure(runs: list[Run], rounds: int) -> None:
    for _ in range(rounds):
        for run in runs:
            run.measure()


def lines_in(folder: Path) -> int:
    return sum(path.read_bytes().count(b"\n") for path in folder.rglob("*.py"))


def report_limits(runs: list[Run]) -> bool:
    print(f"\n{TIMM}: {lines_in(runs[0].folder):,} lines\n")
    print("| run | CPU s | times the parse | limit | MB |\n| --- | ---: | ---: | ---: | ---: |")
    within = True
    for run in runs:
        ratio = median(run.cpu) / median((run.baseline or run).cpu)
        within &= run.limit is None or ratio <= run.limit
        print(f"| {run.label} | {median(run.cpu):.2f} | {ratio:.2f} | {run.limit or ''} | {run.megabytes:.0f} |")
    return within


def parse_all(folder: Path) -> Run:
    names = [str(path.relative_to(folder)) for path in folder.rglob("*.py")]
    return Run("`ast.parse` of every file", [sys.executable, "-c", PARSER, *names], folder)


def timm_runs(folder: Path) -> list[Run]:
    def edit() -> None:
        with (folder / ONE_FILE).open("a") as file:
            file.write("# edited\n")

    def warm() -> None:
        subprocess.run([*TOOL, "check", "."], cwd=folder, capture_output=True)

    everything, one = (
        parse_all(folder),
        Run("`ast.parse` of one file", [sys.executable, "-c", PARSER, ONE_FILE], folder),
    )
    return [
        everything,
        Run("`check . --no-cache`", [*TOOL, *COLD], folder, everything, 3),
        Run("`fix . --diff --no-cache`", [*TOOL, "fix", ".", "--diff", "--no-cache"], folder, everything, 10),
        Run("`check .`, warm", [*TOOL, "check", "."], folder, everything, 1, warm),
        one,
        Run("`check` of that file, warm", [*TOOL, "check", ONE_FILE], folder, one, 6),
        Run("`check` of that file, just edited", [*TOOL, "check", ONE_FILE], folder, one, 6, edit),
    ]


def torchfix_runs(scratch: Path, everything: Run, one: Run) -> list[Run]:
    """In an environment of its own, since it pins an old LibCST."""
    subprocess.run([sys.executable, "-m", "venv", scratch / "peer"], check=True)
    subprocess.run([scratch / "peer/bin/python", "-m", "pip", "install", "--quiet", TORCHFIX], check=True)
    peer = [str(scratch / "peer/bin/torchfix"), "--select", "ALL"]
    return [
        Run("`torchfix` of that file", [*peer, ONE_FILE], one.folder, one),
        Run("`torchfix .`", [*peer, "."], one.folder, everything, once=True),
    ]


def with_some_models(folder: Path, one_in: int) -> Path:
    """transformers with a share of its models, and all the code that they have in common."""
    copy_of(TRANSFORMERS, folder)
    for index, model in enumerate(sorted(path for path in (folder / "transformers/models").iterdir() if path.is_dir())):
        if index % one_in:
            shutil.rmtree(model)
    return folder


def reached_lines(folder: Path) -> int:
    """In the functions that a model reaches, which are all that most rules read."""
    done = subprocess.run([sys.executable, "-c", REACHED], cwd=folder, capture_output=True, check=True)
    return int(done.stdout)


def report_growth(scratch: Path, timm: Path, rounds: int) -> bool:
    folders = {"timm": timm}
    for label, one_in in ((", 1 model in 8", 8), (", 1 model in 3", 3), ("", 1)):
        folders[f"transformers{label}"] = with_some_models(scratch / f"transformers-{one_in}", one_in)
    runs = [Run(label, [*TOOL, *COLD], folder, parse_all(folder)) for label, folder in folders.items()]
    measure([each for run in runs for each in (run.baseline, run)], rounds)
    print("\nA cold check, with times in microseconds for each line\n")
    print("| project | lines | reached | elapsed | CPU | CPU for a reached line | times the parse | MB |")
    print("| --- " + "| ---: " * 7 + "|")
    for run in runs:
        lines, reached = lines_in(run.folder), reached_lines(run.folder)
        elapsed, cpu = median(run.elapsed), median(run.cpu)
        times = " | ".join(f"{1e6 * each:.0f}" for each in (elapsed / lines, cpu / lines, cpu / reached))
        ratio = cpu / median(run.baseline.cpu)
        print(f"| {run.label} | {lines:,} | {reached / lines:.0%} | {times} | {ratio:.1f} | {run.megabytes:.0f} |")
    small, large = runs[0], runs[-1]
    in_step = median(large.elapsed) / median(small.elapsed) <= lines_in(large.folder) / lines_in(small.folder)
    return in_step and large.megabytes < MAX_MEGABYTES


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--large", action="store_true", help="also run on transformers, which takes minutes")
    parser.add_argument("--torchfix", action="store_true", help="also run torchfix, which takes minutes")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = copy_of(TIMM, Path(name) / "timm")
        runs = timm_runs(folder)
        runs += torchfix_runs(Path(name), runs[0], runs[4]) if arguments.torchfix else []
        measure(runs, arguments.rounds)
        within = report_limits(runs)
        if arguments.large:
            within &= report_growth(Path(name), folder, arguments.rounds)
    return 0 if within else 1


if __name__ == "__main__":
    sys.exit(main())
