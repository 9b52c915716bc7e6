"""Proposes changes to an export call that may cure its faults, the smallest first. The tool spells and tries them."""

from __future__ import annotations

import inspect
import io
import re
from typing import Any, Iterator, Tuple

import torch

from ..export.size_guards import spelled
from ..faults.evidence import Evidence
from ..model import scripted, trees
from ..model.call import ExportCall
from ..probes.sequences import load_memory
from ..protocol.verdicts import CallEdit
from ..system.wording import first_few

NEWEST_OPSET = 20
_FIRST_DYNAMO_OPSET = 18
_NOT_FOR_THIS_OPSET = {"export-fails", "does-not-load", "target-refuses"}
_Proposal = Tuple[str, str, "dict[str, Any]"]


def propose_edits(evidence: Evidence) -> list[CallEdit]:
    call = evidence.call
    proposals = [*_beyond_the_model(evidence), *(_others(evidence) if evidence.faults else ())]
    proposals.append(("dependencies", "", {}))  # only the tool knows whose files the faults lead to
    return [
        CallEdit(kind, title, details, call.stack, call.packages) for kind, title, details in proposals if call.stack
    ]


def _beyond_the_model(evidence: Evidence) -> Iterator[_Proposal]:
    """Edits of the export call, for the faults that no fix in the model can cure."""
    call, graph = evidence.call, evidence.graph
    if not call.dynamo and any("DataParallel was unwrapped" in note for note in call.notes):
        yield "unwrap", "the module inside DataParallel", {}
    is_open_file = hasattr(call.file, "write") and not isinstance(call.file, io.BytesIO)
    if graph and call.dynamo and is_open_file and call.options.get("external_data", True):
        yield "file", "the file's name, not the open file", {}
    asked = call.options.get("opset_version")
    if graph and any(fault.kind == "wrong-opset" for fault in evidence.faults):
        yield "written-opset", f"opset {graph.opset}, not {asked}", _options(call, opset_version=graph.opset)
    if call.dynamo and evidence.error:
        outside = {name: axis for name, axis in call.axes.items() if not axis.least <= axis.example <= axis.most}
        bounds = {name: ("min" if one.example < one.least else "max", one.example) for name, one in outside.items()}
        if bounds:
            yield "bounds", f"bounds of {_listed(bounds)} that hold the example", bounds


def _others(evidence: Evidence) -> Iterator[_Proposal]:
    call, kinds = evidence.call, {fault.kind for fault in evidence.faults}
    yield from _other_examples(evidence)
    if "Constraints violated" in evidence.error:
        yield "dynamic", "Dim.DYNAMIC, which leaves the bounds to the exporter", dict.fromkeys(call.axes)
    if call.is_program:
        if call.options.get("strict"):
            yield "strict", "strict=False", _options(call, strict=False)
        return
    opset = call.options.get("opset_version")
    if opset is not None and opset < NEWEST_OPSET and (kinds & _NOT_FOR_THIS_OPSET or opset < 11):
        named = re.search(r"added in version (\d+)", evidence.error)
        enough = int(named[1]) if named else NEWEST_OPSET
        if not call.dynamo or "export-fails" not in kinds or re.search("opset|No ONNX function", evidence.error):
            yield "opset", f"opset {enough}, not {opset}", _options(call, opset_version=enough)
    if call.options.get("do_constant_folding") is False and not call.dynamo:
        yield "folding", "constant folding", _options(call, do_constant_folding=True)
    if memory := load_memory(evidence.reference.folder):
        details = {"places": memory.places, "tensors": memory.tensors, "warm_up": memory.warm_up}
        yield "state", f"the state ({_listed(memory.tensors)}) as inputs and outputs", details
    if kinds - {"carried-state", "random-model", "spoiled-later"} and (options := other_exporter(call)):
        name = "dynamo" if options["dynamo"] else "TorchScript"
        yield "exporter", f"the {name} exporter", _options(call, **options)


