"""Fixes each rule's example, and makes a model that calls each helper, for run_cases.py to run on another torch.

python benchmarks/versions/cases.py CASES.pt
"""

from __future__ import annotations

import contextlib
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import torch

ROOT = Path(__file__).parents[2]
sys.path += [str(ROOT / "tests"), str(ROOT / "benchmarks" / "census")]
from sources import fixes, source_of  # noqa: E402

from exportable.engine.registry import rules  # noqa: E402
from exportable.verify import trials  # noqa: E402
from exportable.verify.process import Worker  # noqa: E402
from exportable_rules.operators.table import every_swap, random_numbers  # noqa: E402
from samples import database, seeded  # noqa: E402
from support import helper_calls, pages, runs  # noqa: E402
from support.helper_calls import HELPERS, helpers_in  # noqa: E402

Case = dict[str, Any]


def case(name: str, before: str | None, after: str, inputs: Any, axes: Any, exporters: Any, **options: Any) -> Case:
    fields = {"inputs": inputs, "axes": axes, "exporters": list(exporters), "options": options, "assumes": ""}
    return {"name": name, "before": before, "after": after, **fields}


def of_pages() -> Iterator[Case]:
    """An example whose compiled operator is not built has no `before` to compare with."""
    with (
        Worker(sys.executable, 900, lambda step: None) as worker,
        mock.patch.object(trials, "Worker", lambda *_: contextlib.nullcontext(worker)),
    ):
        for rule in rules().values():
            shown = pages.example(rule.page)
            if shown.diff is not None and "inputs" in shown.options:  # the others fix a script, not a model
                with tempfile.TemporaryDirectory() as folder:
                    after = pages.fixed_example(rule, runs.Repo(Path(folder).resolve()))
                before = None if "unbuilt" in shown.options else shown.source
                inputs, axes = pages.inputs(shown.options["inputs"])
                exporters = shown.options.get("exporters", rule.exporters)
                yield case(rule.name, before, after, inputs, axes, exporters, **shown.export_options)


def of_table(covered: set[str]) -> Iterator[Case]:
    """For each helper of the table, the first sample of the census whose fix calls it."""
    operators = database()
    for swap in (swap for swap in every_swap() if swap not in random_numbers.SWAPS):
        exporter = "dynamo" if "dynamo" in swap.fails + swap.wrong and "torch" not in swap.fails + swap.wrong else None
        spelled = [name.replace("F.", "nn.functional.") for name in swap.operators.split()]
        names = [name for name in operators if name.partition("/")[0] in spelled]
        wanted = helpers_in(swap.replacement) - covered
        for name, sample in [(each, sample) for each in names if wanted for sample in seeded(operators[each])]:
            before = source_of(name, sample)
            for on in ("torchscript", exporter) if exporter else ("torchscript",):
                for _, after in fixes(before, sample, on, max(swap.opset, 17), "it failed") if wanted - covered else ():
                    if wanted & helpers_in(after) - covered:
                        covered |= helpers_in(after)
                        inputs, axes = [tuple(sample.tensors)], [{} for _ in sample.tensors]
                        options = {"opset_version": max(swap.opset, 17 if on == "torchscript" else 18)}
                        found = case(" ".join(sorted(wanted)), before, after, inputs, axes, [on], **options)
                        yield found | {"assumes": swap.assumes}


def of_calls() -> Iterator[Case]:
    inputs, axes = pages.inputs([helper_calls.INPUT])
    for exporters, calls in (
        (["torchscript"], helper_calls.TORCHSCRIPT),
        (["torchscript", "dynamo"], helper_calls.BOTH),
        (["dynamo"], helper_calls.DYNAMO),
    ):
        for call in calls:
            source = helper_calls.model_of(call)
            yield case(" ".join(sorted(helpers_in(str(call)))), None, source, inputs, axes, exporters)


def main() -> None:
    cases = [*of_pages(), *of_calls()]
    cases += of_table({name for each in cases for name in helpers_in(each["after"])})
    torch.save(cases, sys.argv[1])
    left = HELPERS.keys() - {name for each in cases for name in helpers_in(each["after"])}
    print(f"{len(cases)} cases hold {len(HELPERS) - len(left)} of {len(HELPERS)} helpers.", *sorted(left))


if __name__ == "__main__":
    main()
