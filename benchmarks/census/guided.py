"""Runs the real `fix --script` on the most used operators that cure.py cures, several to a model, with one worker.

python benchmarks/census/guided.py CURES.jsonl GUIDED.jsonl EXPORTER [--count 18] [--together 6]
"""

from __future__ import annotations

import argparse
import contextlib
import json
import sys
import tempfile
from pathlib import Path
from unittest import mock

import torch
from sources import MODEL, call_of
from summarise import operator_of, results
from usage import uses

from exportable.config.settings import Settings
from exportable.project import Project
from exportable.verify import Request, guided_fix, trials
from exportable.verify.process import Worker
from samples import Sample, database, seeded

SCRIPT = """\
import torch
from model import Model

inputs = torch.load("inputs.pt")
torch.onnx.export(Model().eval(), inputs, "model.onnx", input_names={names}, dynamic_axes={axes}, {options})
"""


def is_confirmed(chosen: list[tuple[str, Sample]], exporter: str, folder: Path) -> bool:
    names: list[str] = []
    lines, axes = [], {}
    for number, (name, sample) in enumerate(chosen):
        first = len(names)
        lines.append(f"y{number} = {call_of(name, sample, names)}")
        for index, axis in sample.dynamic:
            axes.setdefault(names[first + index], {})[axis] = f"n{number}_{sample.tensors[index].shape[axis]}"
    body = "\n        ".join([*lines, f"return {', '.join(f'y{number}' for number in range(len(chosen)))}"])
    parameters = "".join(f", {name}" for name in names)
    (folder / "model.py").write_text(MODEL.format(imports="", layer=None, parameters=parameters, body=body))
    options = f"opset_version=18, dynamo={exporter == 'dynamo'}"
    (folder / "export.py").write_text(SCRIPT.format(names=names, axes=axes, options=options))
    torch.save(tuple(tensor for _, sample in chosen for tensor in sample.tensors), folder / "inputs.pt")
    project = Project.load([folder], Settings(root=folder, cache=False))
    result = guided_fix(project, Request(script="export.py", python=sys.executable, directory=folder))
    print([name for name, _ in chosen], *(fault.message for fault in result.after.faults), flush=True)
    return result.after.confirmed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cures", type=Path)
    parser.add_argument("guided", type=Path)
    parser.add_argument("exporter")
    parser.add_argument("--count", type=int, default=18)
    parser.add_argument("--together", type=int, default=6)
    arguments = parser.parse_args()
    operators, cured = database(), {}
    for (name, exporter), rows in results(arguments.cures).items():
        calls = [row["call"] for row in rows if not row["left"] and row["dtype"] == "float32"]
        # A graph that draws random numbers cannot be confirmed.
        if exporter == arguments.exporter and calls and not any(w in name for w in ("rand", "gumbel", "multinomial")):
            cured.setdefault(operator_of(name), (name, calls))
    chosen = []
    for operator in sorted((each for each in cured if not each.startswith("nn.")), key=uses, reverse=True):
        name, calls = cured[operator]
        if len(chosen) < arguments.count:
            chosen += [(name, sample) for sample in seeded(operators[name]) if str(sample) in calls][:1]
    with Worker(sys.executable, 900, lambda _: None) as worker:
        for start in range(0, len(chosen), arguments.together):
            group = chosen[start : start + arguments.together]
            shared = mock.patch.object(trials, "Worker", lambda *_: contextlib.nullcontext(worker))
            with tempfile.TemporaryDirectory() as folder, shared:
                confirmed = is_confirmed(group, arguments.exporter, Path(folder).resolve())
            line = {"exporter": arguments.exporter, "names": [name for name, _ in group], "confirmed": confirmed}
            with arguments.guided.open("a") as file:
                file.write(json.dumps(line) + "\n")


if __name__ == "__main__":
    main()
