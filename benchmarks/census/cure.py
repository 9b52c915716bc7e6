"""Fixes each sample that the census found faulty, and exports it again. Appends to a file of JSON lines.

    python benchmarks/census/cure.py RESULTS.jsonl CURES.jsonl [--only REGEX] [--exporter NAME]

The rules get the observations that a run of the sample would give, with its line blamed. A fix is a cure if the sample
then comes out right at the latest opset at which it did not, and still scripts if it did.
"""

from __future__ import annotations

import argparse
import json
import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from exports import EXPORTERS, RIGHT
from measure import GROUP, in_a_fork, is_undefined, warm_up
from sources import built, fixes, source_of
from summarise import COMPLEX, faults_of, results, usual

from samples import Sample, database, seeded

Faulty = list[tuple[Sample, dict[str, Any]]]


def scripts(source: str, sample: Sample) -> bool:
    try:
        torch.jit.script(built(source, sample))
    except Exception:
        return False
    return True


def cures(name: str, exporter: str, faulty: Faulty) -> list[dict[str, Any]]:
    """Each round tries every sample's next fix, all in one export."""
    found = [{"call": row["call"], "dtype": row["dtype"], "rule": None, "left": "no fix"} for _, row in faulty]
    opsets, offered = [max(faults_of(row)) for _, row in faulty], []
    for (sample, row), opset, result in zip(faulty, opsets, found, strict=True):
        kind, message = faults_of(row)[opset]
        try:
            offered.append(fixes(source_of(name, sample), sample, exporter, opset, "" if kind == "wrong" else message))
        except Exception as error:
            result["left"] = f"not tried: {type(error).__name__}: {error}"[:300]
            offered.append([])
    while trying := {index: each.pop(0) for index, each in enumerate(offered) if each and found[index]["left"]}:
        models = {index: as_sample(fixed, faulty[index][0]) for index, (_, fixed) in trying.items()}
        outcomes = {}
        for opset in {opsets[index] for index in trying}:
            batch = [model for index, model in models.items() if opsets[index] == opset]
            exported = EXPORTERS[exporter](batch, is_undefined(name), (opset,))
            outcomes |= {id(model): outcome for model, at, outcome in exported if at == opset}
        for index, (finding, fixed) in trying.items():
            sample, outcome = faulty[index][0], outcomes[id(models[index])]
            left = "" if outcome[0] == RIGHT else ": ".join(outcome)
            if not left and not scripts(fixed, sample) and scripts(source_of(name, sample), sample):
                left = "no longer scripts"
            found[index] |= {"rule": finding.rule, "left": left}
    return found


def as_sample(source: str, sample: Sample) -> Sample:
    return replace(sample, function=built(source, sample), args=tuple(sample.tensors), kwargs={}, original=sample)


def of_group(group: dict[str, Faulty], exporter: str) -> dict[str, list[dict[str, Any]]]:
    return {name: cures(name, exporter, faulty) for name, faulty in group.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", type=Path)
    parser.add_argument("cures", type=Path)
    parser.add_argument("--only", default="", metavar="REGEX", help="try these again")
    parser.add_argument("--exporter", choices=EXPORTERS)
    arguments = parser.parse_args()
    arguments.cures.touch()
    done, measured, operators = results(arguments.cures), results(arguments.results), database()
    warm_up()
    fixes(source_of("trace", first := operators["trace"]()[0]), first, "torchscript", 20, "")
    for exporter in [arguments.exporter] if arguments.exporter else EXPORTERS:
        names = [
            name
            for name in operators
            if (name, exporter) not in done or (arguments.only and re.search(arguments.only, name))
            if any(map(faults_of, usual(measured.get((name, exporter), [])) or measured.get((name, exporter), [])))
            if not re.search(COMPLEX, name)
        ]
        for start in range(0, len(names), GROUP):
            group = {}
            for name in names[start : start + GROUP]:
                rows = measured[name, exporter]
                pairs = zip(seeded(operators[name]), rows, strict=False)
                group[name] = [
                    (sample, row) for sample, row in pairs if faults_of(row) and row in (usual(rows) or rows)
                ]
            together = in_a_fork(partial(of_group, group, exporter))
            for name, faulty in group.items():
                crashed = [
                    {"call": row["call"], "dtype": row["dtype"], "rule": None, "left": "crashed"} for _, row in faulty
                ]
                found = together[name] if together else in_a_fork(partial(cures, name, exporter, faulty)) or crashed
                with arguments.cures.open("a") as file:
                    file.write(json.dumps({"name": name, "exporter": exporter, "samples": found}) + "\n")


if __name__ == "__main__":
    main()
