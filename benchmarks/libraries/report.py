"""Sums up the results of run.py as Markdown.

python benchmarks/libraries/report.py FOLDER
"""

from __future__ import annotations

import json
import statistics
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from population import members

Results = list[dict[str, Any]]
OUTCOMES = {"right": "right", "silently wrong": "wrong", "fails": "fails", "timed out": "timed out"}


def figures(results: Results) -> dict[str, str]:
    tried = [result for result in results if "after" in result]
    faulty = [result["after"] for result in tried if result["before"]["outcome"] != "right"]
    sound = [result["after"] for result in tried if result["before"]["outcome"] == "right"]
    repaired = [after for after in faulty if after["outcome"] == "right"]
    graphs = faulty + sound

    def before_and_after(outcome: str) -> str:
        before = sum(result["before"]["outcome"] == outcome for result in results)
        return f"{before} → {sum(result.get('after', result['before'])['outcome'] == outcome for result in results)}"

    def share(some: Results, counts: Callable[[dict[str, Any]], bool]) -> str:
        return f"{sum(map(counts, some))} of {len(some)}"

    def median(some: Results, key: str) -> str:
        return f"{statistics.median(each[key] for each in some):.3g}" if some else ""

    return {
        "architectures": str(len(results)),
        **{label: before_and_after(outcome) for label, outcome in OUTCOMES.items()},
        "repaired": share(faulty, lambda after: after["outcome"] == "right"),
        "false confirmations": share([g for g in graphs if g["outcome"] != "right"], lambda after: after["confirmed"]),
        "refused though judged right": share(
            [g for g in graphs if g["outcome"] == "right"], lambda g: not g["confirmed"]
        ),
        "changed behaviour": share([g for g in graphs if g["added"]], lambda after: not after["behaves"]),
        "added lines, median": median(repaired, "added"),
        "times the script, median": median(graphs, "cost"),
    }


def main(folder: Path) -> None:
    columns = {}
    for exporter in ("torchscript", "dynamo"):
        for set_aside in (False, True):
            paths = [folder / exporter / f"{each.name}.json" for each in members() if each.set_aside == set_aside]
            if results := [json.loads(path.read_text()) for path in paths if path.exists()]:
                columns[exporter + ", set aside" * set_aside] = figures(results)
    print(f"| | {' | '.join(columns)} |\n| --- |{' ---: |' * len(columns)}")
    for row in next(iter(columns.values()), ()):
        print(f"| {row} | {' | '.join(column[row] for column in columns.values())} |")


if __name__ == "__main__":
    main(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
