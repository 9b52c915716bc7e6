"""How often `verify` refuses a library's graph that the judge finds right.

    python benchmarks/libraries/refusals.py FOLDER [--exporter torchscript] [--count 40]

Architectures are taken in a seeded order until so many were right. Each result is a file in FOLDER, and one that is
there is not made again. POSIX only.
"""

from __future__ import annotations

import argparse
import json
import random
import sys
from functools import partial
from pathlib import Path
from typing import Any

import torch
from judge import record
from population import QUICK, Member, members
from repository import Repository
from run import BUDGET, EXPORTERS, exported, inside


def measure(member: Member, exporter: str, folder: Path) -> dict[str, Any]:
    """The judge's outcome and, if that is `right`, the tool's verdict."""
    repository = Repository(folder / "repositories" / "refusals", member)
    repository.set_up(member, exporter)
    outcome = exported(repository, member, inside(repository, partial(record, member)))["outcome"]
    if outcome != "right":
        return {"outcome": outcome}
    flags = ["--script", "export.py", "--python", sys.executable, "--budget", str(BUDGET), "--output-format", "concise"]
    tool = repository.python("-m", "exportable", "verify", *flags)
    said = (tool.out.decode() + tool.err).splitlines() if tool.status else []
    return {"outcome": outcome, "confirmed": not tool.status, "report": [line for line in said if line[:1] != "["]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=lambda name: Path(name).resolve(), metavar="FOLDER")
    parser.add_argument("--exporter", choices=EXPORTERS, default=EXPORTERS[0])
    parser.add_argument("--count", type=int, default=40)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    chosen = [one for one in members() if one.library != QUICK and (one.on_dynamo or arguments.exporter != "dynamo")]
    random.Random("refusals").shuffle(chosen)
    verdicts: list[bool] = []
    for member in chosen:
        path = arguments.folder / "refusals" / arguments.exporter / f"{member.name}.json"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(measure(member, arguments.exporter, arguments.folder)))
        result = json.loads(path.read_text())
        if result["outcome"] == "right":
            verdicts.append(result["confirmed"])
            print(member.name, "confirmed" if result["confirmed"] else "REFUSED", *result["report"], flush=True)
        if len(verdicts) == arguments.count:
            break
    print(f"{verdicts.count(False)} of {len(verdicts)} right graphs were refused.")


if __name__ == "__main__":
    main()
