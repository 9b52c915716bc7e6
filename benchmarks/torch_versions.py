"""Fixes and confirms each sample with the worker on other versions of torch.

    python benchmarks/torch_versions.py [--keep FOLDER] [oldest | current | newest ...]

Each version gets an environment of its own, several GB large, without this tool in it. It is made with `uv`, which
must be on the path. The oldest needs Python 3.11 or earlier. POSIX only.
"""

from __future__ import annotations

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

SAMPLES = Path(__file__).resolve().parent.parent / "samples"
TARGETS = {"patch_tracker": "tensorrt-7", "position_encoding": "tensorrt-8"}
VERSIONS = {
    "oldest": ["torch==2.0.1", "numpy<2", "onnx<1.17", "onnxruntime"],
    "current": ["torch==2.14.1", "onnx", "onnxruntime", "onnxscript"],
    "newest": ["torch", "onnx", "onnxruntime", "onnxscript"],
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("versions", nargs="*", help="default: all three")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the environments and logs here")
    arguments = parser.parse_args()
    if unknown := set(arguments.versions) - set(VERSIONS):
        parser.error(f"unknown version: {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as temporary:
        scratch = (arguments.keep or Path(temporary)).resolve()
        print("| torch | sample | outcome |\n| --- | --- | --- |")
        for version in arguments.versions or VERSIONS:
            python = environment(version, scratch / version)
            number, can_choose = subprocess.check_output([python, "-c", ASK], text=True).split()
            for sample in sorted(path.parent for path in SAMPLES.glob("*/export.py")):
                copy = scratch / f"{version}-{sample.name}"
                result = outcome(sample, copy, python, has_dynamo=can_choose == "True")
                print(f"| {number} | {sample.name} | {result} |", flush=True)


if __name__ == "__main__":
    main()
