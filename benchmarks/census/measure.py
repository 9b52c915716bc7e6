"""Exports every operator of torch's database on both exporters, and appends what happened to a file of JSON lines.

    python benchmarks/census/measure.py RESULTS.jsonl [--part 1/2] [--only REGEX] [--exporter NAME]

Operators that the file already holds are skipped, so a run can be stopped and resumed. It takes about 20 minutes.
"""

from __future__ import annotations

import argparse
import gc
import json
import logging
import os
import re
import signal
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from exports import EXPORTERS, FAILS, OPSETS, Outcome, keep_tables_between_exports

from samples import Sample, alias_of, database, seeded

PROCESSOR_SECONDS, GROUP = 200, 20


def in_a_fork(work: Callable[[], Any]) -> Any:
    """The result, through JSON. None if the process crashed or ran out of time."""
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            signal.setitimer(signal.ITIMER_PROF, PROCESSOR_SECONDS)
            for stream in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
            with os.fdopen(writer, "w") as pipe:
                json.dump(work(), pipe)
        finally:
            os._exit(0)
    os.close(writer)
    with os.fdopen(reader) as pipe:
        text = pipe.read()
    os.waitpid(child, 0)
    return json.loads(text) if text else None


def is_undefined(name: str) -> bool:
    return "empty" in name or "resize_" in name


def outcomes(name: str, exporter: str, samples: list[Sample]) -> list[dict[int, Outcome]]:
    """Each sample's, by opset."""
    found = {id(sample): {} for sample in samples}
    for sample, opset, outcome in EXPORTERS[exporter](samples, is_undefined(name)) if samples else ():
        found[id(sample)][opset] = outcome
    return list(found.values())


def measured(group: dict[str, list[Sample]], exporter: str) -> dict[str, list[Any]]:
    """One process serves a group of operators. If it crashes, each operator gets one, and then each sample."""
    if found := in_a_fork(lambda: {name: outcomes(name, exporter, samples) for name, samples in group.items()}):
        return found
    if len(group) > 1:
        return {name: measured({name: samples}, exporter)[name] for name, samples in group.items()}
    [(name, samples)] = group.items()
    if len(samples) > 1:
        return {name: [measured({name: [sample]}, exporter)[name][0] for sample in samples]}
    return {name: [dict.fromkeys(OPSETS, (FAILS, "crashed, or ran out of time"))]}


def warm_up() -> None:
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    torch.set_num_threads(1)
    keep_tables_between_exports()
    sample = Sample(lambda x: x.softmax(1) @ x.t() + 1, (torch.randn(3, 4),), {}, dynamic={(0, 0)})
    for export in EXPORTERS.values():
        list(export([sample], undefined=False))
    torch.export.export(torch.nn.ReLU(), (torch.ones(2),), strict=True)
    gc.freeze()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", type=Path)
    parser.add_argument("--part", default="1/1", metavar="K/N", help="measure every Nth operator, from the Kth")
    parser.add_argument("--only", default="", metavar="REGEX", help="measure these again")
    parser.add_argument("--exporter", choices=EXPORTERS)
    arguments = parser.parse_args()
    part, parts = map(int, arguments.part.split("/"))
    arguments.results.touch()
    rows = map(json.loads, arguments.results.read_text().splitlines())
    done = {(row["name"], row["exporter"]) for row in rows}
    operators = database()
    warm_up()
    for exporter in [arguments.exporter] if arguments.exporter else EXPORTERS:
        names = [
            name
            for name in list(operators)[part - 1 :: parts]
            if (name, exporter) not in done or (arguments.only and re.search(arguments.only, name))
            if exporter == "torchscript" or not alias_of(name, operators)  # Dynamo sees through an alias.
        ]
        names.sort(key=lambda name: not re.match(r"nn\.[A-Z]", name))  # Layers first, in case the run is cut short.
        for start in range(0, len(names), GROUP):
            group = {name: seeded(operators[name]) for name in names[start : start + GROUP]}
            for name, found in measured(group, exporter).items():
                rows = [
                    {"call": str(sample), "dtype": sample.dtype, "dynamic": sorted(sample.dynamic), "outcomes": outcome}
                    for sample, outcome in zip(group[name], found, strict=True)
                ]
                with arguments.results.open("a") as results:
                    line = {"name": name, "exporter": exporter, "torch": torch.__version__, "samples": rows}
                    results.write(json.dumps(line) + "\n")


if __name__ == "__main__":
    main()
