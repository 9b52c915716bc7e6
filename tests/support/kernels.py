"""Slow references for compiled kernels, written from their definitions."""

import itertools

import torch

from support.exports import assert_exports  # noqa: F401


def pixel(image, y, x):
    inside = 0 <= y < image.shape[2] and 0 <= x < image.shape[3]
    return image[:, :, y, x] if inside else torch.zeros_like(image[:, :, 0, 0])


def sampler_reference(a, b, kernel=1, patch=1, stride=1, padding=0, dilation=1, step=1):
    rows, cols = ((side + 2 * padding - dilation * (kernel - 1) - 1) // stride + 1 for side in a.shape[2:])
    out = a.new_zeros(len(a), patch, patch, rows, cols)
    radius = step * (patch - 1) // 2
    for down, across, row, col, i, j in itertools.product(*map(range, (patch, patch, rows, cols, kernel, kernel))):
        y, x = row * stride - padding + i * dilation, col * stride - padding + j * dilation
        other = pixel(b, y + down * step - radius, x + across * step - radius)
        out[:, down, across, row, col] += (pixel(a, y, x) * other).sum(1)
    return out


def flownet_reference(a, b, pad, kernel, reach, stride, step):
    half, moves = (kernel - 1) // 2, range(-(reach // step), reach // step + 1)
    rows, cols = (-(-(side + 2 * (pad - half - reach)) // stride) for side in a.shape[2:])
    out = a.new_zeros(len(a), len(moves) ** 2, rows, cols)
    window = range(-half, half + 1)
    for channel, (down, across) in enumerate(itertools.product(moves, moves)):
        for row, col, i, j in itertools.product(range(rows), range(cols), window, window):
            y, x = row * stride + reach - pad + i, col * stride + reach - pad + j
            out[:, channel, row, col] += (pixel(a, y, x) * pixel(b, y + down * step, x + across * step)).mean(1)
    return out / kernel**2


def attention_reference(value, shapes, starts, locations, weights):
    """Each level through grid_sample, which the wrapper does not use."""
    total = 0
    for level, ((height, width), start) in enumerate(zip(shapes.tolist(), starts.tolist(), strict=True)):
        maps = value[:, start : start + height * width].unflatten(1, (height, width)).permute(0, 3, 4, 1, 2)
        grid = locations[:, :, :, level].transpose(1, 2) * 2 - 1
        samples = torch.nn.functional.grid_sample(maps.flatten(0, 1), grid.flatten(0, 1), align_corners=False)
        total = total + torch.einsum("nmdqp,nqmp->nqmd", samples.unflatten(0, maps.shape[:2]), weights[:, :, :, level])
    return total.flatten(2)


def attention_inputs(batch, queries, sizes):
    shapes = torch.tensor(sizes)
    areas = shapes.prod(1)
    layout = (batch, queries, 2, len(sizes), 3)
    value, locations = torch.randn(batch, int(areas.sum()), 2, 4), torch.rand(*layout, 2) * 1.6 - 0.3
    return value, shapes, areas.cumsum(0) - areas, locations, torch.rand(layout)
