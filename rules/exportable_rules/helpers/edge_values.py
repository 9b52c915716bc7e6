"""Functions whose own translation is wrong at an edge."""
# mypy: disable-error-code="attr-defined"

import math

import torch


def _atan2(y: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    """torch.atan2. Its own graph is NaN at (0, 0), and has the other sign on the negative x axis."""
    slope = torch.where(y.abs() == x.abs(), 1.0 * y.sign() * x.sign(), y / x).atan()
    turned = torch.where((y < 0) | (1 / y < 0), slope - math.pi, slope + math.pi)
    return torch.where((x < 0) | (1 / x < 0), turned, slope)


def _plus_epsilon(x: torch.Tensor, epsilon: float) -> torch.Tensor:
    """x + epsilon. The dynamo exporter drops a number of 1e-8 or less from a sum, and keeps a vector of it."""
    if torch.jit.is_scripting():
        return x + epsilon
    if torch.onnx.is_in_onnx_export() and torch.is_tensor(x) and x.is_floating_point():
        return (x + x.new_full([1], epsilon)).view_as(x)
    return x + epsilon
