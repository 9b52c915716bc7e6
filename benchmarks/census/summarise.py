"""Turns the results of measure.py into the data that the rules ship.

python benchmarks/census/summarise.py RESULTS.jsonl
"""

from __future__ import annotations

import json
import re
import sys
from collections import defaultdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from exportable_rules.operators import census
from samples import alias_of, database

WORST_FIRST = ("wrong", "fails", "does not load", "does not run", "fixed size")
COMPLEX = r"^fft\.|stft|complex|^polar|^c(float|double|half)$|^(real|imag|angle|isreal)$|linalg\.eig(vals)?$"
NO_TRANSLATION = re.compile("UnsupportedOperatorError|No ONNX function found")


def results(path: Path) -> dict[tuple[str, str], list[dict[str, Any]]]:
    """The samples by name in the database and exporter. A later line replaces an earlier one."""
    return {(row["name"], row["exporter"]): row["samples"] for row in map(json.loads, path.read_text().splitlines())}


def operator_of(name: str) -> str:
    return name.partition("/")[0].replace("nn.functional.", "F.")


def faults_of(sample: dict[str, Any]) -> dict[int, list[str]]:
    return {int(opset): outcome for opset, outcome in sample["outcomes"].items() if outcome[0] != "right"}


def usual(samples: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Those in float32, or all of them where the operator takes none."""
    return [sample for sample in samples if sample["dtype"] == "float32"] or [
        s for s in samples if s["dtype"] != "mixed"
    ]


def spelling(operator: str) -> str:
    if operator.startswith("nn.") or re.match(r"torchvision.*\.[A-Z]", operator):
        return "layer"
    if not hasattr(torch.Tensor, operator):
        return "in place" if hasattr(torch.Tensor, f"{operator}_") else "function"
    return "both" if hasattr(torch, operator) else "method"


def row(operator: str, exporter: str, dtype: str, samples: list[dict[str, Any]]) -> census.Row | None:
    faulty = [sample for sample in samples if faults_of(sample)]
    if not faulty:
        return None
    outcomes = [outcome for sample in faulty for outcome in faults_of(sample).values()]
    worst = next(kind for kind in WORST_FIRST if any(outcome[0] == kind for outcome in outcomes))
    example = next(sample for sample in faulty if any(outcome[0] == worst for outcome in faults_of(sample).values()))
    if all(any(NO_TRANSLATION.search(message) for _, message in faults_of(sample).values()) for sample in faulty):
        worst = "no translation"
    right_from = {17: 18, 18: 20}.get(max(opset for sample in faulty for opset in faults_of(sample)))
    call = " ".join(example["call"].replace("torch.", "").split())[:100]
    if worst == "no translation" and len(faulty) == len(samples):
        call = ""
    return census.Row(operator, exporter, dtype, worst, len(faulty), len(samples), right_from, spelling(operator), call)


def rows(measured: dict[tuple[str, str], list[dict[str, Any]]]) -> list[census.Row]:
    grouped: dict[tuple[str, str, str], list[dict[str, Any]]] = defaultdict(list)
    for (name, exporter), samples in measured.items():
        ordinary = usual(samples)
        for sample in samples:
            # Another type is to blame only where the same call is right in float32.
            if sample in ordinary or not (ordinary and 20 in faults_of(ordinary[0])):
                grouped[operator_of(name), exporter, census.USUAL if sample in ordinary else sample["dtype"]].append(
                    sample
                )
    return [found for key, samples in sorted(grouped.items()) if (found := row(*key, samples))]


def main() -> None:
    known = database()
    measured = {key: samples for key, samples in results(Path(sys.argv[1])).items() if key[0] in known}
    measured |= {(name, "dynamo"): measured.get((of, "dynamo"), []) for name in known if (of := alias_of(name, known))}
    operators = {operator_of(name) for (name, _), samples in measured.items() if samples}
    calls = sum(len(samples) for (_, exporter), samples in measured.items() if exporter == "torchscript")
    versions = ", ".join(f"{name} {version(name).partition('+')[0]}" for name in ("torch", "onnxscript", "onnxruntime"))
    lines = [
        f"# {len(operators)} operators and layers, in {calls} calls, with {versions}",
        "\t".join(census.Row._fields),
    ]
    lines += ["\t".join("" if field is None else str(field) for field in each) for each in rows(measured)]
    census.DATA.write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
