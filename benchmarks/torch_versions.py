"""Runs every rule's example and every helper on other versions of torch, in one process for each.

    python benchmarks/torch_versions.py [--keep FOLDER] [--samples] [VERSION | PYTHON ...]

A VERSION gets an environment of its own, several GB large, without this tool in it. It is made with `uv`, which
must be on the path. 2.0 needs Python 3.11 or earlier. POSIX only. Exits with 1 if a fix breaks what worked.
"""

from __future__ import annotations

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

SAMPLES = Path(__file__).resolve().parent.parent / "samples"
CASES = Path(__file__).resolve().with_name("versions")
CHECKS = ("eager", "torchscript", "dynamo")
TARGETS = {"patch_tracker": "tensorrt-7", "position_encoding": "tensorrt-8"}
VERSIONS = {
    "2.0": ["torch==2.0.1", "torchvision", "numpy<2", "onnx<1.17", "onnxruntime"],
    "2.6": ["torch==2.6.0", "torchvision", "onnx==1.17.0", "onnxruntime", "onnxscript==0.2.3", "protobuf<6"],
    "2.9": ["torch==2.9.1", "torchvision", "onnx", "onnxruntime", "onnxscript"],
    "newest": ["torch", "torchvision", "onnx", "onnxruntime", "onnxscript"],
}
ASK = "import inspect, torch; print(torch.__version__, 'dynamo' in inspect.signature(torch.onnx.export).parameters)"


def environment(version: str, folder: Path) -> Path:
    python = folder / "bin" / "python"
    if not python.exists():
        subprocess.run(["uv", "venv", "--quiet", "--python", sys.executable, folder], check=True)
    subprocess.run(["uv", "pip", "install", "--quiet", "--python", python, *VERSIONS[version]], check=True)
    return python


def outcome(sample: Path, copy: Path, python: Path, has_dynamo: bool) -> str:
    shutil.rmtree(copy, ignore_errors=True)
    script = shutil.copytree(sample, copy) / "export.py"
    if not has_dynamo:
        script.write_text(script.read_text().replace("dynamo=False,", ""))
    options = ["--script", "export.py", "--python", str(python), "--target", TARGETS.get(sample.name, "onnxruntime")]
    done = subprocess.run(
        [sys.executable, "-m", "exportable", "fix", *options], cwd=copy, capture_output=True, text=True
    )
    (copy / "fix.log").write_text(done.stdout + done.stderr)
    if done.returncode:
        return done.stderr.strip().splitlines()[-1] if done.returncode == 2 else "not confirmed"
    alone = subprocess.run([python, "export.py"], cwd=copy, capture_output=True)
    return "the fixed script fails without the tool" if alone.returncode else "confirmed"


def show_samples(python: Path, scratch: Path) -> None:
    number, can_choose = subprocess.check_output([python, "-c", ASK], text=True).split()
    for sample in sorted(path.parent for path in SAMPLES.glob("*/export.py")):
        result = outcome(sample, scratch / f"{number}-{sample.name}", python, has_dynamo=can_choose == "True")
        print(f"torch {number}, sample {sample.name}: {result}", flush=True)


def show_cases(python: Path, cases: Path, results: Path) -> bool:
    """Prints the counts, and each check that is not right. True if nothing is broken."""
    subprocess.run([python, CASES / "run_cases.py", cases, results], check=True)
    rows = [json.loads(line) for line in results.read_text().splitlines()]
    tried = {check: [row for row in rows if row["check"] == check and row["outcome"] != "absent"] for check in CHECKS}
    counts = [f"{check} {sum(r['outcome'] == 'right' for r in some)} of {len(some)}" for check, some in tried.items()]
    print(f"torch {rows[0]['torch']}: {', '.join(counts)}")
    for row in (row for row in rows if row["outcome"] != "right"):
        print(f"  {row['name']}, {row['check']}: {row['outcome']}: {' '.join(row['message'].split()):.200}", flush=True)
    return all(row["outcome"] != "broken" for row in rows)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("versions", nargs="*", help=f"an interpreter, or out of {', '.join(VERSIONS)} (default: those)")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the environments and logs here")
    parser.add_argument("--samples", action="store_true", help="also fix and confirm each sample with the worker")
    arguments = parser.parse_args()
    if unknown := [each for each in arguments.versions if each not in VERSIONS and not Path(each).is_file()]:
        parser.error(f"neither a version nor an interpreter: {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as temporary:
        scratch, holds = (arguments.keep or Path(temporary)).resolve(), True
        scratch.mkdir(parents=True, exist_ok=True)
        subprocess.run([sys.executable, CASES / "cases.py", scratch / "cases.pt"], check=True)
        for index, version in enumerate(arguments.versions or VERSIONS):
            python = environment(version, scratch / version) if version in VERSIONS else Path(version).absolute()
            holds &= show_cases(python, scratch / "cases.pt", scratch / f"outcomes-{index}.jsonl")
            if arguments.samples:
                show_samples(python, scratch)
    return int(not holds)


if __name__ == "__main__":
    sys.exit(main())
