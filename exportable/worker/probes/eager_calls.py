"""All that a caller can see of a model outside export, and how that differs between two revisions of its source."""

from __future__ import annotations

import contextlib
import traceback
from typing import Any, Iterator, Mapping, NamedTuple, Sequence

import numpy as np
import torch

from ..model import trees
from ..model.call import ExportCall
from ..model.state import Snapshot
from ..system import overlay
from ..system.frames import describe, user_path
from . import compare

_SUMMARY_SIZE = 4096
_GRADIENT_TOLERANCE = 10  # times that of the outputs: a backward pass sums in many more orders
_CHECKS = ("raise ", "assert ", "assert(", "torch._assert", "torch._check")


class Mode(NamedTuple):
    """A way of calling the model."""

    training: bool = False
    gradients: bool = False
    flag: tuple[str, bool] | None = None
    """A keyword argument to pass as well, with its value."""


PLAIN = Mode()
ALL_MODES = (PLAIN, Mode(training=True), Mode(gradients=True), Mode(training=True, gradients=True))


class EagerCall(NamedTuple):
    """What came of one call."""

    error: str = ""
    is_check: bool = False
    """The error is one that the model raises on purpose."""
    outputs: Sequence[Any] = ()
    structure: str = ""
    """The containers that the outputs come in."""
    inputs_after: Sequence[Any] = ()
    state: Mapping[str, Any] = {}
    """The buffers and the small weights, as the call left them."""
    gradients: Mapping[str, Any] = {}


def observe(call: ExportCall, tensors: list[torch.Tensor], mode: Mode, snapshot: Snapshot | None) -> EagerCall:
    """Calls the model. With a `snapshot`, whatever the call changed is put back."""
    structures: list[str] = []
    gradients: dict[str, Any] = {}

    def model(*args: Any, **kwargs: Any) -> Any:
        kwargs.update([mode.flag] if mode.flag else [])
        output = _with_gradients(call, args, kwargs, gradients) if mode.gradients else call.model(*args, **kwargs)
        structures.append(_structure(output))
        return output

    try:
        with _training(call.model) if mode.training else contextlib.nullcontext():
            outputs, after = call.run(tensors, model=model)
        buffers = dict(call.model.named_buffers()) if isinstance(call.model, torch.nn.Module) else {}
        state = {name: summary(one) for name, one in {**_state(call.model), **buffers}.items() if _may_change(one)}
        return EagerCall("", False, outputs, structures[0], list(map(summary, after)), state, gradients)
    except Exception as error:
        return EagerCall(describe(error), _is_check(error))
    finally:
        if snapshot:
            snapshot.restore()


def difference(new: EagerCall, old: EagerCall, tolerance: float, may_drop_checks: bool = False) -> str:
    """Says how a call of the new revision differs from the same call of the old. Empty where it does not."""
    if old.error:  # code that could not run at all may start to
        is_lost = old.is_check and not new.error and not may_drop_checks
        return f"the model no longer raises {old.error}" if is_lost else ""
    if new.error:
        return f"the model raises {new.error}"
    if text := output_difference(new, old, tolerance):
        return text
    if new.structure != old.structure:
        return f"the model returns {new.structure}, not {old.structure}"
    if compare.difference(new.inputs_after, old.inputs_after).error > tolerance:
        return "the model leaves other values in its inputs"
    for name in old.state.keys() & new.state.keys():
        if compare.difference([new.state[name]], [old.state[name]]).error > tolerance:
            return f"the call leaves other values in {name}"
    return _gradient_difference(new.gradients, old.gradients, tolerance * _GRADIENT_TOLERANCE)


def output_difference(new: EagerCall, old: EagerCall, tolerance: float) -> str:
    found = compare.difference(new.outputs, old.outputs)
    return found.text.replace("where the model gives", "where it had") if found.error > tolerance else ""


def state_summaries(model: Any) -> dict[str, tuple[str, Any]]:
    """For each entry of the `state_dict`: its type and shape, and a summary of its values."""
    return {name: (f"{value.dtype}{list(value.shape)}", summary(value)) for name, value in _state(model).items()}


def state_difference(new: Mapping[str, tuple[str, Any]], old: Mapping[str, tuple[str, Any]], tolerance: float) -> str:
    for name in [*old, *new]:
        if name not in new:
            return f"the state_dict no longer has {name}"
        if name not in old:
            return f"the state_dict has a new key, {name}"
        if new[name][0] != old[name][0]:
            return f"in the state_dict, {name} is {new[name][0]}, not {old[name][0]}"
        if compare.difference([new[name][1]], [old[name][1]]).error > tolerance:
            return f"in the state_dict, {name} has other values"
    return ""


