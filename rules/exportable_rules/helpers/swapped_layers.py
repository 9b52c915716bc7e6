"""Layers that compute as torch's own do, except during export."""
# mypy: disable-error-code="attr-defined, no-any-return, return-value, arg-type, assignment, no-untyped-call"

from typing import Any

import torch

from .guard import _exporting
from .products import _bilinear


class _Threshold(torch.nn.Threshold):
    """nn.Threshold that exports with any threshold and value."""

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        if _exporting():
            output = input.masked_fill(input <= self.threshold, self.value)
            return input.zero_().add_(output) if self.inplace else output
        return torch.nn.functional.threshold(input, self.threshold, self.value, self.inplace)


class _ChannelShuffle(torch.nn.ChannelShuffle):
    """nn.ChannelShuffle, as a transposition during export."""

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        if _exporting():
            return torch.stack(input.chunk(self.groups, 1), 2).flatten(1, 2)
        return torch.nn.functional.channel_shuffle(input, self.groups)


class _RReLU(torch.nn.RReLU):
    """nn.RReLU, as the leaky ReLU that it is in evaluation during export."""

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        if _exporting() and not self.training:
            return torch.nn.functional.leaky_relu(input, (self.lower + self.upper) / 2, self.inplace)
        return torch.nn.functional.rrelu(input, self.lower, self.upper, self.training, self.inplace)


class _Bilinear(torch.nn.Bilinear):
    """nn.Bilinear, as two matrix products during export."""

    def forward(self, input1: torch.Tensor, input2: torch.Tensor) -> torch.Tensor:
        if not torch.jit.is_scripting() and _exporting():
            return _bilinear(input1, input2, self.weight, self.bias)
        return torch.nn.functional.bilinear(input1, input2, self.weight, self.bias)


def _rms_norm(
    x: torch.Tensor, axes: int, weight: "torch.Tensor | None" = None, eps: "float | None" = None
) -> torch.Tensor:
    """F.rms_norm over the last axes."""
    wide = x.to(torch.promote_types(x.dtype, torch.float))
    power = (wide * wide).mean(list(range(-axes, 0)), keepdim=True)
    unit = wide * (power + (torch.finfo(wide.dtype).eps if eps is None else eps)).rsqrt()
    return (unit if weight is None else unit * weight).to(x.dtype)


class _RMSNorm(torch.nn.RMSNorm):
    """nn.RMSNorm, in plain arithmetic with dynamo=False."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if not torch.jit.is_scripting() and _exporting() and torch.jit.is_tracing():
            return _rms_norm(x, len(self.normalized_shape), self.weight, self.eps)
        return torch.nn.functional.rms_norm(x, self.normalized_shape, self.weight, self.eps)


class _Conv1d(torch.nn.Conv1d):
    """nn.Conv1d that pads by itself during export, since ONNX Runtime cannot dilate with padding="same"."""

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        if not torch.jit.is_scripting() and _exporting() and isinstance(self.padding, str):
            mode = self.padding_mode.replace("zeros", "constant")
            padded = torch.nn.functional.pad(input, self._reversed_padding_repeated_twice, mode)
            return torch.nn.functional.conv1d(
                padded, self.weight, self.bias, self.stride, 0, self.dilation, self.groups
            )
        return self._conv_forward(input, self.weight, self.bias)


class _Conv2d(torch.nn.Conv2d):
    """nn.Conv2d that pads by itself during export, since ONNX Runtime cannot dilate with padding="same"."""

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        if not torch.jit.is_scripting() and _exporting() and isinstance(self.padding, str):
            mode = self.padding_mode.replace("zeros", "constant")
            padded = torch.nn.functional.pad(input, self._reversed_padding_repeated_twice, mode)
            return torch.nn.functional.conv2d(
                padded, self.weight, self.bias, self.stride, 0, self.dilation, self.groups
            )
        return self._conv_forward(input, self.weight, self.bias)


class _Conv3d(torch.nn.Conv3d):
    """nn.Conv3d that pads by itself during export, since ONNX Runtime cannot dilate with padding="same"."""

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        if not torch.jit.is_scripting() and _exporting() and isinstance(self.padding, str):
            mode = self.padding_mode.replace("zeros", "constant")
            padded = torch.nn.functional.pad(input, self._reversed_padding_repeated_twice, mode)
            return torch.nn.functional.conv3d(
                padded, self.weight, self.bias, self.stride, 0, self.dilation, self.groups
            )
        return self._conv_forward(input, self.weight, self.bias)


class _InstanceNorm1d(torch.nn.InstanceNorm1d):
    """nn.InstanceNorm1d, as the batch norm that it is with running statistics during export."""

    def __call__(self, input: Any) -> Any:
        if isinstance(input, torch.fx.Proxy):  # torch.fx cannot trace the checks of the input, so this stays a leaf
            return input.tracer.create_proxy("call_module", input.tracer.path_of_module(self), (input,), {})
        return super().__call__(input)

    def _apply_instance_norm(self, input: torch.Tensor) -> torch.Tensor:
        by_input = self.training or not self.track_running_stats
        mean, variance = self.running_mean, self.running_var
        if _exporting() and not by_input:
            return torch.nn.functional.batch_norm(input, mean, variance, self.weight, self.bias, eps=self.eps)
        momentum = 0.0 if self.momentum is None else self.momentum
        return torch.nn.functional.instance_norm(
            input, mean, variance, self.weight, self.bias, by_input, momentum, self.eps
        )


class _InstanceNorm2d(torch.nn.InstanceNorm2d):
    """nn.InstanceNorm2d, as the batch norm that it is with running statistics during export."""

    def __call__(self, input: Any) -> Any:
        if isinstance(input, torch.fx.Proxy):  # torch.fx cannot trace the checks of the input, so this stays a leaf
            return input.tracer.create_proxy("call_module", input.tracer.path_of_module(self), (input,), {})
        return super().__call__(input)

    def _apply_instance_norm(self, input: torch.Tensor) -> torch.Tensor:
        by_input = self.training or not self.track_running_stats
        mean, variance = self.running_mean, self.running_var
        if _exporting() and not by_input:
            return torch.nn.functional.batch_norm(input, mean, variance, self.weight, self.bias, eps=self.eps)
        momentum = 0.0 if self.momentum is None else self.momentum
        return torch.nn.functional.instance_norm(
            input, mean, variance, self.weight, self.bias, by_input, momentum, self.eps
        )


class _InstanceNorm3d(torch.nn.InstanceNorm3d):
    """nn.InstanceNorm3d, as the batch norm that it is with running statistics during export."""

    def __call__(self, input: Any) -> Any:
        if isinstance(input, torch.fx.Proxy):  # torch.fx cannot trace the checks of the input, so this stays a leaf
            return input.tracer.create_proxy("call_module", input.tracer.path_of_module(self), (input,), {})
        return super().__call__(input)

    def _apply_instance_norm(self, input: torch.Tensor) -> torch.Tensor:
        by_input = self.training or not self.track_running_stats
        mean, variance = self.running_mean, self.running_var
        if _exporting() and not by_input:
            return torch.nn.functional.batch_norm(input, mean, variance, self.weight, self.bias, eps=self.eps)
        momentum = 0.0 if self.momentum is None else self.momentum
        return torch.nn.functional.instance_norm(
            input, mean, variance, self.weight, self.bias, by_input, momentum, self.eps
        )
