"""Gives an export call what its arguments do not say: which axes are tied, their limits, and the user's own inputs."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import pickle
from typing import Any, Mapping

import numpy as np
import torch

from ..host import launch
from ..model import samples
from ..model.call import ExportCall
from ..probes import relations
from ..protocol.jobs import Setup
from ..protocol.verdicts import Examined, Fault
from ..system.frames import describe
from ..system.isolation import Crashed, isolated
from ..system.wording import first_few

_SAMPLE = "sample "


class BadSamples(Exception):
    """A source of samples cannot be read."""


def prepare(call: ExportCall, setup: Setup, reference_folder: str) -> dict[str, str]:
    """Returns why each sample that does not fit this call does not. Raises `BadSamples`."""
    path = reference_folder + "-prepared"  # every job must see what the reference was recorded with
    if not os.path.exists(path):
        ties: relations.Ties = {}
        if relations.may_have_ties(call):
            with contextlib.suppress(Crashed):
                ties = isolated(lambda: relations.find_ties(call))
        _settle_axes(call, setup, ties)
        call.samples, misfits = _fitted(call, setup)
        with open(path, "wb") as output:
            pickle.dump((ties, call.samples, misfits), output, protocol=4)
    else:
        with open(path, "rb") as file:
            ties, call.samples, misfits = pickle.load(file)
        _settle_axes(call, setup, ties)
    return misfits


def with_samples_checked(examined: Examined) -> Examined:
    """A guess that the model rejects is dropped. An input that the user vouches for is not."""
    export = examined.export
    refused = [probe for probe in export.probes if probe.values.startswith(_SAMPLE) and probe.outcome == "rejected"]
    faults = [Fault("untested", f"the model itself rejects {one.values} ({one.detail})") for one in refused[:1]]
    return examined._replace(export=dataclasses.replace(export, faults=(*export.faults, *faults)))


def _settle_axes(call: ExportCall, setup: Setup, ties: relations.Ties) -> None:
    # A limit passes to the axis that this one equals. Of a sum it would say nothing certain.
    for name, (least, most, step) in setup.axes.items():
        if name in call.axes:
            axis = call.axes[name]
            axis.least, axis.most, axis.step, axis.limited = least, most, step, True
    said = [relations.describe(name, terms, call.example_sizes) for name, terms in ties.items()]
    for name, terms in ties.items():
        call.layout.tie(name, terms)
    if said:
        call.notes.append(f"The model takes some axes only together, so probes kept {first_few(said, 4)}.")


def _fitted(call: ExportCall, setup: Setup) -> tuple[dict[str, Any], dict[str, str]]:
    fitted, misfits = {}, {}
    for number, sample in enumerate((one for source in setup.samples for one in _load(source, setup.directory)), 1):
        try:
            fitted[f"{_SAMPLE}{number}"] = samples.fit(call, sample)
        except samples.Misfit as reason:
            misfits[f"{_SAMPLE}{number}"] = str(reason)
    return fitted, misfits


def _load(source: str, directory: str) -> list[Any]:
    try:
        with torch.random.fork_rng(devices=[]):
            found = _read(source, directory)
            loaded = [found] if isinstance(found, (tuple, Mapping, torch.Tensor, np.ndarray)) else list(found)
    except (Exception, SystemExit) as error:
        raise BadSamples(f"--samples {source}: {describe(error)}") from None
    if not loaded:
        raise BadSamples(f"--samples {source} holds no input")
    return loaded


def _read(source: str, directory: str) -> Any:
    if source.endswith((".npy", ".npz")):
        arrays = np.load(source)
        return arrays if isinstance(arrays, np.ndarray) else dict(arrays)
    if os.path.isfile(source):
        return torch.load(source, map_location="cpu")
    module, _, expression = source.partition(":")
    found = launch.evaluate(module, expression, directory)
    return found() if callable(found) and not isinstance(found, Mapping) else found
