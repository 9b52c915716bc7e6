"""Draws up population.jsonl. It runs the eager models only, so no export has a say in the list.

    python benchmarks/libraries/freeze.py [LIBRARY ...]

Rows that are there already stay. docs/real-models.md states the rule.
"""

from __future__ import annotations

import contextlib
import json
import random
import sys
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import architectures
import torch
from forks import Failed, forked, gist
from judge import difference, is_steady, outputs_of
from population import FROZEN, PACKAGES, QUICK, imported_packages, packages_of

from pinned import fetch  # isort: skip

USUAL = {"batch": 2, "height": 64, "width": 96, "depth": 16, "time": 24, "target": 6}
SMP = "Unet UnetPlusPlus MAnet Linknet FPN PSPNet DeepLabV3 DeepLabV3Plus PAN UPerNet Segformer DPT"
MOST_WEIGHTS = 100_000_000
_SMALL_WORDS = "atto zepto femto pico nano micro xxs xx_ tiny _xs _t _ti b0 a0 f0 l0 m0 s0 t0 _s small mini".split()


def enter(name: str) -> None:
    sys.path[:0] = [*(str(fetch(package)) for package in packages_of(name)), str(imported_packages())]


def timm_families(library: str) -> list[str]:
    enter(library)
    import timm

    return sorted(timm.list_modules())


def smallest_of(family: str) -> str | None:
    """By weights, of the six whose names say that they are small, or else hold the lowest numbers."""
    import re

    import timm

    def promise(name: str) -> tuple[object, ...]:
        word = next((rank for rank, word in enumerate(_SMALL_WORDS) if word in name), len(_SMALL_WORDS))
        return word, [int(number) for number in re.findall(r"\d+", name)], name

    def weights(name: str) -> float:
        # Constructors read the values of their drop-path rates.
        linspace, torch.linspace = torch.linspace, partial(torch.linspace, device="cpu")
        try:
            with contextlib.suppress(Exception), torch.device("meta"):
                return sum(weight.numel() for weight in timm.create_model(name, num_classes=10).parameters())
        finally:
            torch.linspace = linspace
        return MOST_WEIGHTS

    names = sorted((name for name in timm.list_models(module=family) if not name.startswith("test_")), key=promise)
    count, name = min(((weights(name), rank) for rank, name in enumerate(names[:6])), default=(None, None))
    return names[name] if count is not None and count <= MOST_WEIGHTS else None


def candidates(library: str, families: list[str]) -> Iterator[str]:
    if library in architectures.LISTED:
        yield from architectures.LISTED[library]()
    else:
        yield from SMP.split() if library == "smp" else filter(None, map(smallest_of, families))


def measured(name: str) -> dict[str, Any]:
    """The first example that the model takes, shrunk if it runs so, and the sizes to which each axis can move."""
    enter(name)
    plan = architectures.blueprint(name)
    names = list(dict.fromkeys(a for axes in architectures.axes_of(plan.inputs) for a in axes if not a.isdecimal()))

    def run(model: torch.nn.Module, sizes: Mapping[str, int], seed: int = 0) -> list[Any]:
        return outputs_of(model, architectures.draw(plan.inputs, sizes, seed))

    def takes(model: torch.nn.Module, sizes: Mapping[str, int]) -> bool:
        with contextlib.suppress(Exception):
            return bool(run(model, sizes))
        return False

    examples = [{axis: {**USUAL, **sizes}[axis] for axis in names} for sizes in (*plan.sizes, {})]
    if "batch" in names:
        examples.append({**examples[0], "batch": 1})
    whole = plan.build().eval()
    example = next((sizes for sizes in examples if takes(whole, sizes)), None)
    if example is None:
        run(whole, examples[0])
    for shrunk in (True, False):
        with contextlib.suppress(Exception):
            if takes(model := architectures.build(name, example, shrunk), example):
                break
    if not difference(run(model, example), run(model, example, seed=1)):
        raise ValueError("its outputs hardly depend on its inputs")

    def moves(axis: str) -> tuple[int, int, int]:
        """The nearest larger size that it takes, a far one and a smaller one."""
        size = example[axis]
        near, far = [size + step for step in (1, 2, 4, 8, 14, 16, 32, 64)], [size * 2, size + 32, size + 64]
        tries = ([3], [3], [1]) if axis == "batch" else (near, far, [size // 2 + 1, size // 2, size - 32, size - 16])
        return tuple(next((n for n in some if n > 0 and takes(model, {**example, axis: n})), size) for some in tries)

    found = {axis: sizes for axis in names if set(sizes := moves(axis)) != {example[axis]}}
    judged = [example]
    for turn in range(3):
        together = {**example, **{axis: sizes[turn] for axis, sizes in found.items()}}
        alone = [{**example, axis: sizes[turn]} for axis, sizes in found.items()]
        judged += [sizes for sizes in ([together] if takes(model, together) else alone) if sizes not in judged]
    steady = [sizes for sizes in judged if is_steady(model, architectures.draw(plan.inputs, sizes, 1))]
    if not steady or (found and steady == [example]):
        raise ValueError("rounding moves its outputs")
    return {"shrunk": shrunk, "example": example, "dynamic": list(found), "judged": steady}


def freeze(library: str, families: list[str]) -> None:
    done = {json.loads(row)["name"] for row in FROZEN.read_text().splitlines()} if FROZEN.exists() else set()
    if library != QUICK:  # imported once, for every fork
        enter(library)
        __import__({"timm-0.6": "timm", "smp": "segmentation_models_pytorch"}.get(library, library))
    for name in (f"{library}/{model}" for model in candidates(library, families)):
        if name not in done:
            lot = random.Random(name)
            lots = {"set_aside": lot.random() < 1 / 3, "on_dynamo": lot.random() < 1 / 2}
            lots = {"set_aside": False, "on_dynamo": True} if library == QUICK else lots
            try:
                row = {**forked(partial(measured, name), 120), **lots}
            except Failed as error:
                row = {"left_out": gist(error).removeprefix("Failed: ")}
            with FROZEN.open("a") as file:
                print(json.dumps({"name": name, **row}), file=file)


if __name__ == "__main__":
    torch.set_num_threads(1)
    old, new = (forked(partial(timm_families, library)) for library in ("timm-0.6", "timm"))
    for library in sys.argv[1:] or [*PACKAGES, QUICK]:
        forked(partial(freeze, library, old if library == "timm-0.6" else [one for one in new if one not in old]))
