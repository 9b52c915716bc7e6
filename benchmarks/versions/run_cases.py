"""Runs the cases of cases.py in the torch of this interpreter, which need not have the tool. One line for each check.

PYTHON benchmarks/versions/run_cases.py CASES.pt OUTCOMES.jsonl [REGEX]
"""

import contextlib
import functools
import inspect
import json
import linecache
import logging
import re
import sys
import types
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import torchvision  # Before the table of translations is built, which has its operators only if it is loaded.

sys.path.insert(0, str(Path(__file__).parents[2] / "tests" / "support"))
from exports import export_fault

HAS_DYNAMO = "dynamo" in inspect.signature(torch.onnx.export).parameters
RIGHT, ABSENT, NOT_CURED, BROKEN = "right", "absent", "not cured", "broken"


def prepare() -> None:
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    torch.set_num_threads(1)
    if not HAS_DYNAMO:
        export = torch.onnx.export
        # The exporter of torch 2.0 takes opset 18, and writes the reductions of 17 into it.
        torch.onnx.export = lambda *args, dynamo, opset_version, **options: export(
            *args, opset_version=min(opset_version, 17), **options
        )
    with contextlib.suppress(ImportError):  # Building this table takes most of a small export's time.
        from torch.onnx._internal.exporter._registration import ONNXRegistry

        ONNXRegistry.from_torchlib = staticmethod(functools.cache(ONNXRegistry.from_torchlib))


def build(source: str) -> torch.nn.Module:
    name = f"case_{len(sys.modules)}"
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = filename = f"{name}.py"
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    exec(compile(source, filename, "exec"), vars(module))
    torch.manual_seed(0)
    return module.Model().eval()


def eager(source: str, case: dict[str, Any]) -> Any:
    return build(source)(*(tensor.clone() for tensor in case["inputs"][0]))


def outcomes(case: dict[str, Any]) -> Iterator[tuple[str, str, str]]:
    """Each check, its outcome and the message. A case is absent where the code that it starts from does not run."""
    reference = case["before"] or case["after"]
    try:
        expected = eager(case["before"], case) if case["before"] else None
        if "torchvision is 0.17" in case["assumes"] and torchvision.__version__ < "0.17":
            raise NotImplementedError("the fix assumes a later torchvision")
    except Exception as error:
        yield "eager", ABSENT, repr(error)
        return
    try:
        got = eager(case["after"], case)
        if case["before"]:
            torch.testing.assert_close(got, expected, equal_nan=True)
    except Exception as error:
        yield "eager", BROKEN, repr(error)
        return
    yield "eager", RIGHT, ""

    def fault(source: str, exporter: str) -> Any:
        with contextlib.redirect_stdout(None):
            return export_fault(
                build(source), case["inputs"], case["axes"], exporter, reference=build(reference), **case["options"]
            )

    for exporter in (each for each in case["exporters"] if HAS_DYNAMO or each != "dynamo"):
        if not (found := fault(case["after"], exporter)):
            yield exporter, RIGHT, ""
        else:
            was_right = case["before"] and not fault(case["before"], exporter)
            yield exporter, BROKEN if was_right else NOT_CURED, f"{found.kind}: {found}"


def main() -> None:
    cases, results, *only = sys.argv[1:]
    prepare()
    with Path(results).open("w") as file:
        for case in torch.load(cases):
            for check, outcome, message in outcomes(case) if re.search("|".join(only), case["name"]) else ():
                row = {"torch": str(torch.__version__), "name": case["name"], "check": check, "outcome": outcome}
                print(json.dumps({**row, "message": message}), file=file, flush=True)


if __name__ == "__main__":
    main()
