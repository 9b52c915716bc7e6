"""Chooses among the calls that a demo made, and saves what the export script and its rehearsal need."""

from __future__ import annotations

import importlib.util
import inspect
import os
import pickle

import torch

from ...protocol import demos
from ...protocol.demos import Call, Demo
from ...system.frames import is_installed, user_path
from . import calls
from .watching import Target, Watch, has_weights

_MOST_LISTED = 10


class NothingToExport(Exception):
    """The message says why."""


def chosen_target(watch: Watch, wanted: str) -> Target:
    """The outermost call that can be exported, and of several the one with the most weights."""
    targets = _of_models(watch)
    if not targets:
        raise NothingToExport(_why_no_call(watch))
    named = [target for target in targets if target.is_named(wanted)] if wanted else targets
    if not named:
        raise NothingToExport(f"--call: the demo does not call {wanted}. It calls:\n  " + "\n  ".join(_listed(targets)))
    usable = [target for target in named if target.result is not None and not target.obstacle]
    usable = [target for target in usable if not target.is_decoding_loop] or usable
    outermost = [target for target in usable if not any(caller in usable for caller in _callers(target))]
    if not outermost:
        raise NothingToExport(
            "the demo makes no call that takes tensors and returns them. It calls:\n  " + "\n  ".join(_listed(named))
        )
    return max(outermost, key=_weights)


def record(target: Target, watch: Watch, shared: str, import_folders: list[str], notes: list[str]) -> Demo:
    arguments, expected, model = target.arguments, target.expected, target.model
    assert arguments and expected
    torch.save(target.samples, os.path.join(shared, demos.INPUTS))
    torch.save(model.state_dict(), os.path.join(shared, demos.WEIGHTS))
    with open(os.path.join(shared, demos.EXPECTED), "wb") as file:
        pickle.dump(expected, file)
    if target.caller and target.caller.obstacle:
        notes.append(_only_a_part(target, target.caller, watch))
    if target.has_other_forms:
        notes.append(
            f"The demo also calls {target.name} with other constants or inputs. The script makes the first call."
        )
    if any(map(_depends_on_mode, map(model.get_submodule, expected.in_training))):
        notes.append("The demo leaves dropout or batch normalisation in training mode. The script calls eval().")
    if expected.has_autocast:
        notes.append("The demo runs the model under autocast, and the script does not.")
    parts = calls.tensor_parts(target.result)
    call = Call(
        name=target.name,
        method=target.method,
        place=target.place,
        arguments=arguments.spelled,
        inputs=list(arguments.inputs),
        is_plain=arguments.is_plain and target.method == "forward",
        outputs=calls.output_names(target.result, arguments.inputs),
        selection=[] if parts == [""] else parts,
        device=str(next(iter(arguments.inputs.values())).device),
        definition=_definition(target),
    )
    has_flag = "dynamo" in inspect.signature(torch.onnx.export).parameters
    has_dynamo = has_flag and importlib.util.find_spec("onnxscript") is not None
    return Demo(
        call=call,
        origin=target.origin,
        import_folders=import_folders,
        others=_listed([other for other in _of_models(watch) if other is not target]),
        notes=notes,
        exporters=["dynamo", "torchscript"] if has_dynamo else ["torchscript"],
        has_dynamo_flag=has_flag,
        takes_named_shapes=torch.__version__ >= "2.7",  # torch compares this as a version
    )


def _only_a_part(target: Target, whole: Target, watch: Watch) -> str:
    """The note for a call that the demo makes inside one that cannot be exported."""
    beside = dict.fromkeys(one.name for one in _of_models(watch) if one.caller is whole and one is not target)
    such_as = f", such as {', '.join(list(beside)[:3])}" if beside else ""
    return f"{target.name} is only a part of {whole.name}. The graph will lack the rest{such_as}."


def _of_models(watch: Watch) -> list[Target]:
    """Without torch's activations and losses, and without the methods that run nothing."""
    targets = [one for one in watch.targets.values() if has_weights(one.model) or _is_own(type(one.model).forward)]
    callers = {caller for target in targets for caller in _callers(target)}
    return [one for one in targets if one.calls or one in callers or one.method == "forward" or "holds" in one.obstacle]


def _callers(target: Target) -> list[Target]:
    return [target.caller, *_callers(target.caller)] if target.caller else []


def _weights(target: Target) -> int:
    return sum(parameter.numel() for parameter in target.model.parameters())


def _listed(targets: list[Target]) -> list[str]:
    """The outer ones first. The same layer, many times over inside a model, is listed once."""
    lines: dict[str, str] = {}
    for target in sorted(targets, key=lambda target: (len(_callers(target)), target.place, -_weights(target))):
        facts = [f"{_weights(target):,} weights"]
        if target.caller:
            facts.append(f"inside {target.caller.name}")
        if target.obstacle:
            facts.append(f"not exportable: {target.obstacle}")
        elif target.is_decoding_loop:
            facts.append("a loop that calls forward for each token")
        key = target.name if target.caller or target.place > 3 else target.label
        lines.setdefault(key, f"{target.label} ({'; '.join(facts)})")
    listed = list(lines.values())
    if len(listed) > _MOST_LISTED:
        listed[_MOST_LISTED:] = [f"and {len(listed) - _MOST_LISTED} more"]
    return listed


def _why_no_call(watch: Watch) -> str:
    if watch.was_displaced:
        return "the demo's calls cannot be seen while it runs a debugger or measures coverage. Run it without that"
    if watch.has_trained:
        return "the demo only trains: it calls no model after its last backward pass. Name a script that runs inference"
    if watch.has_called_torchscript:
        return "the demo calls only a TorchScript module, which has no source to export or to fix"
    return "the demo ended without calling a torch.nn.Module in its main thread"


def _depends_on_mode(module: torch.nn.Module) -> bool:
    is_dropout = "Dropout" in type(module).__name__ and getattr(module, "p", 1) > 0
    return is_dropout or "BatchNorm" in type(module).__name__


def _is_own(function: object) -> bool:
    code = getattr(inspect.unwrap(function), "__code__", None)  # type: ignore[arg-type]
    path = user_path(code.co_filename) if code else None
    return path is not None and not is_installed(path)


def _definition(target: Target) -> tuple[str, str]:
    if target.method != "forward":
        return user_path(target.function.__code__.co_filename) or "", target.function.__qualname__
    kind = type(target.model)
    own_methods = [value for value in vars(kind).values() if inspect.isfunction(value) and _is_own(value)]
    if not own_methods:
        return user_path(target.function.__code__.co_filename) or "", target.function.__qualname__.rpartition(".")[0]
    return user_path(inspect.unwrap(own_methods[0]).__code__.co_filename) or "", kind.__qualname__
