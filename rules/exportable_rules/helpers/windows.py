"""Operators over sliding windows."""
# mypy: disable-error-code="attr-defined, no-any-return, return-value, arg-type, assignment, no-untyped-call, operator"

from typing import List, Optional

import torch

from .guard import _exporting


def _add_windows(x: torch.Tensor, *settings: object) -> torch.Tensor:
    """F.fold(x, size, kernel, dilation, padding, stride), as a gather along each axis."""
    axes = list(zip(*map(torch.nn.modules.utils._pair, settings)))
    counts = [(size + 2 * pad - gap * (kernel - 1) - 1) // step + 1 for size, kernel, gap, pad, step in axes]
    planes = x.reshape([-1, axes[0][1], axes[1][1]] + counts).transpose(2, 3)
    for (size, kernel, gap, pad, step), count in zip(axes[::-1], counts[::-1]):
        taps = torch.arange(kernel, device=x.device)[:, None]
        start = torch.arange(size, device=x.device) + pad - taps * gap  # of the window whose tap is on the pixel
        missed = (start < 0) | (start % step != 0) | (start >= count * step)
        index = (taps * count + start // step).masked_fill(missed, 0)
        planes = planes.flatten(-2)[..., index].masked_fill(missed, 0).sum(-2).movedim(planes.dim() - 2, 1)
    return planes.reshape(list(x.shape[:-2]) + [x.shape[-2] // (axes[0][1] * axes[1][1]), axes[0][0], axes[1][0]])


class _Fold(torch.nn.Fold):
    """nn.Fold that exports at any opset."""

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        if not torch.jit.is_scripting() and _exporting() and torch.jit.is_tracing():
            return _add_windows(input, self.output_size, self.kernel_size, self.dilation, self.padding, self.stride)
        return torch.nn.functional.fold(
            input, self.output_size, self.kernel_size, self.dilation, self.padding, self.stride
        )


def _place_maxima(x: torch.Tensor, indices: torch.Tensor, output_size: "list[int]", axes: int) -> torch.Tensor:
    """F.max_unpool over the last axes, as a scatter into zeros."""
    canvas = x.new_zeros(list(x.shape[:-axes]) + list(output_size)[-axes:])
    return canvas.flatten(-axes).scatter(-1, indices.flatten(-axes), x.flatten(-axes)).reshape_as(canvas)


def _unpool_by(
    x: torch.Tensor, indices: torch.Tensor, axes: int, kernel_size: object, stride: object = None, padding: object = 0
) -> torch.Tensor:
    """F.max_unpool to the size that the windows cover."""
    settings = zip(
        x.shape[-axes:], *map(torch.nn.modules.utils._ntuple(axes), (kernel_size, stride or kernel_size, padding))
    )
    return _place_maxima(
        x, indices, [(side - 1) * step + kernel - 2 * pad for side, kernel, step, pad in settings], axes
    )


class _MaxUnpool1d(torch.nn.MaxUnpool1d):
    """nn.MaxUnpool1d, as a scatter during export."""

    def forward(
        self, input: torch.Tensor, indices: torch.Tensor, output_size: Optional[List[int]] = None
    ) -> torch.Tensor:
        if not torch.jit.is_scripting() and _exporting() and torch.jit.is_tracing():
            if output_size is None:
                return _unpool_by(input, indices, 1, self.kernel_size, self.stride, self.padding)
            return _place_maxima(input, indices, output_size, 1)
        return torch.nn.functional.max_unpool1d(
            input, indices, self.kernel_size, self.stride, self.padding, output_size
        )


class _MaxUnpool2d(torch.nn.MaxUnpool2d):
    """nn.MaxUnpool2d, as a scatter during export."""

    def forward(
        self, input: torch.Tensor, indices: torch.Tensor, output_size: Optional[List[int]] = None
    ) -> torch.Tensor:
        if not torch.jit.is_scripting() and _exporting() and torch.jit.is_tracing():
            if output_size is None:
                return _unpool_by(input, indices, 2, self.kernel_size, self.stride, self.padding)
            return _place_maxima(input, indices, output_size, 2)
        return torch.nn.functional.max_unpool2d(
            input, indices, self.kernel_size, self.stride, self.padding, output_size
        )


class _MaxUnpool3d(torch.nn.MaxUnpool3d):
    """nn.MaxUnpool3d, as a scatter during export."""

    def forward(
        self, input: torch.Tensor, indices: torch.Tensor, output_size: Optional[List[int]] = None
    ) -> torch.Tensor:
        if not torch.jit.is_scripting() and _exporting() and torch.jit.is_tracing():
            if output_size is None:
                return _unpool_by(input, indices, 3, self.kernel_size, self.stride, self.padding)
            return _place_maxima(input, indices, output_size, 3)
        return torch.nn.functional.max_unpool3d(
            input, indices, self.kernel_size, self.stride, self.padding, output_size
        )


def _window_sums(
    x: torch.Tensor, axes: int, kernel_size: object, stride: object = None, padding: object = 0, ceil_mode: bool = False
) -> torch.Tensor:
    """The sum of each window of an average pool."""
    settings = [
        each if isinstance(each, (list, tuple)) else [each] for each in (kernel_size, stride or kernel_size, padding)
    ]
    for axis, (kernel, step, pad) in enumerate(zip(*[(list(each) * axes)[:axes] for each in settings]), -axes):
        size = x.shape[axis]
        starts = torch.arange((size + 2 * pad - kernel + (step - 1) * ceil_mode) // step + 1, device=x.device) * step
        starts = starts[: (size + pad + step - 1) // step]  # The last window must start before the far padding.
        padded = torch.nn.functional.pad(x, [0, 0] * (-axis - 1) + [pad, pad + step])
        x = sum(padded.index_select(axis, starts + tap) for tap in range(kernel))
    return x


class _AvgPool2d(torch.nn.AvgPool2d):
    """nn.AvgPool2d whose divisor_override exports."""

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        divisor = self.divisor_override
        if not torch.jit.is_scripting() and _exporting() and divisor is not None:
            return _window_sums(input, 2, self.kernel_size, self.stride, self.padding, self.ceil_mode) / divisor
        return torch.nn.functional.avg_pool2d(
            input, self.kernel_size, self.stride, self.padding, self.ceil_mode, self.count_include_pad, divisor
        )


def _pad_for(x: torch.Tensor, weight: torch.Tensor, dilation: object) -> torch.Tensor:
    """The input of a convolution, with the zeros that padding="same" adds."""
    gaps = (list(dilation) if isinstance(dilation, (list, tuple)) else [dilation]) * weight.dim()
    totals = [gap * (kernel - 1) for gap, kernel in zip(gaps, weight.shape[2:])]
    return torch.nn.functional.pad(x, [amount for total in totals[::-1] for amount in (total // 2, total - total // 2)])


def _pad_and_crop(x: torch.Tensor, pad: "list[int]", mode: str) -> torch.Tensor:
    """F.pad in the replicate or circular mode with negative amounts, as a gather along each axis."""
    for axis, (before, after) in enumerate(zip(pad[::2], pad[1::2]), 1):
        size = x.shape[-axis]
        places = torch.arange(size + before + after, device=x.device) - before
        if mode == "circular":  # What is left after the crop wraps around.
            first, stop = max(-before, 0), size + min(after, 0)
            places = places + ((places < first).long() - (places >= stop).long()) * (stop - first)
        x = x.index_select(-axis, places.clamp(min=0).clamp(max=size - 1))
    return x


def _transposed_and_padded(
    x: torch.Tensor, weight: torch.Tensor, bias: "torch.Tensor | None", groups: int, *settings: object
) -> torch.Tensor:
    """F.conv_transpose with (stride, padding, output_padding, dilation), whose paddings are a step of their own."""
    axes = weight.dim() - 2
    stride, padding, extra, dilation = [
        ((list(each) if isinstance(each, (list, tuple)) else [each]) * axes)[:axes] for each in settings
    ]
    y = getattr(torch, f"conv_transpose{axes}d")(x, weight, None, stride, 0, 0, groups, dilation)
    y = torch.nn.functional.pad(y, [n for cut, more in zip(padding[::-1], extra[::-1]) for n in (-cut, more - cut)])
    return y if bias is None else y + bias.reshape([-1] + [1] * axes)
