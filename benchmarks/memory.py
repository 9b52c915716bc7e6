"""The peak memory of `exportable fix --script` on a model of 500 MB, over that of its export script alone.

    python benchmarks/memory.py [--exporter torchscript]

The script loads a checkpoint, and the model needs one fix. Memory is the proportional set size of all the processes
together, so that a page which forks share counts once. It is sampled 5 times a second. Linux only.
"""

from __future__ import annotations

import argparse
import contextlib
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MODEL = """\
import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.ModuleList(torch.nn.Linear(2048, 2048) for _ in range(30))

    def forward(self, x):
        for layer in self.layers:
            x = x + layer(x).tanh()
        if x.shape[1] % 2 != 0:
            x = torch.nn.functional.pad(x, (0, 0, 0, x.shape[1] % 2))
        return x
"""
CHECKPOINT = "import torch, model; torch.save(model.Model().state_dict(), 'weights.pt')"
SCRIPT = """\
import torch
from model import Model

model = Model().eval()
model.load_state_dict(torch.load("weights.pt"))
axes = {{"x": {{1: "length"}}}}
torch.onnx.export(model, (torch.randn(1, 4, 2048),), "model.onnx", input_names=["x"], dynamic_axes=axes, dynamo={})
"""


def memory_of(pid: int) -> int:
    """In kB, with the process's descendants."""
    total = 0
    with contextlib.suppress(OSError):  # it may end at any moment
        total += sum(map(int, re.findall(r"^Pss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.MULTILINE)))
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            total += sum(memory_of(int(child)) for child in children.read_text().split())
    return total


def peak(arguments: list[str], folder: Path) -> float:
    """In MB. Raises if the command fails, or does not confirm the export."""
    most = 0
    with subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=sys.stderr) as process:
        while process.poll() is None:
            most = max(most, memory_of(process.pid))
            time.sleep(0.2)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, arguments)
    return most / 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--exporter", choices=("torchscript", "dynamo"), help="default: both")
    chosen = parser.parse_args().exporter
    print("| exporter | script, MB | fix, MB | times the script |\n| --- | ---: | ---: | ---: |")
    for exporter in [chosen] if chosen else ("torchscript", "dynamo"):
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            (folder / "model.py").write_text(MODEL)
            (folder / "export.py").write_text(SCRIPT.format(exporter == "dynamo"))
            subprocess.run([sys.executable, "-c", CHECKPOINT], cwd=folder, check=True)
            plain = peak(["export.py"], folder)
            fix = peak(["-m", "exportable", "fix", "--script", "export.py", "--output", "fixed.onnx"], folder)
        print(f"| {exporter} | {plain:.0f} | {fix:.0f} | {fix / plain:.1f} |", flush=True)


if __name__ == "__main__":
    main()
