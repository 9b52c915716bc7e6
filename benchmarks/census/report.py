"""Writes docs/operators.md from the census and from the results of cure.py and speed.py.

python benchmarks/census/report.py RESULTS.jsonl CURES.jsonl SPEED.json
"""

from __future__ import annotations

import json
import re
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from summarise import COMPLEX, faults_of, operator_of, results, usual
from usage import uses

from exportable.finding import EXPORTERS
from exportable_rules.operators import census, missing_operator
from exportable_rules.operators.table import BY_RULE

TEMPLATE = Path(__file__).with_name("operators.md.in")
PAGE = Path(__file__).parents[2] / "docs" / "operators.md"
Samples = dict[tuple[str, str], list[dict[str, Any]]]


class Score(NamedTuple):
    samples: int
    faulty: int
    cured: int


def scores(measured: Samples, cures: Samples, exporter: str) -> dict[str, Score]:
    """By operator, in float32. A fault of dynamo at opset 17 alone is left out: it translates for 18."""
    counts: dict[str, list[int]] = defaultdict(lambda: [0, 0, 0])
    for (name, on), rows in measured.items():
        if on == exporter and not re.search(COMPLEX, name):
            cured = {row["call"] for row in cures.get((name, on), ()) if not row["left"]}
            for row in (row for row in usual(rows) if row["dtype"] == "float32"):
                faulty = any(opset > 17 or exporter == "torchscript" for opset in faults_of(row))
                for index, truth in enumerate((True, faulty, faulty and row["call"] in cured)):
                    counts[operator_of(name)][index] += truth
    return {operator: Score(*count) for operator, count in counts.items() if count[1]}


def rates(exporter: str, found: dict[str, Score]) -> str:
    whole = [operator for operator, score in found.items() if score.cured == score.faulty]
    by_call = [sum(uses(name) * score[index] / score.samples for name, score in found.items()) for index in (2, 1)]
    by_operator = sum(map(uses, whole)) / sum(map(uses, found))
    shares = f"{len(whole)} ({len(whole) / len(found):.0%}) | {by_call[0] / by_call[1]:.0%} | {by_operator:.0%}"
    return f"| {exporter} | {len(found)} | {shares} |"


def largest_left(exporter: str, found: dict[str, Score]) -> str:
    left = {name: uses(name) * (score.faulty - score.cured) / score.samples for name, score in found.items()}
    return f"- {exporter}: " + ", ".join(f"`{name}`" for name in sorted(left, key=left.get, reverse=True)[:8])


def cell(row: census.Row | None) -> str:
    if row is None:
        return "right"
    outcome = f"{row.outcome} for some" if row.faulty < row.samples else row.outcome
    return f"{outcome} below {row.right_from}" if row.right_from else outcome


def operator_rows(cures: Samples) -> list[str]:
    """Operators with the same cells share a row."""
    rules: dict[str, set[str]] = defaultdict(set)
    for rule, swaps in BY_RULE.items():
        for operator in (operator for swap in swaps for operator in swap.operators.split()):
            rules[operator].add(rule)
    left = set()
    for (name, _), rows in cures.items():
        rules[operator_of(name)] |= {row["rule"] for row in rows if row["rule"] and not row["left"]}
        left |= {operator_of(name) for row in rows if row["left"]}
    grouped = defaultdict(list)
    for operator in sorted({row.operator for row in census.rows().values() if row.dtype == census.USUAL}):
        cells = [cell(census.rows().get((operator, exporter, census.USUAL))) for exporter in EXPORTERS]
        if re.search(COMPLEX, operator):
            action = "see complex-tensor and fft"
        elif rules[operator]:
            action = ("fixes some: " if operator in left else "fixes: ") + ", ".join(sorted(rules[operator]))
        else:
            action = "reports: missing-operator" if operator in missing_operator.OPERATORS else "no entry"
        grouped[(action, *cells)].append(f"`{operator}`")
    return [
        f"| {', '.join(names)} | {' | '.join(cells)} | {action} |"
        for (action, *cells), names in sorted(grouped.items())
    ]


def type_rows() -> list[str]:
    grouped = defaultdict(set)
    for row in census.rows().values():
        if row.dtype != census.USUAL and not re.search(COMPLEX, row.operator):
            grouped[row.dtype, row.outcome].add(f"`{row.operator}`")
    return [
        f"| {dtype} | {outcome} | {', '.join(sorted(names))} |" for (dtype, outcome), names in sorted(grouped.items())
    ]


def speed_rows(speeds: list[dict[str, Any]]) -> list[str]:
    return [
        f"| `{row['call']}`{' †' * row['warned']} | {row['torch']:.1f} | {row['graph']:.1f} | {row['memory']:.1f} |"
        for row in speeds
    ]


def untried(measured: Samples, cures: Samples) -> str:
    names = [
        exporter
        for (name, exporter), rows in measured.items()
        if (name, exporter) not in cures and any(map(faults_of, usual(rows))) and not re.search(COMPLEX, name)
    ]
    counts = [f"{names.count(exporter)} on {exporter}" for exporter in EXPORTERS if exporter in names]
    return f"Faulty entries that it has not tried count as uncured: {', '.join(counts)}.\n" if counts else ""


def main() -> None:
    results_path, cures_path, speed_path = map(Path, sys.argv[1:])
    measured, cures = results(results_path), results(cures_path)
    found = {exporter: scores(measured, cures, exporter) for exporter in EXPORTERS}
    page = TEMPLATE.read_text(encoding="utf-8").format(
        measured=census.DATA.read_text(encoding="utf-8").partition("\n")[0].removeprefix("# "),
        rates="\n".join(rates(*each) for each in found.items()),
        left="\n".join(largest_left(*each) for each in found.items()),
        untried=untried(measured, cures),
        operators="\n".join(operator_rows(cures)),
        types="\n".join(type_rows()),
        speeds="\n".join(speed_rows(json.loads(speed_path.read_text()))),
    )
    PAGE.write_text(page, encoding="utf-8")


if __name__ == "__main__":
    main()
