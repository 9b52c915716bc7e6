"""Slow references for compiled kernels, written from their definitions."""

import itertools
import math

import torch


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


def bilinear(plane, y, x):
    """One value of a map, or of each map of a stack, with zeros outside it."""
    top, left = math.floor(y), math.floor(x)
    corners = itertools.product(((top, 1 + top - y), (top + 1, y - top)), ((left, 1 + left - x), (left + 1, x - left)))
    maps = plane.reshape(1, -1, *plane.shape[-2:])
    return sum(pixel(maps, row, col)[0] * a * b for (row, a), (col, b) in corners)


def dcn_v3_reference(x, offset, mask, kernel, stride, pad, gap, groups, scale, remove_center):
    """`kernel`, `stride`, `pad` and `gap` are (y, x) pairs."""
    taps = [(j, i) for i in range(kernel[1]) for j in range(kernel[0])]
    taps = [tap for tap in taps if not (remove_center and tap == (kernel[0] // 2, kernel[1] // 2))]
    maps = x.permute(0, 3, 1, 2).unflatten(1, (groups, -1))
    out = x.new_zeros(*offset.shape[:3], groups, maps.shape[2])
    shifts, weights = offset.unflatten(3, (groups, -1, 2)).flip(-1), mask.unflatten(3, (groups, -1))
    for n, row, col, group, tap in itertools.product(*map(range, weights.shape)):
        place = []
        for axis, position in enumerate((row, col)):
            half = gap[axis] * (kernel[axis] - 1) // 2
            moved = taps[tap][axis] * gap[axis] - half + float(shifts[n, row, col, group, tap, axis])
            place.append(position * stride[axis] + half - pad[axis] + moved * scale)
        out[n, row, col, group] += bilinear(maps[n, group], *place) * weights[n, row, col, group, tap]
    return out.flatten(3)


def roi_pool_reference(data, rois, offset, scale, size, no_trans, groups, parts, samples, spread):
    height, width = data.shape[2:]
    depth = data.shape[1] // groups**2
    out = data.new_zeros(len(rois), depth, size, size)
    for n, channel, row, col in itertools.product(*map(range, out.shape)):
        image, *box = rois[n].tolist()
        box = [math.copysign(math.floor(abs(side) + 0.5), side) for side in box]
        places = []
        for axis, (index, limit) in enumerate(((col, width), (row, height))):
            start = box[axis] * scale - 0.5
            extent = max((box[axis + 2] + 1) * scale - 0.5 - start, 0.1)
            kind = 0 if no_trans else channel // (depth // (offset.shape[1] // 2))
            shift = 0 if no_trans else float(offset[n, 2 * kind + axis, row * parts // size, col * parts // size])
            found = [start + extent * ((index + step / samples) / size + shift * spread) for step in range(samples)]
            places.append([min(max(at, 0), limit - 1) for at in found if -0.5 <= at <= limit - 0.5])
        plane = data[int(image), (channel * groups + row * groups // size) * groups + col * groups // size]
        values = [bilinear(plane, y, x) for x, y in itertools.product(*places)]
        out[n, channel, row, col] = sum(values) / max(len(values), 1)
    return out


def resample_reference(image, flow, smooth):
    out = torch.zeros_like(image)
    for n, row, col in itertools.product(range(len(image)), *map(range, flow.shape[2:])):
        place = [row + float(flow[n, 1, row, col]), col + float(flow[n, 0, row, col])]
        place = [at if smooth else math.floor(at + 0.5) for at in place]
        inside = (min(max(at, 0), side - 1) for at, side in zip(place, flow.shape[2:], strict=True))
        out[n, :, row, col] = bilinear(image[n], *inside)
    return out
