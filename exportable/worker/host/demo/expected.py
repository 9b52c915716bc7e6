"""What the demo's model held and gave at its first call, against which an export script is checked."""

from __future__ import annotations

import random
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from ...model import trees
from ...model.state import Snapshot
from ...probes import compare


@dataclass
class Expected:
    weights: dict[str, tuple[list[int], str, float]]
    """Of each tensor in the `state_dict`: its shape, its type, and a sum of its values."""
    in_training: list[str]
    """The names of the submodules that were in training mode."""
    random_states: tuple[Any, ...]
    has_autocast: bool
    outputs: list[torch.Tensor] = field(default_factory=list)

    @staticmethod
    def before_call(model: torch.nn.Module) -> Expected:
        on_gpus = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []
        return Expected(
            weights=_summary(model),
            in_training=[name for name, module in model.named_modules() if module.training],
            random_states=(torch.get_rng_state(), on_gpus, np.random.get_state(), random.getstate()),
            has_autocast=_is_under_autocast(),
        )

    def has_weights_of(self, model: torch.nn.Module) -> bool:
        return repr(_summary(model)) == repr(self.weights)  # as text, NaN equals NaN

    def difference(self, model: torch.nn.Module, exported: torch.nn.Module, inputs: list[torch.Tensor]) -> str:
        """How `exported`, which is `model` or a wrapper around it, departs from the demo's call, if it does."""
        snapshot = Snapshot(exported)
        for name, module in model.named_modules():
            module.training = name in self.in_training
        on_cpu, on_gpus, of_numpy, of_python = self.random_states
        torch.set_rng_state(on_cpu)
        torch.cuda.set_rng_state_all(on_gpus)
        np.random.set_state(of_numpy)
        random.setstate(of_python)
        with torch.no_grad():
            outputs = [tensor.clone() for tensor in trees.tensors(exported(*(tensor.clone() for tensor in inputs)))]
        snapshot.restore()
        if self.has_autocast:  # the script computes in full precision, so only the weights can be compared
            return ""
        difference = compare.difference(outputs, self.outputs)
        return difference.text if difference.error > compare.default_tolerance(self.outputs) else ""


def _is_under_autocast() -> bool:
    try:
        return torch.is_autocast_enabled("cuda") or torch.is_autocast_enabled("cpu")
    except TypeError:  # before torch 2.4
        return torch.is_autocast_enabled() or torch.is_autocast_cpu_enabled()


def _summary(model: torch.nn.Module) -> dict[str, tuple[list[int], str, float]]:
    tensors = {name: value for name, value in model.state_dict().items() if isinstance(value, torch.Tensor)}
    return {name: (list(tensor.shape), str(tensor.dtype), _total(tensor)) for name, tensor in tensors.items()}


def _total(tensor: torch.Tensor) -> float:
    if torch.nn.parameter.is_lazy(tensor) or tensor.is_meta:
        return 0.0
    return float(np.sum(compare.as_array(tensor), dtype=np.float64))  # NumPy's sum does not depend on the threads
