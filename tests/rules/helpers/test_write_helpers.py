"""The stand-ins for in-place writes, against the writes themselves."""

import copy
from unittest import mock

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from exportable_rules.helpers.copies import _deepcopy
from exportable_rules.helpers.planes import _planes, _stacked
from exportable_rules.helpers.samples import _index_each
from exportable_rules.helpers.views import _retrace
from exportable_rules.helpers.writable import _writable

quick = settings(max_examples=300, derandomize=True, deadline=None, database=None)
bounds = st.none() | st.integers(-6, 6)
slices = st.builds(slice, bounds, bounds, st.sampled_from([None, None, None, 1, 2, 3]))
dtypes = st.sampled_from([torch.float32, torch.int64, torch.uint8, torch.bool])


def exporting():
    return mock.patch("torch.onnx.is_in_onnx_export", return_value=True)


def tracing():
    return mock.patch("torch.jit.is_tracing", return_value=True)


def numbered(shape, dtype=torch.float32, first=0):
    return ((torch.arange(torch.Size(shape).numel()) + first) % 23 / 2).reshape(shape).to(dtype)


@st.composite
def indices(draw, shape):
    """Slices, integers, new axes, `...` and at most one mask."""
    parts, axis, masked = [], 0, False
    if draw(st.booleans()):
        parts, axis = [...], draw(st.integers(0, len(shape)))
    end = len(shape) if parts else draw(st.integers(0, len(shape)))
    while axis < end:
        kind, width = draw(st.sampled_from(["slice", "slice", "integer", "mask", "new"])), 1
        if kind == "integer" and shape[axis]:
            parts.append(draw(st.integers(-shape[axis], shape[axis] - 1)))
        elif kind == "mask" and not masked:
            masked, width = True, draw(st.integers(1, end - axis))
            parts.append(numbered(shape[axis : axis + width]) % 2 < draw(st.sampled_from([0, 1, 2])))
        else:
            parts += [None, draw(slices)] if kind == "new" else [draw(slices)]
        axis += width
    return tuple(parts)


@st.composite
def values(draw, shape, dtype):
    """A number, or a tensor that broadcasts to `shape`."""
    if draw(st.integers(0, 3)) == 0:
        return draw(st.sampled_from([0, 3, 2.5, True]))
    sizes = [draw(st.sampled_from([size, size, 1])) for size in shape][draw(st.integers(0, len(shape))) :]
    return numbered([1] * draw(st.integers(0, 2)) + sizes, dtype, first=11)


@quick
@given(st.data(), st.lists(st.integers(0, 5), min_size=1, max_size=4), dtypes, dtypes)
def test_a_write_during_export_matches_the_plain_write(data, shape, dtype, other):
    want, got = numbered(shape, dtype), numbered(shape, dtype)
    index = data.draw(indices(shape))
    has_mask = any(torch.is_tensor(part) for part in index)
    value = data.draw(values(want[index].shape, dtype if has_mask else other))
    want[index] = value
    with exporting(), tracing():
        _writable(got)[index] = value
    assert torch.equal(got, want)


@quick
@given(st.data(), st.lists(st.integers(1, 4), min_size=2, max_size=4), st.integers(0, 4))
def test_planes_match_the_plain_writes(data, shape, count):
    axis = data.draw(st.integers(0, len(shape) - 1))
    want = torch.full(shape, 7.0)
    with exporting():
        got = _planes(torch.full(shape, 7.0), data.draw(st.sampled_from([axis, axis - len(shape)])))
        for _ in range(count):
            index = [data.draw(slices) for _ in shape]
            index[axis] = data.draw(st.integers(-1, shape[axis] - 1))
            value = data.draw(values(want[tuple(index)].shape, torch.int64))
            want[tuple(index)] = got[tuple(index)] = value
        assert torch.equal(_stacked(got), want)


@pytest.mark.parametrize("shape", [(3, 3), (2, 5), (5, 2), (3, 3, 3), (0, 2)])
def test_fill_diagonal(shape):
    with exporting():
        got = _writable(numbered(shape)).fill_diagonal_(-1)
    assert torch.equal(got, numbered(shape).fill_diagonal_(-1))


def test_other_names_see_a_write_during_export():
    tensor = torch.zeros(2, 3)
    flat = tensor.view(-1)
    with exporting():
        _writable(tensor)[:, 1:] += 2
        _writable(tensor)[[0], [0]] = 5  # an index that the stand-in passes on
    assert flat.tolist() == [5, 2, 2, 0, 2, 2]


def test_outside_export_there_is_no_stand_in():
    tensor = torch.zeros(2, 3)
    assert _writable(tensor) is tensor
    assert _stacked(_planes(tensor, 0)) is tensor


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this torch has no TorchScript")
def test_callers_still_script():
    def caller(x: torch.Tensor) -> torch.Tensor:
        volume = _planes(x.new_zeros([2, 3, 3]), 0)
        volume[1, :, 1:] = x[:, 1:]
        volume = _stacked(volume)
        _writable(volume)[..., 0] += 1
        _retrace(volume, volume.view(-1).mul_(2))
        return _index_each(volume, torch.tensor([[0], [-1]]))

    assert torch.equal(torch.jit.script(caller)(numbered((3, 3))), caller(numbered((3, 3))))


def test_retrace_ignores_a_reshape_that_copied():
    tensor = numbered((2, 3)).t()
    with exporting(), tracing():
        _retrace(tensor, tensor.reshape(-1).zero_())
    assert torch.equal(tensor, numbered((2, 3)).t())


@pytest.mark.parametrize(
    "positions",
    [
        torch.tensor([0, -1, 2]),
        torch.tensor([[3, -4], [1, 1]]),
        torch.zeros(5, 2, 2, dtype=torch.long),
        torch.zeros(3, 0, dtype=torch.long),
        torch.tensor([[1, 0, 1, 0], [0, 0, 1, 1], [1, 1, 0, 0]]).bool(),
    ],
)
def test_index_each(positions):
    batch = numbered((3, 4, 2))
    want = torch.stack([sample[chosen] for sample, chosen in zip(batch, positions, strict=False)])
    assert torch.equal(_index_each(batch, positions), want)


def test_deepcopy_keeps_sharing_and_cycles():
    tensor = torch.ones(2)
    value = {"a": [tensor, (tensor, 1)]}
    value["self"] = value
    with exporting():
        got = _deepcopy(value)
    assert got["self"] is got
    assert got["a"][0] is got["a"][1][0] is not tensor
    assert torch.equal(got["a"][0], copy.deepcopy(tensor))