def other_exporter(call: ExportCall) -> dict[str, Any]:
    """The options that choose it. Empty where it cannot take this call."""
    opset = call.options.get("opset_version")
    if "dynamo" not in inspect.signature(call.export).parameters or call.is_program:
        return {}
    if not call.dynamo:
        if isinstance(call.model, torch.jit.ScriptModule) or scripted.plain_version(call.model) is not call.model:
            return {}
        is_old = opset is not None and opset < _FIRST_DYNAMO_OPSET
        return {"dynamo": True, **({"opset_version": _FIRST_DYNAMO_OPSET} if is_old else {})}
    if not call.options.get("dynamic_shapes"):
        return {"dynamo": False}
    return {} if call.lengths else {"dynamo": False, **_as_dynamic_axes(call), "dynamic_shapes": None}


def _as_dynamic_axes(call: ExportCall) -> dict[str, Any]:
    """What `dynamic_shapes` says, for the exporter that does not read it."""
    given = list(call.options.get("input_names") or ())
    names = [*given, *call.argument_names()[len(given) :]]
    axes: dict[str, dict[int, str]] = {}
    for dimension in call.layout.dimensions():
        axes.setdefault(names[dimension.tensor], {})[dimension.dim] = spelled(dimension).strip("()")
    return {"input_names": names, "dynamic_axes": axes}


def _options(call: ExportCall, **new: Any) -> dict[str, Any]:
    """Each with its old value, by which the tool knows the literal that gave it."""
    old = {name: call.options.get(name) for name in new}
    changed = [name for name in new if old[name] != new[name]]
    return {name: (old[name] if isinstance(old[name], int) else None, new[name]) for name in changed}


def _other_examples(evidence: Evidence) -> Iterator[_Proposal]:
    call, reference = evidence.call, evidence.reference
    failing = [*evidence.probes("wrong"), *evidence.probes("error")]
    tried = reference.accepted() if call.dynamo and not evidence.outcomes else failing
    ones = [
        name
        for name, axis in call.axes.items()
        if axis.example == 1 and any(evidence.moves(number, name) for number in tried)
        if call.dynamo or not any(reference.plans[number].sizes[name] > 1 for number in evidence.probes("right"))
    ]
    if ones:
        sizes = {**call.example_sizes, **{name: call.axes[name].nearest(2) for name in ones}}
        shapes = [list(tensor.shape) for tensor in call.example]
        for one in call.layout.dimensions():
            shapes[one.tensor][one.dim] = one.at(sizes)
        new = {at: shape for at, shape in enumerate(shapes) if shape != list(call.example[at].shape)}
        if not new.keys() & call.lengths:
            title = " and ".join(f"{name} is {sizes[name]}" for name in ones)
            yield "example", f"an example in which {title}", _tensors(call, new)
    ids = list(map(id, call.example))
    repeated = {at: list(tensor.shape) for at, tensor in enumerate(call.example) if ids.index(id(tensor)) < at}
    if repeated and failing:
        yield "copies", "a tensor of its own for each input", _tensors(call, repeated)


def _tensors(call: ExportCall, shapes: dict[int, list[int]]) -> dict[str, Any]:
    """Under `args` or `kwargs`: each tensor's number, its position or key, whether it is nested, and both shapes."""
    found: dict[str, Any] = {}
    unmatched = dict(enumerate(call.example))
    for option, given in (("args", call.given_args), ("kwargs", call.options.get("kwargs"))):
        items = [(None, given)] if torch.is_tensor(given) else _items(given)
        tensors = [(key, item is not one, one) for key, item in items for one in trees.tensors(item)]
        for number, (key, is_nested, tensor) in enumerate(tensors):
            at = next((at for at, one in unmatched.items() if one is tensor), -1)
            unmatched.pop(at, None)
            if at in shapes:
                found.setdefault(option, []).append((number, key, is_nested, list(tensor.shape), shapes[at]))
    return found


def _items(value: Any) -> list[tuple[Any, Any]]:
    children = trees.children(value)
    return list(zip(trees.keys(value) or range(len(children)), children))


def _listed(names: dict[str, Any]) -> str:
    return first_few(names, 2)
