"""Puts every rule's example, and each variation of it, through all the promises that a rewrite makes.

python benchmarks/promises.py [RULE ...]

Plain `fix` is held to all of them. The assumed fixes of all rules are held to those outside export: results and
gradients, under autocast, in another memory layout and with other constructor arguments, and every conversion.
"""

import argparse
import multiprocessing
import os
import sys
from collections.abc import Callable
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import TypeVar

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import support
from exportable.engine.registry import rules
from support import pages
from support.promises import broken_promises
from support.variations import variations

_Result = TypeVar("_Result")


def in_a_fork(work: Callable[[], _Result]) -> _Result:
    """A wrong graph can crash the exporter or ONNX Runtime. Raises `BrokenProcessPool` then."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork"), initializer=_silence) as pool:
        return pool.submit(work).result()


def _silence() -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # The TorchScript exporter prints its graph when it fails.


def tried(name: str, index: int, exporters: tuple[str, ...]) -> list[list[str]]:
    """For each rewrite of one variation of a rule's example, the promises that it breaks."""
    example = pages.example(rules()[name].page)
    each = variations(example)[index]
    safe = support.fixed(each.source, target=example.target)
    assumed = support.fixed(each.source, target=example.target, unsafe_fixes=True)
    results = []
    for after in dict.fromkeys(text for text in (safe, assumed) if text != each.source):
        grade, judges = ("safe", exporters) if after == safe else ("assumed", ())
        compiles = "dynamo" in exporters
        broken = broken_promises(each.source, after, each.inputs, each.axes, judges, compiles, **each.options)
        results.append([f"{each.name}, {grade}: {' '.join(promise.split())}" for promise in broken])
    return results


def export_untouched(name: str, index: int, exporters: tuple[str, ...]) -> None:
    each = variations(pages.example(rules()[name].page))[index]
    for exporter in exporters:
        for inputs, axes in (each.inputs[:1], [{}] * len(each.axes)), (each.inputs, each.axes):
            support.export_fault(support.build(each.source), inputs, axes, exporter, **each.options)


def judged(name: str, index: int, exporters: tuple[str, ...]) -> list[list[str]]:
    """Like `tried`. A crash is the fix's fault, unless the export of the untouched source crashes too."""
    try:
        return in_a_fork(partial(tried, name, index, exporters))
    except BrokenProcessPool:
        variation = variations(pages.example(rules()[name].page))[index].name
    try:
        in_a_fork(partial(export_untouched, name, index, exporters))
    except BrokenProcessPool:
        print(f"{name}, {variation}: judged outside export only, as the untouched export crashes", flush=True)
        return in_a_fork(partial(tried, name, index, ()))
    return [[f"{variation}: the process crashed"]]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    about_models = [name for name, rule in rules().items() if "inputs" in pages.example(rule.page).options]
    parser.add_argument("rules", nargs="*", default=about_models)
    parser.add_argument("--dynamo", choices=("none", "examples", "all"), default="examples", help="what dynamo exports")
    arguments = parser.parse_args()
    first = variations(pages.example(rules()["data-assert"].page))[0]
    broken_promises(first.source, support.fixed(first.source), first.inputs, first.axes)  # Forks then import nothing.
    rewritten = broken = 0
    for name in arguments.rules:
        for index in range(len(variations(pages.example(rules()[name].page)))):
            with_dynamo = arguments.dynamo == "all" or (arguments.dynamo == "examples" and index == 0)
            results = judged(name, index, ("torchscript", "dynamo") if with_dynamo else ("torchscript",))
            rewritten, broken = rewritten + len(results), broken + sum(map(bool, results))
            for promise in (promise for found in results for promise in found):
                print(f"{name}, {promise}", flush=True)
    print(f"{rewritten} rewritten models, of which {broken} break a promise")
    return int(bool(broken))


if __name__ == "__main__":
    sys.exit(main())
