"""How many real models export right before and after `exportable fix --script`, and what that costs.

    python benchmarks/real_models.py [--exporter torchscript] [--keep FOLDER] [NAME ...]

Each model's pinned packages are fetched with pip and copied to a scratch folder, where they are the repository
to fix. The verdicts are the tool's own. Times are CPU time, with one thread. Prints Markdown. POSIX only.
"""

from __future__ import annotations

import argparse
import difflib
import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import model_catalogue
import onnxruntime
from model_catalogue import CATALOGUE
from pinned import fetch

EXPORTERS = ("torchscript", "dynamo")
COLUMNS = "family | before | after | lines edited | lines added | fix, s | times the script | graph time"


@dataclass(frozen=True)
class Result:
    before: bool
    after: bool
    edited_lines: int
    """Lines of the model's own source that were replaced or removed."""
    added_lines: int
    """All new lines, with those of helpers."""
    seconds: float
    script_seconds: float
    """Of one plain run of the export script."""
    graph_time: float | None
    """The new graph's time in ONNX Runtime over the old one's, at the example, where both are there and differ."""

    def cells(self) -> list[object]:
        verdicts = ["confirmed" if confirmed else "no" for confirmed in (self.before, self.after)]
        costs = [f"{self.seconds:.0f}", f"{self.seconds / self.script_seconds:.1f}"]
        return [
            *verdicts,
            self.edited_lines,
            self.added_lines,
            *costs,
            f"{self.graph_time:.2f}" if self.graph_time else "",
        ]


def lay_out(name: str, repository: Path) -> None:
    shutil.rmtree(repository, ignore_errors=True)
    for requirement in CATALOGUE[name].packages:
        shutil.copytree(fetch(requirement), repository, dirs_exist_ok=True, ignore=shutil.ignore_patterns("bin"))
    shutil.copyfile(model_catalogue.__file__, repository / "export.py")


def timed(arguments: list[str], repository: Path, log: str) -> float:
    """The CPU time of Python with these arguments. Its output stays in the repository."""

    def spent() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    start, environment = spent(), {**os.environ, "OMP_NUM_THREADS": "1"}
    with (repository / f"{log}.out").open("w") as out, (repository / f"{log}.err").open("w") as err:
        subprocess.run([sys.executable, *arguments], cwd=repository, env=environment, stdout=out, stderr=err)
    return spent() - start


def sources(repository: Path) -> dict[Path, list[str]]:
    return {path: path.read_text(errors="replace").splitlines() for path in repository.rglob("*.py")}


def changed_lines(old: dict[Path, list[str]], new: dict[Path, list[str]]) -> tuple[int, int]:
    edited = added = 0
    for path, lines in new.items():
        steps = (
            difflib.SequenceMatcher(None, old.get(path, []), lines, False).get_opcodes()
            if lines != old.get(path)
            else []
        )
        for tag, first, last, new_first, new_last in steps:
            if tag != "equal":
                edited, added = edited + last - first, added + new_last - new_first
    return edited, added


def graph_time(name: str, old: Path, new: Path) -> float:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    sessions = [onnxruntime.InferenceSession(path, options) for path in (old, new)]
    feed = {argument: x.numpy() for argument, x in zip("xy", model_catalogue.example_of(name), strict=False)}
    times: list[list[float]] = [[], []]
    for _ in range(20):
        for session, taken in zip(sessions, times, strict=True):
            start = time.thread_time()
            session.run(None, {given.name: feed[given.name] for given in session.get_inputs()})
            taken.append(time.thread_time() - start)
    return min(times[1]) / min(times[0])


def measure(name: str, exporter: str, repository: Path) -> Result:
    old, script = sources(repository), ["export.py", name, exporter]
    plain = timed(script, repository, "script")
    options = ["--script", " ".join(script), "--output", "fixed.onnx", "--output-format", "json"]
    seconds = timed(["-m", "exportable", "fix", ".", *options], repository, "fix")
    report = json.loads((repository / "fix.out").read_text() or "null")
    if report is None:
        print(f"{name}: {(repository / 'fix.err').read_text().strip().splitlines()[-1]}", file=sys.stderr)
        return Result(False, False, 0, 0, seconds, plain, None)
    before = report["verification"]["before"]
    edited, added = changed_lines(old, sources(repository))
    comparable = added and report["confirmed"] and before["exports"][0]["probes"][0]["outcome"] == "right"
    ratio = graph_time(name, repository / "model.onnx", repository / "fixed.onnx") if comparable else None
    return Result(before["confirmed"], report["confirmed"], edited, added, seconds, plain, ratio)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: all of {', '.join(CATALOGUE)}")
    parser.add_argument("--exporter", choices=EXPORTERS, help="default: both")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the fixed sources and logs here")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in CATALOGUE]:
        parser.error(f"unknown model: {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as temporary:
        scratch = (arguments.keep or Path(temporary)).resolve()
        for exporter in [arguments.exporter] if arguments.exporter else EXPORTERS:
            print(f"\n| model ({exporter}) | {COLUMNS} |\n|{' --- |' * 4}{' ---: |' * 5}")
            results = []
            for name in arguments.names or CATALOGUE:
                lay_out(name, scratch / exporter / name)
                results.append(measure(name, exporter, scratch / exporter / name))
                print(f"| {' | '.join(map(str, [name, CATALOGUE[name].family, *results[-1].cells()]))} |", flush=True)
            before, after = sum(each.before for each in results), sum(each.after for each in results)
            cost = statistics.median(each.seconds / each.script_seconds for each in results)
            print(f"\n{before} of {len(results)} confirmed before, {after} after; median {cost:.1f} times the script")


if __name__ == "__main__":
    main()
