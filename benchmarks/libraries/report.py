"""Sums up the results of run.py as Markdown: the table, the rules that made the repairs, and what is left.

python benchmarks/libraries/report.py FOLDER

benchmarks/libraries holds the results that the docs give.
"""

from __future__ import annotations

import statistics
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from population import QUICK, Member, members
from results import Result, read

Results = dict[str, Result]
"""By name."""
EXPORTERS = {"torchscript": "TorchScript", "dynamo": "dynamo"}
GROUPS: dict[str, Callable[[Member], bool]] = {
    "open": lambda member: not member.set_aside and member.library != QUICK,
    "set aside": lambda member: member.set_aside,
    "quick": lambda member: member.library == QUICK,
}
OUTCOMES = {"right": "right", "silently wrong": "wrong", "fails": "fails", "timed out": "timed out"}


def load(folder: Path, exporter: str, is_wanted: Callable[[Member], bool]) -> Results:
    found = read(folder, exporter)
    return {member.name: found[member.name] for member in members() if is_wanted(member) and member.name in found}


def is_right(result: Result, step: str) -> bool:
    """Where a step was not run, the plain export stands."""
    return bool(result.get(step, result["before"])["outcome"] == "right")


def is_repaired(result: Result) -> bool:
    """Counted strictly: the tool may know an input on which a graph fails that the judge passes."""
    return is_right(result, "after") and bool(result.get("after", {}).get("confirmed"))


def figures(by_name: Results) -> dict[str, str]:
    results = list(by_name.values())
    faulty = [result for result in results if not is_right(result, "before")]
    tried = [result for result in results if "after" in result]
    repaired = list(filter(is_repaired, faulty))

    def before_and_after(outcome: str) -> str:
        before = sum(result["before"]["outcome"] == outcome for result in results)
        return f"{before} → {sum(result.get('after', result['before'])['outcome'] == outcome for result in results)}"

    def share(some: list[Result], counts: Callable[[Result], object]) -> str:
        return f"{sum(bool(counts(result)) for result in some)} of {len(some)}" if some else ""

    def median(numbers: list[float]) -> str:
        return f"{statistics.median(numbers):.3g}" if numbers else ""

    def is_confirmed(result: Result) -> bool:
        return bool(result["after"]["confirmed"])

    def graph_time(result: Result) -> float:
        old, new = (result[step].get("seconds") for step in ("before", "after"))
        return new / old if old and new else 0

    own = [result for result in results if "transformers" in result]
    return {
        "architectures": str(len(results)),
        **{label: before_and_after(outcome) for label, outcome in OUTCOMES.items()},
        "**repaired**": share(faulty, is_repaired),
        "tool not run": share(faulty, lambda result: "after" not in result),
        "false confirmations": share([r for r in tried if not is_right(r, "after")], is_confirmed),
        "changed behaviour": share([r for r in tried if r["after"]["added"]], lambda r: not r["after"]["behaves"]),
        "lines added, median": median([result["after"]["added"] for result in repaired]),
        "times the script, median": median([result["after"]["cost"] for result in tried]),
        "graph time, median": median([ratio for result in repaired if (ratio := graph_time(result))]),
        "repaired by onnx-diagnostic": share(
            [result for result in faulty if "onnx-diagnostic" in result], lambda r: is_right(r, "onnx-diagnostic")
        ),
        "transformers: right by its exporter": share(own, lambda result: is_right(result, "transformers")),
        "transformers: right untouched": share(own, lambda result: is_right(result, "before")),
        "transformers: right after the tool": share(own, lambda result: is_right(result, "after")),
    }


def left(column: str, results: Results) -> Iterator[str]:
    for name, result in results.items():
        last = result.get("after", result["before"])
        if last["outcome"] != "right" or not last.get("confirmed", True):
            yield f"- {column}: {name} {last['outcome'].replace('right', 'is refused')}. {last['why']}".strip()


def main(folder: Path) -> None:
    columns = {
        f"{title}, {group}": results
        for exporter, title in EXPORTERS.items()
        for group, is_wanted in GROUPS.items()
        if (results := load(folder, exporter, is_wanted))
    }
    cells = [figures(results) for results in columns.values()]
    print(f"| | {' | '.join(columns)} |\n| --- |{' ---: |' * len(columns)}")
    for row in cells[0] if cells else ():
        if any(column[row] for column in cells):
            print(f"| {row} | {' | '.join(column[row] for column in cells)} |")
    repairs = [result for results in columns.values() for result in results.values() if is_repaired(result)]
    rules = Counter(rule for result in repairs for rule in result["after"]["rules"])
    print("\nRepairs by rule:", ", ".join(f"{rule} {count}" for rule, count in rules.most_common()))
    print("", *(line for column, results in columns.items() for line in left(column, results)), sep="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
