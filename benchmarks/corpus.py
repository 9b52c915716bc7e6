"""Runs `fix` over a million lines of model code, and compares models built from the result with the originals.

    python benchmarks/corpus.py [--keep FOLDER] [--skip-models]

Fails if a run crashes, a changed file does not compile or loses a comment, a second run changes anything, or a model
differs in its weights, its outputs, or in whether it scripts or fx-traces.
"""

from __future__ import annotations

import argparse
import io
import json
import os
import subprocess
import sys
import tempfile
import tokenize
from collections import Counter
from pathlib import Path

import torch
from pinned import PACKAGES, TIMM, TORCHVISION, copy_of, fetch

RECORDER = Path(__file__).with_name("corpus_models.py")


def sources(folder: Path) -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in folder.rglob("*.py")}


def comments(source: bytes) -> Counter[str]:
    tokens = tokenize.tokenize(io.BytesIO(source).readline)
    return Counter(token.string.strip() for token in tokens if token.type == tokenize.COMMENT)


def fix(folder: Path) -> tuple[int, list[str]]:
    """How many findings were fixed, and what went wrong."""
    command = [sys.executable, "-m", "exportable", "fix", ".", "--output-format", "concise"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    counts = [int(line.split()[1]) for line in done.stderr.splitlines() if line.startswith("Fixed ")]
    return sum(counts), [] if done.returncode in (0, 1) else [f"exit status {done.returncode}: {done.stderr[:2000]}"]


def prove(requirement: str, folder: Path) -> list[str]:
    before = sources(copy_of(requirement, folder))
    fixed, faults = fix(folder)
    after = sources(folder)
    changed = [path for path, source in after.items() if source != before.get(path)]
    for path in changed:
        try:
            compile(after[path], str(path), "exec")
        except SyntaxError as error:
            faults.append(f"{path} does not compile: {error}")
        kept = " ".join(comments(after[path]))
        faults += [f"{path} lost {comment}" for comment in comments(before.get(path, b"")) if comment not in kept]
    faults += fix(folder)[1]
    faults += [f"a second run changed {path}" for path, source in sources(folder).items() if source != after.get(path)]
    lines = sum(source.count(b"\n") for source in before.values())
    print(f"| {requirement} | {lines:,} | {fixed} | {len(changed)} | {len(faults)} |", flush=True)
    return faults


def record(folders: list[Path], output: Path) -> dict[str, dict[str, object]]:
    path = os.pathsep.join([*map(str, folders), *filter(None, [os.environ.get("PYTHONPATH")])])
    subprocess.run([sys.executable, RECORDER, output], env={**os.environ, "PYTHONPATH": path}, check=True)
    return torch.load(output)


def compare_models(scratch: Path) -> list[str]:
    old = record([fetch(TIMM), fetch(TORCHVISION)], scratch / "original.pt")
    new = record([scratch / TIMM, scratch / TORCHVISION], scratch / "fixed.pt")
    faults = []
    for name, was in old.items():
        now = new[name]
        faults += [f"{name}: {key} changed" for key in ("weights", "scripts", "traces") if was[key] != now[key]]
        for key in ("outputs", "guarded"):
            try:
                torch.testing.assert_close(now[key], was["outputs"], rtol=1e-4, atol=1e-6)
            except AssertionError as error:
                faults.append(f"{name}: {key} differ: {' '.join(str(error).split())}")
    counts = {key: sum(bool(entry[key]) for entry in new.values()) for key in ("edited", "scripts", "traces")}
    print(f"\n{len(old)} models, {len(faults)} differences: {json.dumps(counts)}")
    return faults


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the fixed packages in this new folder")
    parser.add_argument("--skip-models", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        scratch = (arguments.keep or Path(temporary)).resolve()
        print("| package | lines | findings fixed | files changed | faults |\n| --- | ---: | ---: | ---: | ---: |")
        faults = [fault for requirement in PACKAGES for fault in prove(requirement, scratch / requirement)]
        faults += [] if arguments.skip_models else compare_models(scratch)
    print(*faults, sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
