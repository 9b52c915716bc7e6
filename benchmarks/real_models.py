"""How many real models export right before and after `exportable fix --script`.

    python benchmarks/real_models.py [--exporter torchscript] [--keep FOLDER] [NAME ...]

Each model's pinned packages are fetched with pip and copied to a scratch folder, where they are the repository
to fix. The verdicts are the exit statuses of `exportable verify` and `exportable fix`. Prints a Markdown table.
"""

from __future__ import annotations

import argparse
import difflib
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import model_catalogue
from model_catalogue import CATALOGUE
from pinned import fetch

EXPORTERS = ("torchscript", "dynamo")
VERDICTS = {0: "confirmed", 1: "not confirmed"}


@dataclass(frozen=True)
class Result:
    before: str
    after: str
    edited_lines: int
    """Lines of the model's own source that were replaced or removed."""
    added_lines: int
    """All new lines, with those of helpers."""
    seconds: float
    """Wall time of the fix."""


def lay_out(name: str, repository: Path) -> None:
    shutil.rmtree(repository, ignore_errors=True)
    for requirement in CATALOGUE[name].packages:
        shutil.copytree(fetch(requirement), repository, dirs_exist_ok=True, ignore=shutil.ignore_patterns("bin"))
    shutil.copyfile(model_catalogue.__file__, repository / "export.py")


def sources(repository: Path) -> dict[Path, list[str]]:
    return {path: path.read_text(errors="replace").splitlines() for path in repository.rglob("*.py")}


def run_tool(repository: Path, command: list[str], script: str) -> str:
    """The tool's verdict. Its output is kept in the repository, as `verify.log` or `fix.log`."""
    with (repository / f"{command[0]}.log").open("w") as log:
        arguments = [sys.executable, "-m", "exportable", *command, "--script", script]
        status = subprocess.run(arguments, cwd=repository, stdout=log, stderr=subprocess.STDOUT).returncode
    return VERDICTS.get(status, "tool error")


def measure(name: str, exporter: str, repository: Path) -> Result:
    script = f"export.py {name} {exporter}"
    old = sources(repository)
    before = run_tool(repository, ["verify"], script)
    start = time.monotonic()
    after = run_tool(repository, ["fix", "."], script)
    seconds = time.monotonic() - start
    edited = added = 0
    for path, lines in sources(repository).items():
        if lines != old.get(path, []):
            for tag, first, last, new_first, new_last in difflib.SequenceMatcher(
                None, old.get(path, []), lines, False
            ).get_opcodes():
                if tag != "equal":
                    edited, added = edited + last - first, added + new_last - new_first
    return Result(before, after, edited, added, seconds)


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
            print(f"\n| model ({exporter}) | family | before | after | lines edited | lines added | seconds |")
            print("| --- | --- | --- | --- | ---: | ---: | ---: |")
            results = []
            for name in arguments.names or CATALOGUE:
                repository = scratch / exporter / name
                lay_out(name, repository)
                result = measure(name, exporter, repository)
                results.append(result)
                cells = [
                    name,
                    CATALOGUE[name].family,
                    result.before,
                    result.after,
                    result.edited_lines,
                    result.added_lines,
                ]
                print(f"| {' | '.join(map(str, cells))} | {result.seconds:.0f} |", flush=True)
            before = sum(result.before == "confirmed" for result in results)
            after = sum(result.after == "confirmed" for result in results)
            print(f"\n{exporter}: {before} of {len(results)} confirmed before, {after} after")


if __name__ == "__main__":
    main()