def can_be_scripted(model: Any) -> bool:
    if not isinstance(model, torch.nn.Module) or not hasattr(torch.jit, "script"):
        return False
    try:
        torch.jit.script(model)
    except Exception:
        return False
    return True


def summary(tensor: torch.Tensor) -> Any:
    """A small tensor's values. For a large one, a few thousand sums, each of which takes in a share of them."""
    if tensor.is_meta:
        return np.zeros(0)
    values = compare.as_array(tensor).reshape(-1)
    if values.size <= _SUMMARY_SIZE:
        return values.copy()
    whole = values.size - values.size % _SUMMARY_SIZE
    sums = values[:whole].reshape(-1, _SUMMARY_SIZE).sum(0, dtype=np.float64)
    sums[: values.size - whole] += values[whole:]
    return sums


def _state(model: Any) -> dict[str, torch.Tensor]:
    entries = model.state_dict(keep_vars=True) if isinstance(model, torch.nn.Module) else {}
    return {name: value for name, value in entries.items() if torch.is_tensor(value)}


def _may_change(value: torch.Tensor) -> bool:
    return not isinstance(value, torch.nn.Parameter) or value.numel() <= _SUMMARY_SIZE


@contextlib.contextmanager
def _training(model: Any) -> Iterator[None]:
    modes = [(module, module.training) for module in model.modules()]
    try:
        model.train()
        yield
    finally:
        for module, was_training in modes:
            module.training = was_training


def _with_gradients(call: ExportCall, args: Any, kwargs: Any, gradients: dict[str, Any]) -> Any:
    """Calls the model, and fills `gradients` with those of its inputs and weights, for a random sum of its outputs."""
    named = call.model.named_parameters() if isinstance(call.model, torch.nn.Module) else ()
    sources: dict[str, torch.Tensor] = {name: weight for name, weight in named if weight.requires_grad}
    inputs: list[torch.Tensor] = []

    def tracked(tensor: torch.Tensor) -> torch.Tensor:
        inputs.append(tensor)
        if not tensor.is_floating_point():
            return tensor
        source = sources[f"input {len(inputs) - 1}"] = tensor.detach().clone().requires_grad_()
        return source.clone()  # the model may write to its input

    generator = torch.Generator().manual_seed(0)
    with torch.enable_grad():
        args, kwargs = trees.map_tensors((args, kwargs), tracked)
        output = call.model(*args, **kwargs)
        results = [one for one in trees.tensors(output) if one.is_floating_point() or one.is_complex()]
        weighted = [(one, torch.randn(one.shape, generator=generator).to(one)) for one in results]
        weighted = [(one, weights) for one, weights in weighted if one.requires_grad]
        found: Any = [None] * len(sources)
        if weighted and sources:
            results, weights = map(list, zip(*weighted))
            found = torch.autograd.grad(results, list(sources.values()), weights, allow_unused=True)
    for (name, source), gradient in zip(sources.items(), found):
        gradients[name] = summary(torch.zeros_like(source) if gradient is None else gradient)
    return output


def _gradient_difference(new: Mapping[str, Any], old: Mapping[str, Any], tolerance: float) -> str:
    """A gradient that is tiny beside the others is mostly rounding, as that of a bias before a normalisation is."""
    largest = {name: float(np.abs(values[np.isfinite(values)]).max(initial=0)) for name, values in old.items()}
    floor = max(largest.values(), default=0.0) / 100
    for name, wanted in old.items():
        # Where the old gradient is NaN or infinite, nothing can have been trained with it.
        with np.errstate(invalid="ignore"):
            is_close = np.abs(new.get(name, 0 * wanted) - wanted) <= tolerance * max(largest[name], floor)
        if not np.all(is_close | ~np.isfinite(wanted)):
            return f"the gradient of {name} differs"
    return ""


def _structure(value: Any) -> str:
    """Words for the form of an output, such as `tuple(Tensor, dict(scores: Tensor))`."""
    children = trees.children(value)
    if not children:
        return "Tensor" if torch.is_tensor(value) else type(value).__name__
    labels = [f"{key}: " for key in trees.keys(value)] or [""] * len(children)
    return f"{type(value).__name__}({', '.join(label + _structure(one) for label, one in zip(labels, children))})"


def _is_check(error: Exception) -> bool:
    """Whether the error comes from a `raise` or an `assert` in the user's code."""
    frames = [(user_path(frame.f_code.co_filename), line) for frame, line in traceback.walk_tb(error.__traceback__)]
    lines = [(path, line) for path, line in frames if path]
    if not lines or isinstance(error, (NotImplementedError, ImportError)):
        return False
    is_own = frames[-1] == lines[-1] and isinstance(error, AssertionError)
    return is_own or overlay.text_at(lines[-1]).startswith(_CHECKS)
