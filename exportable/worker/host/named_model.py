"""Exports the model or method that `--model` names, in place of an export script."""

from __future__ import annotations

import ast
import inspect
import io
import keyword
import os
import sys
from typing import Any, Callable

import torch

from ..protocol.jobs import Input, Model
from .launch import evaluate


def export_model(spec: Model) -> None:
    sys.argv = [spec.module]
    named = evaluate(spec.module, spec.expression, os.getcwd())
    is_class_method = inspect.ismethod(named) and inspect.isclass(named.__self__)
    if inspect.isclass(named) or inspect.isfunction(named) or is_class_method:
        named = _called(named, spec.expression)
    model = _as_module(named, spec)
    axes = {one.name: {dim: axis for dim, (axis, _) in enumerate(one.sizes) if axis} for one in spec.inputs}
    options: dict[str, Any] = {
        "input_names": list(axes),
        "dynamic_axes": {name: dims for name, dims in axes.items() if dims} or None,
    }
    if spec.opset:
        options["opset_version"] = spec.opset
    if "dynamo" in inspect.signature(torch.onnx.export).parameters:
        options.update({"dynamo": spec.exporter == "dynamo"} if spec.exporter else {})
    elif spec.exporter == "dynamo":
        raise TypeError(f"torch {torch.__version__} has no dynamo exporter behind torch.onnx.export")
    export: Any = torch.onnx.export
    model.eval()
    export(model, tuple(map(_example, spec.inputs)), io.BytesIO(), **options)


def _called(builder: Callable[..., Any], expression: str) -> Any:
    if inspect.isfunction(builder) and builder.__code__.co_varnames[:1] == ("self",):
        owner, _, method = expression.rpartition(".")
        raise TypeError(f"--model needs the method of a model that is built, as in {owner}().{method}")
    return builder()


def _as_module(named: Any, spec: Model) -> torch.nn.Module:
    """A module that takes the inputs in their order. The model itself, where it does."""
    if not isinstance(named, torch.nn.Module) and not inspect.ismethod(named):
        raise TypeError(f"--model gave a {type(named).__name__}, not a torch.nn.Module or a method")
    names = [one.name for one in spec.inputs]
    constants = {name: ast.literal_eval(text) for name, text in spec.constants.items()}
    by_position = _positional_count(named.forward if isinstance(named, torch.nn.Module) else named, names, constants)
    if isinstance(named, torch.nn.Module) and by_position == len(names) and not constants:
        return named
    return _wrapped(named, names, by_position, constants)


def _positional_count(function: Callable[..., Any], names: list[str], constants: dict[str, Any]) -> int:
    """How many inputs go by position. From the first that names a parameter at another place, they go by name."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # compiled code has none
        return len(names)
    parameters = signature.parameters
    places = [name for name, one in parameters.items() if one.kind < one.VAR_POSITIONAL]
    takes_more = any(one.kind is one.VAR_POSITIONAL for one in parameters.values())
    count = 0
    for name in names:
        is_in_place = places[count : count + 1] == [name]
        if not is_in_place and (name in parameters or (count >= len(places) and not takes_more)):
            break
        count += 1
    problem = None
    for by_position in (count, len(names)):  # the inputs may just be named otherwise than the parameters
        try:
            signature.bind(*names[:by_position], **dict.fromkeys(names[by_position:]), **constants)
            return by_position
        except TypeError as error:
            problem = problem or error
    raise TypeError(f"--input does not fit {function.__name__}({', '.join(parameters)}): {problem}")


def _wrapped(named: Any, names: list[str], by_position: int, constants: dict[str, Any]) -> torch.nn.Module:
    owner = named if isinstance(named, torch.nn.Module) else named.__self__
    method = "__call__" if owner is named else named.__name__

    def call(*inputs: Any) -> Any:
        # Looked up at each call, since the verifier swaps other versions of the code in.
        function = getattr(owner, method, named)
        return function(*inputs[:by_position], **dict(zip(names[by_position:], inputs[by_position:])), **constants)

    # The exporters match axes to the parameters of `forward`, so it needs a real one for each input.
    is_usable = all(name.isidentifier() and not keyword.iskeyword(name) and name != "self" for name in names)
    parameters = ", ".join(names if is_usable else (f"input_{at}" for at in range(len(names))))
    namespace: dict[str, Any] = {"_call": call, "__name__": __name__}
    exec(f"def forward(self, {parameters}):\n    return _call({parameters})", namespace)
    label = type(owner).__name__ if owner is named else f"{type(owner).__name__}.{method}"
    wrapper: torch.nn.Module = type(label, (torch.nn.Module,), {"forward": namespace["forward"]})()
    # An object that is no module, such as a pipeline, brings those that it holds.
    held = {"model": owner} if isinstance(owner, torch.nn.Module) else {**vars(owner), "owner": owner}
    for name, value in held.items():
        if value is owner or isinstance(value, torch.nn.Module):
            setattr(wrapper, name, value)
    return wrapper


def _example(spec: Input) -> torch.Tensor:
    dtype, shape = getattr(torch, spec.dtype), [size for _, size in spec.sizes]
    if dtype.is_floating_point:
        return torch.rand(shape).to(dtype)
    return torch.randint(256 if dtype == torch.uint8 else 2, shape).to(dtype)  # any vocabulary has the ids 0 and 1
