"""Numbers that the TorchScript exporter makes inputs of: those in the export call, and the defaults of `forward`."""

from __future__ import annotations

from typing import Any

import torch

from ..export.graph import Graph
from ..model import trees
from ..model.call import ExportCall
from ..protocol.verdicts import EntryAxis, Fault, Place
from .evidence import Evidence
from .interface import entry_line

_NUMBERS = (bool, int, float)


def check_inputs(evidence: Evidence, graph: Graph) -> None:
    """A graph that needs an input for a default cannot be run with what the script gives the model."""
    call, names = evidence.call, ", ".join(_inputs_for_numbers(evidence.call, graph))
    if not names:
        return
    if _unnamed_numbers_in_call(call):
        evidence.notes.append(
            f"The exporter made inputs of numbers in the call or among forward's defaults: {names}. "
            "Whoever runs the graph must feed them."
        )
        return
    message = f"the graph needs an input that the script does not give, for a default of forward: {names}"
    advice = "Make the default a constant during export, or pass it in the export call and name it in `input_names`."
    evidence.add(Fault("extra-input", message, _blame_defaults(evidence), advice))


def explain_failure(evidence: Evidence, error: str) -> None:
    """An operator that needed a constant got an input of the graph, which may be a default."""
    if not evidence.call.dynamo and "prim::Param" in error:
        _blame_defaults(evidence)


def _blame_defaults(evidence: Evidence) -> tuple[Place, ...]:
    """Tells the rules of each default that holds numbers, and gives the line of `forward`."""
    call, entry = evidence.call, entry_line(evidence.call)
    left_out = [one for one in list(call.parameters().values())[len(call.args) :] if one.name not in call.kwargs]
    kinds = {one.name: kind for one in left_out if (kind := _kind_of(one.default))}
    if not (entry and kinds):
        return ()
    evidence.suspects.append([entry])
    evidence.entry_axes += [EntryAxis(entry, "default", kind, {name: 0}) for name, kind in kinds.items()]
    return (Place.at([entry], f"the exporter passes {', '.join(kinds)} as tensors"),)


def _kind_of(default: Any) -> str:
    """`int`, `float` or `bool`; the plural for a tuple or list of one of them; and else nothing."""
    if type(default) in _NUMBERS:
        return type(default).__name__
    types = set(map(type, default)) if type(default) in (tuple, list) else set()
    return next((f"{one.__name__}s" for one in _NUMBERS if types == {one}), "")


def _unnamed_numbers_in_call(call: ExportCall) -> bool:
    """Whether the script itself passes a number that `input_names` does not reach."""
    given = list(trees.leaves((call.args, call.kwargs)))
    return any(type(leaf) in _NUMBERS for leaf in given[len(call.feed.names) :])


def _inputs_for_numbers(call: ExportCall, graph: Graph) -> list[str]:
    """The graph's inputs for Python numbers that the script does not name, and so may not expect."""
    names, body = call.feed.names, graph.model.graph
    if call.dynamo or any(
        torch.is_tensor(one) and not one.dim() for one in call.graph_inputs(call.example)[len(names) :]
    ):
        return []
    known = {*names, *(weight.name for weight in body.initializer)}
    scalars = [one for one in body.input if one.type.HasField("tensor_type") and not one.type.tensor_type.shape.dim]
    return [one.name for one in scalars if one.name not in known]
