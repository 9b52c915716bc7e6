"""The model's weights: carried from job to job, and perturbed where they hide faults."""

from __future__ import annotations

import contextlib
import pickle
from collections.abc import Iterator
from typing import Any

import torch

NEGLIGIBLE = 1e-4  # a layer scale often starts at 1e-5 or 1e-6


def _weights(model: Any) -> dict[str, torch.Tensor]:
    if not isinstance(model, torch.nn.Module):
        return {}
    return {name: value for name, value in model.state_dict(keep_vars=True).items() if torch.is_tensor(value)}


def save_weights(model: Any, path: str) -> None:
    with open(path, "wb") as file:
        for name, tensor in _weights(model).items():
            pickle.dump((name, tensor.detach().cpu().clone()), file, protocol=4)


def load_weights(model: Any, path: str) -> str:
    """Give the model the weights that the original had. Returns what differs in its `state_dict`, if anything does."""
    weights = _weights(model)
    with open(path, "rb") as file, torch.no_grad():
        while file.peek(1):
            name, saved = pickle.load(file)
            tensor = weights.pop(name, None)
            if tensor is None or tensor.shape != saved.shape:
                return f"the state_dict no longer has {name} as it was"
            if tensor.layout == torch.strided and not torch.equal(tensor.cpu(), saved):
                tensor.copy_(saved)
    return f"the state_dict has a new key, {next(iter(weights))}" if weights else ""


def checksums(model: Any) -> dict[str, float]:
    """A sum for each parameter, which is cheaper to keep than a copy."""
    named = model.named_parameters() if isinstance(model, torch.nn.Module) else ()
    dense = [(name, one.detach()) for name, one in named if one.is_floating_point() and one.layout == torch.strided]
    return {name: float(one.sum(dtype=torch.float32).nan_to_num()) for name, one in dense if not one.is_meta}


def zero_weights(model: Any) -> dict[str, torch.Tensor]:
    """Parameters that switch off whatever they multiply. A bias of zero hides nothing."""
    if not isinstance(model, torch.nn.Module):
        return {}
    return {
        name: weight
        for name, weight in model.named_parameters()
        if weight.is_floating_point()
        and weight.numel()
        and not (weight.dim() == 1 and "bias" in name.rpartition(".")[2])
        and float(weight.detach().abs().max()) < NEGLIGIBLE
    }


@contextlib.contextmanager
def randomised(weights: dict[str, torch.Tensor]) -> Iterator[None]:
    """In the block these weights have random values, which are the same each time."""
    before = [(weight, weight.data) for weight in weights.values()]
    generator = torch.Generator().manual_seed(0)
    for weight in weights.values():
        spread = 0.5 * (weight[0].numel() if weight.dim() > 1 else 1) ** -0.5
        weight.data = (torch.randn(weight.shape, generator=generator) * spread).to(weight)
    try:
        yield
    finally:
        for weight, data in before:
            weight.data = data
